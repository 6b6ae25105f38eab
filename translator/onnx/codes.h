#pragma once

#include <optional>

#include "support/dtype.h"

/// ONNX's enum values.
namespace pirogue::onnx {

enum AttrKind : uint8_t {
  kReal = 1,
  kInteger,
  kText,
  kTensor,
  kGraph,
  kReals,
  kIntegers,
  kTexts,
  kSparse = 11,
  kType = 13
};

inline constexpr int kUint4Code = 21, kInt4Code = 22;
/// The dtype that holds the values of a 4-bit integer type, or nothing for any other code.
std::optional<DType> dtype_of_4_bit_code(int64_t code);

/// Nothing for a dtype that Pirogue lacks.
std::optional<DType> dtype_of_code(int64_t code);
int code_of_dtype(DType dtype);

}  // namespace pirogue::onnx
