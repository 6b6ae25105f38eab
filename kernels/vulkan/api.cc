#include "kernels/vulkan/api.h"

#include "support/error.h"
#include "support/shared_library.h"

namespace pirogue::vulkan {
namespace {

SharedLibrary open_loader() {
  try {
    return SharedLibrary("libvulkan.so.1");
  } catch (const Error& error) {
    fail("cannot use vulkan: no Vulkan loader is installed ({})", error.what());
  }
}

Api open_api() {
  const auto find = open_loader().find<PFN_vkGetInstanceProcAddr>("vkGetInstanceProcAddr");
  if (!find) fail("cannot use vulkan: no Vulkan loader is installed (libvulkan.so.1 has no vkGetInstanceProcAddr)");

  const VkApplicationInfo application = {
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Pirogue", .apiVersion = VK_API_VERSION_1_1};
  const VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
  Api api;
  const VkResult result =
      reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"))(&info, nullptr, &api.instance);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER) fail("cannot use vulkan: no driver for Vulkan 1.1 is installed");
  check(result, "use vulkan");
#define PIROGUE_FIND(name) api.name = reinterpret_cast<PFN_vk##name>(find(api.instance, "vk" #name));
  PIROGUE_VULKAN_FUNCTIONS(PIROGUE_FIND)
#undef PIROGUE_FIND
  return api;
}

}  // namespace

const Api& vk() {
  static const Api api = open_api();
  return api;
}

void check(VkResult result, std::string_view what) {
  switch (result) {
    case VK_SUCCESS:
      return;
    case VK_ERROR_DEVICE_LOST:
      fail("cannot {}: the Vulkan device was lost, and only a new process can use it again", what);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      fail("cannot {}: out of GPU memory", what);
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      fail("cannot {}: out of memory", what);
    default:
      fail("cannot {}: Vulkan gives the error {}", what, static_cast<int>(result));
  }
}

}  // namespace pirogue::vulkan
