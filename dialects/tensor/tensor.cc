#include "dialects/tensor/tensor.h"

#include <algorithm>

#include "support/text.h"

namespace pirogue::tensor {

Value* constant(Builder& b, Tensor value) { return b("tensor.constant", {}, {{"value", std::move(value)}}); }

Value* scalar(Builder& b, DType dtype, double value) { return constant(b, Tensor::of_floats(dtype, {}, {value})); }

Value* sizes(Builder& b, const Ints& values) {
  return constant(b, Tensor::of_ints(DType::I64, {std::ssize(values)}, values));
}

Value* cast(Builder& b, Value* x, DType to) { return x->dtype() == to ? x : b("tensor.cast", {x}, {{"to", to}}); }

Value* transpose(Builder& b, Value* x, const Ints& perm) { return b("tensor.transpose", {x}, {{"perm", perm}}); }

Value* squeeze(Builder& b, Value* x, const Ints& axes) {
  return axes.empty() ? x : b("tensor.squeeze", {x}, {{"axes", axes}});
}

Value* unsqueeze(Builder& b, Value* x, const Ints& axes) {
  return axes.empty() ? x : b("tensor.unsqueeze", {x}, {{"axes", axes}});
}

Value* reduce(Builder& b, std::string_view kind, Value* x, const Ints& axes) {
  return b("tensor.reduce", {x}, {{"kind", kind}, {"axes", axes}});
}

Value* sizes_of(Builder& b, Value* x, const Ints& axes) {
  return b("tensor.gather", {b("tensor.shape", {x}), sizes(b, axes)});
}

Value* nonzero(Builder& b, Value* mask) {
  return b("tensor.nonzero", {mask, b("tensor.flatten", {reduce(b, "sum", cast(b, mask, DType::I64), {})})});
}

Value* checked(Builder& b, Value* x, Value* holds, std::string_view message) {
  return b("tensor.check", {x, holds}, {{"message", message}});
}

Value* along_axis(Builder& b, Value* x, int64_t axis, int64_t rank) { return unsqueeze(b, x, iota(1, rank - axis)); }

std::optional<double> constant_number(const Value* x) {
  const Tensor* tensor = x->constant();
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
  Ints places;
  for (const int64_t axis : axes) {
    if (std::ranges::count(places, type.axis(axis)) > 0) fail("the axes {} name one twice", bracketed(axes));
    places.push_back(type.axis(axis));
  }
  return places;
}

}  // namespace pirogue::tensor
