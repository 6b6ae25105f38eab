#include "translator/onnx/codes.h"

#include <algorithm>

namespace pirogue::onnx {
namespace {

using Code = std::pair<int, DType>;
constexpr Code kCodes[] = {{1, DType::F32},  {2, DType::U8},   {3, DType::I8},   {4, DType::U16},  {5, DType::I16},
                           {6, DType::I32},  {7, DType::I64},  {9, DType::Bool}, {10, DType::F16}, {11, DType::F64},
                           {12, DType::U32}, {13, DType::U64}, {16, DType::BF16}};

}  // namespace

std::optional<DType> dtype_of_code(int64_t code) {
  const Code* found = std::ranges::find(kCodes, code, &Code::first);
  return found == std::end(kCodes) ? std::nullopt : std::optional(found->second);
}

std::optional<DType> dtype_of_4_bit_code(int64_t code) {
  if (code != kUint4Code && code != kInt4Code) return std::nullopt;
  return code == kInt4Code ? DType::I8 : DType::U8;
}

int code_of_dtype(DType dtype) { return std::ranges::find(kCodes, dtype, &Code::second)->first; }

}  // namespace pirogue::onnx
