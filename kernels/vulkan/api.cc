#include "kernels/vulkan/api.h"

#include <dlfcn.h>

#include "support/error.h"

namespace pirogue::vulkan {
namespace {

Api open_api() {
  void* loader = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  const auto find =
      reinterpret_cast<PFN_vkGetInstanceProcAddr>(loader ? dlsym(loader, "vkGetInstanceProcAddr") : nullptr);
  if (!find) fail("cannot use vulkan: no Vulkan loader is installed ({})", dlerror());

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
