#include "kernels/vulkan/compiler.h"

#include <shaderc/shaderc.h>

#include <memory>

#include "support/disk_cache.h"
#include "support/error.h"

namespace pirogue::vulkan {
namespace {

// The driver optimises, so shaderc does not.
std::string compile(const std::string& source) {
  static shaderc_compiler* const compiler = shaderc_compiler_initialize();
  const std::unique_ptr<shaderc_compile_options, void (*)(shaderc_compile_options*)> options(
      shaderc_compile_options_initialize(), shaderc_compile_options_release);
  shaderc_compile_options_set_target_env(options.get(), shaderc_target_env_vulkan, shaderc_env_version_vulkan_1_1);
  const std::unique_ptr<shaderc_compilation_result, void (*)(shaderc_compilation_result*)> result(
      shaderc_compile_into_spv(compiler, source.data(), source.size(), shaderc_compute_shader, "shader", "main",
                               options.get()),
      shaderc_result_release);
  if (shaderc_result_get_compilation_status(result.get()) != shaderc_compilation_status_success) {
    fail("cannot compile a shader: {}", shaderc_result_get_error_message(result.get()));
  }
  return {shaderc_result_get_bytes(result.get()), shaderc_result_get_length(result.get())};
}

}  // namespace

std::string spirv_of(const std::string& source) {
  static const DiskCache cache(DiskCache::folder_for("spirv"));
  return cache.find_or("shaderc " PIROGUE_SHADERC_VERSION "\n" + source, [&] { return compile(source); });
}

}  // namespace pirogue::vulkan
