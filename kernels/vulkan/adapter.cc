#include "kernels/vulkan/adapter.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <utility>

#include "pir/attribute.h"
#include "support/text.h"

namespace pirogue::vulkan {
namespace {

constexpr std::pair<std::string_view, bool Capabilities::*> kFeatures[] = {
    {"storage8", &Capabilities::storage8}, {"storage16", &Capabilities::storage16},
    {"float16", &Capabilities::float16},   {"int64", &Capabilities::int64},
    {"float64", &Capabilities::float64},   {"float_controls", &Capabilities::float_controls}};

/// In the order of preference.
constexpr std::pair<VkPhysicalDeviceType, std::string_view> kKinds[] = {
    {VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, "discrete"},
    {VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, "integrated"},
    {VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, "virtual"},
    {VK_PHYSICAL_DEVICE_TYPE_OTHER, "other"},
    {VK_PHYSICAL_DEVICE_TYPE_CPU, "software"}};

/// Lavapipe silently ends a thread's loops after 65,535 iterations in all. The margin covers uncounted loops.
constexpr int64_t kMaxLavapipeTrips = 48'000;

auto kind_of(const Adapter& adapter) {
  return std::find_if(std::begin(kKinds), std::end(kKinds) - 1,
                      [&](const auto& kind) { return kind.first == adapter.properties.deviceType; });
}

/// The pNext chain that queries and enables features. It links only the structures of `extensions`.
struct FeatureChain {
  VkPhysicalDevice8BitStorageFeatures bytes = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES};
  VkPhysicalDeviceShaderFloat16Int8Features halves = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES};
  VkPhysicalDevice16BitStorageFeatures shorts = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES};
  VkPhysicalDeviceFeatures2 head = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &shorts};

  explicit FeatureChain(const std::vector<const char*>& extensions) {
    for (const std::string_view name : extensions) {
      if (name == VK_KHR_8BIT_STORAGE_EXTENSION_NAME) bytes.pNext = std::exchange(head.pNext, &bytes);
      if (name == VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME) halves.pNext = std::exchange(head.pNext, &halves);
    }
  }
  FeatureChain(const FeatureChain&) = delete;
  FeatureChain& operator=(const FeatureChain&) = delete;
};

std::vector<const char*> useful_extensions(VkPhysicalDevice device) {
  uint32_t count = 0;
  check(vk().EnumerateDeviceExtensionProperties(device, nullptr, &count, nullptr), "list a device's extensions");
  std::vector<VkExtensionProperties> all(count);
  check(vk().EnumerateDeviceExtensionProperties(device, nullptr, &count, all.data()), "list a device's extensions");
  std::vector<const char*> useful = {VK_KHR_8BIT_STORAGE_EXTENSION_NAME, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME,
                                     VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME};
  std::erase_if(useful, [&](std::string_view name) {
    return std::ranges::none_of(all, [&](const VkExtensionProperties& each) { return name == each.extensionName; });
  });
  return useful;
}

std::optional<uint32_t> compute_family(VkPhysicalDevice device) {
  uint32_t count = 0;
  vk().GetPhysicalDeviceQueueFamilyProperties(device, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  vk().GetPhysicalDeviceQueueFamilyProperties(device, &count, families.data());
  for (uint32_t i = 0; i < count; ++i) {
    if (families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) return i;
  }
  return std::nullopt;
}

void hide_unwanted(Capabilities& capabilities) {
  const char* unwanted = std::getenv("PIROGUE_VULKAN_WITHOUT");
  std::istringstream names(unwanted ? unwanted : "");
  for (std::string name; std::getline(names, name, ',');) {
    const auto* feature = std::ranges::find_if(kFeatures, [&](const auto& each) { return each.first == name; });
    if (feature == std::end(kFeatures)) {
      fail("PIROGUE_VULKAN_WITHOUT takes some of {}; found {}",
           join(kFeatures, [](const auto& each) { return each.first; }), quote(name));
    }
    capabilities.*feature->second = false;
  }
}

void query_capabilities(Adapter& adapter) {
  adapter.extensions = useful_extensions(adapter.handle);
  FeatureChain features(adapter.extensions);
  vk().GetPhysicalDeviceFeatures2(adapter.handle, &features.head);

  VkPhysicalDeviceFloatControlsProperties floats = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES};
  VkPhysicalDeviceMaintenance3Properties sizes = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  VkPhysicalDeviceProperties2 properties = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &sizes};
  for (const std::string_view name : adapter.extensions) {
    if (name == VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME) sizes.pNext = &floats;
  }
  vk().GetPhysicalDeviceProperties2(adapter.handle, &properties);
  vk().GetPhysicalDeviceMemoryProperties(adapter.handle, &adapter.memory);
  adapter.max_allocation_bytes = sizes.maxMemoryAllocationSize;

  const VkPhysicalDeviceLimits& limits = adapter.properties.limits;
  adapter.capabilities = {
      .storage8 = features.bytes.storageBuffer8BitAccess != 0,
      .storage16 = features.shorts.storageBuffer16BitAccess != 0,
      .float16 = features.halves.shaderFloat16 != 0,
      .int64 = features.head.features.shaderInt64 != 0,
      .float64 = features.head.features.shaderFloat64 != 0,
      .float_controls = floats.shaderSignedZeroInfNanPreserveFloat32 != 0,
      .max_range_bytes = limits.maxStorageBufferRange,
      .max_buffers = std::min({limits.maxPerStageDescriptorStorageBuffers, limits.maxDescriptorSetStorageBuffers,
                               limits.maxPerStageResources})};
  if (std::string_view(adapter.properties.deviceName).starts_with("llvmpipe")) {
    adapter.capabilities.max_trips = kMaxLavapipeTrips;
  }
  hide_unwanted(adapter.capabilities);
}

}  // namespace

Processor Adapter::describe() const {
  Strings features = {std::string(kind_of(*this)->second),
                      fmt::format("Vulkan {}.{}", VK_API_VERSION_MAJOR(properties.apiVersion),
                                  VK_API_VERSION_MINOR(properties.apiVersion))};
  VkDeviceSize largest = 0;
  for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount)) {
    if (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) largest = std::max(largest, heap.size);
  }
  features.push_back(fmt::format("{} MiB", largest >> 20));
  features.push_back(fmt::format("tensors up to {} MiB", capabilities.max_range_bytes >> 20));
  for (const auto& [name, is_there] : kFeatures) {
    if (capabilities.*is_there) features.emplace_back(name);
  }
  return {properties.deviceName, features};
}

VkDevice Adapter::open() const {
  FeatureChain features(extensions);
  features.bytes.storageBuffer8BitAccess = capabilities.storage8;
  features.shorts.storageBuffer16BitAccess = capabilities.storage16;
  features.halves.shaderFloat16 = capabilities.float16;
  features.head.features.shaderInt64 = capabilities.int64;
  features.head.features.shaderFloat64 = capabilities.float64;
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                         .queueFamilyIndex = queue_family,
                                         .queueCount = 1,
                                         .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                   .pNext = &features.head,
                                   .queueCreateInfoCount = 1,
                                   .pQueueCreateInfos = &queue,
                                   .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
                                   .ppEnabledExtensionNames = extensions.data()};
  VkDevice device = VK_NULL_HANDLE;
  check(vk().CreateDevice(handle, &info, nullptr, &device), "open the Vulkan device");
  return device;
}

std::vector<Adapter> adapters() {
  uint32_t count = 0;
  // The loader reports an error if no driver finds a device.
  if (vk().EnumeratePhysicalDevices(vk().instance, &count, nullptr) != VK_SUCCESS) count = 0;
  std::vector<VkPhysicalDevice> handles(count);
  if (count > 0) check(vk().EnumeratePhysicalDevices(vk().instance, &count, handles.data()), "list Vulkan's devices");
  std::vector<Adapter> found;
  for (VkPhysicalDevice handle : handles) {
    Adapter adapter = {handle};
    vk().GetPhysicalDeviceProperties(handle, &adapter.properties);
    const auto family = compute_family(handle);
    if (!family || adapter.properties.apiVersion < VK_API_VERSION_1_1) continue;
    adapter.queue_family = *family;
    query_capabilities(adapter);
    found.push_back(std::move(adapter));
  }
  if (found.empty()) fail("cannot use vulkan: the drivers find no GPU with Vulkan 1.1");
  std::ranges::stable_sort(found, {}, kind_of);
  return found;
}

}  // namespace pirogue::vulkan
