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

/// Nothing for a dtype that Pirogue lacks.
std::optional<DType> dtype_of_code(int64_t code);
int code_of_dtype(DType dtype);

}  // namespace pirogue::onnx
