#include "dialects/paddle/term.h"

namespace pirogue::paddle {

Term Term::apply(std::string_view name, const Values& others, const Attributes& attributes) const {
  Values operands = others;
  operands.insert(operands.begin(), value_);
  return with((*builder_)("tensor." + std::string(name), operands, attributes));
}

Term Term::checked(Value* holds, std::string_view message) const {
  return with(tensor::checked(*builder_, value_, holds, message));
}

Term Term::sizes(int64_t first, int64_t last) const {
  return with(tensor::sizes_of(*builder_, value_, tensor::iota(first, last)));
}

Term Term::size(int64_t axis) const { return shape().at(value_->type().has_rank() ? value_->type().axis(axis) : axis); }

Term Term::at(int64_t index, int64_t axis) const {
  return gather(tensor::constant(*builder_, Tensor::of_ints(DType::I64, {}, {index})), axis);
}

Term Term::slice(int64_t axis, Value* start, Value* end) const {
  return apply("slice", {with(start).flat(), with(end).flat()}, {{"axes", Ints{axis}}, {"steps", Ints{1}}});
}

Term Term::reduce(std::string_view kind, const Ints& axes) const {
  return with(tensor::reduce(*builder_, kind, value_, axes));
}

Value* Term::joined(Values parts) const {
  if (parts.empty()) return list({});
  for (Value*& part : parts) part = with(part).flat();
  return (*builder_)("tensor.concat", parts);
}

Term nearly_equal(Term x, Term y) {
  return is_float(x->dtype()) && !is_half(x->dtype()) ? (x == y) | (abs(x - y) < 1e-8) : x == y;
}

Term flat_places_along(Term x, Term indices, int64_t axis, bool negative_wraps) {
  if (indices.rank() != x.rank()) fail("the indices {} must have the rank of {}", indices->type(), x->type());
  axis = x->type().axis(axis);
  Term places = x.list({0}).reshape({});
  for (int64_t k = 0; k < x.rank(); ++k) {
    Value* wanted = k == axis ? indices : tensor::along_axis(x.builder(), places_below(indices.size(k)), k, x.rank());
    // Looking a coordinate up among those of its axis checks it.
    places =
        places * x.size(k) + places_below(x.size(k)).apply("gather", {wanted}, {{"negative_wraps", negative_wraps}});
  }
  return places;
}

}  // namespace pirogue::paddle
