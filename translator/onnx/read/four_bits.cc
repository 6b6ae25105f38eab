#include "translator/onnx/read/four_bits.h"

#include <algorithm>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/quantization.h"

namespace pirogue::onnx::reading {

Term constant_of(Builder& b, const Stored& stored) {
  if (!stored.unpacked) return {b, tensor::constant(b, stored.load())};
  const auto& [dtype, shape] = *stored.unpacked;
  // The file packs the whole tensor, so a row starts on a byte only if its length is even.
  const bool has_whole_rows = !shape.empty() && shape.back() % 2 == 0;
  Weight bytes = stored.load();
  if (has_whole_rows) {
    Shape packed = shape;
    packed.back() /= 2;
    bytes = bytes.reshaped(std::move(packed));
  }
  const Term x = Term(b, tensor::constant(b, bytes)).apply(tensor::kUnpackNibblesOp, {}, {{kToAttr, dtype}});
  return has_whole_rows ? x : x.slice(0, 0, element_count(shape)).reshape({x.integers(shape)});
}

bool has_4_bits(const Value* x) {
  if (!x || !x->type().is_tensor() || !tensor::is_8_bits(x->dtype())) return false;
  const auto moves_elements = [](const Operation& op) {
    return op.has(Trait::View) || op.is(tensor::kTransposeOp) || op.is(tensor::kSliceOp) || op.is(tensor::kCheckOp);
  };
  while (x->producer() && moves_elements(*x->producer())) x = x->producer()->operand(0);
  return x->producer(tensor::kUnpackNibblesOp) ||
         (x->producer(tensor::kQuantizeOp) && !x->producer()->attr(kRangeAttr).empty());
}

bool takes_4_bits(std::string_view op_type) {
  constexpr std::string_view kTypes[] = {
      "Cast",      "CastLike",       "DequantizeLinear", "Flatten", "GatherBlockQuantized",
      "Identity",  "QuantizeLinear", "Reshape",          "Shape",   "Size",
      "Transpose", "Unsqueeze",      "Squeeze"};
  return std::ranges::count(kTypes, op_type) > 0;
}

Attributes range_of_4_bits(DType dtype) { return {{kRangeAttr, is_signed(dtype) ? Ints{-8, 7} : Ints{0, 15}}}; }

Term cast_to_4_bits(const Term& x, DType dtype) {
  const int offset = is_signed(dtype) ? 8 : 0;
  const Term wrapped = (x.cast(DType::I64) + offset) % 16 - offset;
  return tensor::quantize(wrapped.cast(DType::F32), 1, 0, dtype, range_of_4_bits(dtype));
}

}  // namespace pirogue::onnx::reading
