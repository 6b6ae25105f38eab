#include "kernels/vulkan/shader.h"

#include <algorithm>
#include <map>

namespace pirogue::vulkan {
namespace {

/// GLSL templates for the array `{0}`: its element type, a load of element `i`, and a store of `x` to it.
struct Storage {
  std::string array, load, store;
};

/// Threads share a word, so each updates only its own bits, atomically.
Storage within_words(size_t bits) {
  const std::string word = fmt::format("{{0}}[i / {}]", 32 / bits), shift = fmt::format("i % {} * {}", 32 / bits, bits);
  const std::string mask = fmt::format("{:#x}u", (1U << bits) - 1);
  return {"uint", fmt::format("bitfieldExtract({}, {}, {})", word, shift, bits),
          fmt::format("atomicAnd({0}, ~({2} << {1})); atomicOr({0}, (uint(x) & {2}) << {1})", word, shift, mask)};
}

Storage storage_of(const Shader& shader, DType dtype, const Capabilities& capabilities) {
  const size_t bits = 8 * size_of(dtype);
  if (bits == 64 && is_integer(dtype) && !shader.has_int64) {
    return {"ivec2", "{0}[i].x", "{0}[i] = ivec2(x, int(x) >> 31)"};
  }
  if (bits >= 32) return {shader.type_of(dtype), "{0}[i]", "{0}[i] = x"};
  Storage small =
      (bits == 8 ? capabilities.storage8 : capabilities.storage16)
          ? Storage{fmt::format("uint{}_t", bits), "uint({0}[i])", fmt::format("{{0}}[i] = uint{}_t(uint(x))", bits)}
          : within_words(bits);
  if (is_signed(dtype)) small.load = fmt::format("bitfieldExtract(int({}), 0, {})", small.load, bits);
  return small;
}

std::string declaration(const Shader& shader, const Shader::Buffer& buffer, size_t binding,
                        const Capabilities& capabilities) {
  const Storage storage = storage_of(shader, buffer.dtype, capabilities);
  const std::string type = shader.type_of(buffer.dtype), array = buffer.name + "_elements";
  std::string text = fmt::format("layout(binding = {}, std430) {}buffer Binding{} {{ {} {}[]; }};\n", binding,
                                 buffer.is_written ? "" : "readonly ", binding, storage.array, array);
  text += fmt::format("{0} load_{1}(int i) {{ return {0}({2}); }}\n", type, buffer.name,
                      fmt::format(fmt::runtime(storage.load), array));
  if (!buffer.is_written) return text;
  return text + fmt::format("void store_{}(int i, {} x) {{ {}; }}\n", buffer.name, type,
                            fmt::format(fmt::runtime(storage.store), array));
}

std::string extensions(const Shader& shader, const Capabilities& capabilities) {
  const auto has_size = [&](size_t size) {
    return std::ranges::any_of(shader.buffers, [&](const Shader::Buffer& each) { return size_of(each.dtype) == size; });
  };
  const std::pair<bool, std::string_view> candidates[] = {
      {true, "control_flow_attributes"},
      {capabilities.float_controls, "spirv_intrinsics"},
      {capabilities.storage8 && has_size(1), "shader_8bit_storage"},
      {capabilities.storage16 && has_size(2), "shader_16bit_storage"},
      {capabilities.float16 && shader.prefers_float16, "shader_explicit_arithmetic_types_float16"},
      {shader.has_int64, "shader_explicit_arithmetic_types_int64"}};
  std::string text;
  for (const auto& [is_used, name] : candidates) {
    if (is_used) text += fmt::format("#extension GL_EXT_{} : require\n", name);
  }
  return text;
}

}  // namespace

size_t Shader::binding_count() const {
  return std::ranges::count(buffers, "", &Buffer::alias) + (parameter_words > kPushWords);
}

std::string Shader::type_of(DType dtype) const {
  if (dtype == DType::Bool) return "bool";
  if (is_float(dtype) && !is_half(dtype)) return dtype == DType::F32 ? "float" : "double";
  return fmt::format("{}int{}", is_signed(dtype) ? "" : "u", size_of(dtype) == 8 && has_int64 ? "64_t" : "");
}

std::string Shader::source(const Capabilities& capabilities) const {
  if (has_float64 && !capabilities.float64) throw Declined("the device has no f64");
  if (has_int64 && !capabilities.int64) throw Declined("the device has no 64-bit integers");
  std::string text = "#version 450\n" + extensions(*this, capabilities);
  if (capabilities.float_controls) text += "#define HAS_FLOAT_CONTROLS\n";
  if (capabilities.float16 && prefers_float16) text += "#define HAS_FLOAT16\n";
  text += fmt::format("#define THREADS {}\n{}", kGroupThreads, shader_text("head.glsl"));
  size_t binding = 0;
  for (const Buffer& buffer : buffers) {
    text += buffer.alias.empty() ? declaration(*this, buffer, binding++, capabilities)
                                 : fmt::format("#define load_{} load_{}\n", buffer.name, buffer.alias);
  }
  text += parameter_words > kPushWords
              ? fmt::format("#define PARAMETERS layout(binding = {}, std430) readonly buffer Parameters\n", binding)
              : "#define PARAMETERS layout(push_constant, std430) uniform Parameters\n";
  return text + body;
}

std::string shader_text(std::string_view file) {
  static const std::map<std::string_view, std::string_view> files = {
#include "shader_sources.inc"
  };
  return std::string(files.at(file));
}

}  // namespace pirogue::vulkan
