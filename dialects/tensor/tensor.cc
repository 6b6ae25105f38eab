#include "dialects/tensor/tensor.h"

#include <algorithm>

#include "dialects/tensor/ops.h"
#include "support/text.h"

namespace pirogue::tensor {

Value* constant(Builder& b, Weight value) { return b(kConstantOp, {}, {{kValueAttr, std::move(value)}}); }

Value* scalar(Builder& b, DType dtype, double value) { return constant(b, Tensor::of_floats(dtype, {}, {value})); }

Value* sizes(Builder& b, const Ints& values) {
  return constant(b, Tensor::of_ints(DType::I64, {std::ssize(values)}, values));
}

Value* cast(Builder& b, Value* x, DType to) { return x->dtype() == to ? x : b(kCastOp, {x}, {{kToAttr, to}}); }

Value* transpose(Builder& b, Value* x, const Ints& perm) { return b(kTransposeOp, {x}, {{kPermAttr, perm}}); }

Value* squeeze(Builder& b, Value* x, const Ints& axes) {
  return axes.empty() ? x : b(kSqueezeOp, {x}, {{kAxesAttr, axes}});
}

Value* unsqueeze(Builder& b, Value* x, const Ints& axes) {
  return axes.empty() ? x : b(kUnsqueezeOp, {x}, {{kAxesAttr, axes}});
}

Value* reduce(Builder& b, Reduction kind, Value* x, const Ints& axes) {
  return b(kReduceOp, {x}, {{kKindAttr, kind}, {kAxesAttr, axes}});
}

OpName combiner_of(Reduction kind) {
  return kind == Reduction::Prod ? kMulOp : kind == Reduction::Min ? kMinOp : kind == Reduction::Max ? kMaxOp : kAddOp;
}

Value* sizes_of(Builder& b, Value* x, const Ints& axes) { return b(kGatherOp, {b(kShapeOp, {x}), sizes(b, axes)}); }

Value* nonzero(Builder& b, Value* mask) {
  return b(kNonzeroOp, {mask, b(kFlattenOp, {reduce(b, Reduction::Sum, cast(b, mask, DType::I64), {})})});
}

Value* checked(Builder& b, Value* x, Value* holds, std::string_view message) {
  return b(kCheckOp, {x, holds}, {{kMessageAttr, message}});
}

Value* along_axis(Builder& b, Value* x, int64_t axis, int64_t rank) { return unsqueeze(b, x, iota(1, rank - axis)); }

std::optional<double> constant_number(const Value* x) {
  const Weight* tensor = x->constant();
  return tensor && tensor->size() == 1 ? std::optional(tensor->floats()[0]) : std::nullopt;
}

std::optional<Ints> known_elements(const Value* x) {
  return x->facts().elements ? constant_values(*x->facts().elements) : std::nullopt;
}

Ints iota(int64_t first, int64_t last) {
  Ints values;
  for (int64_t value = first; value < last; ++value) values.push_back(value);
  return values;
}

Ints inverse(const Ints& perm) {
  Ints inverted(perm.size());
  for (int64_t i = 0; i < std::ssize(perm); ++i) inverted[perm[i]] = i;
  return inverted;
}

Ints distinct_axes(const Type& type, const Ints& axes) {
  Ints normalized;
  for (const int64_t axis : axes) {
    if (std::ranges::count(normalized, type.axis(axis)) > 0) fail("the axes {} name one twice", bracketed(axes));
    normalized.push_back(type.axis(axis));
  }
  return normalized;
}

}  // namespace pirogue::tensor
