#pragma once

#include "kernels/vulkan/capabilities.h"
#include "pir/attribute.h"

namespace pirogue::vulkan {

/// The device-independent part of a compute shader.
struct Shader {
  /// The body reads it by `load_NAME(index)`, and writes it by `store_NAME(index, element)`.
  struct Buffer {
    std::string name;
    DType dtype;
    bool is_written = false;
    /// The output buffer that this one aliases. If set, it has no binding of its own.
    std::string alias;
  };

  std::vector<Buffer> buffers;
  /// The body declares them as `PARAMETERS { ... };`.
  size_t parameter_words = 0;
  /// If not, i64 and u64 are computed in their low 32 bits.
  bool has_int64 = false;
  bool has_float64 = false;
  /// Makes `half2` and `half4` f16 where the device supports it. Otherwise they are f32.
  bool prefers_float16 = false;
  std::string body;

  size_t binding_count() const;
  /// The register type. Small integers are widened, and f16 and bf16 are held as bits.
  std::string type_of(DType dtype) const;
  /// Throws `Declined` if it needs what the device lacks.
  std::string source(const Capabilities& capabilities) const;
};

/// The text of a file in `shaders/`.
std::string shader_text(std::string_view file);

}  // namespace pirogue::vulkan
