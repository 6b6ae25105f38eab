#pragma once

#include "kernels/vulkan/abilities.h"
#include "pir/attribute.h"

namespace pirogue::vulkan {

/// A compute shader, apart from what depends on the device.
struct Shader {
  /// The body reads it by `load_NAME(index)`, and writes it by `store_NAME(index, element)`.
  struct Buffer {
    std::string name;
    DType dtype;
    bool is_written = false;
    /// The written buffer that is the same memory. It then has no binding of its own.
    std::string alias;
  };

  std::vector<Buffer> buffers;
  /// The body declares them as `PARAMETERS { ... };`.
  size_t parameter_words = 0;
  /// If not, i64 and u64 are computed in their low 32 bits.
  bool has_int64 = false;
  bool has_float64 = false;
  /// Whether `half2` and `half4` should be of f16, where the device has that. They are else of f32.
  bool prefers_float16 = false;
  std::string body;

  size_t binding_count() const;
  /// What holds an element in a register. Small integers are widened, and f16 and bf16 are their bits.
  std::string type_of(DType dtype) const;
  /// Throws `Declined` if it needs what the device lacks.
  std::string source(const Abilities& abilities) const;
};

/// The text of a file in `shaders/`.
std::string shader_text(std::string_view file);

}  // namespace pirogue::vulkan
