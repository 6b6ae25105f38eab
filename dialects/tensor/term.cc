#include "dialects/tensor/term.h"

#include <algorithm>

#include "dialects/cf/ops.h"
#include "dialects/tensor/ops.h"

namespace pirogue::tensor {

Term Term::build(std::string_view name, const Terms& operands, const Attributes& attributes) {
  const auto last = std::find_if_not(operands.rbegin(), operands.rend(), std::mem_fn(&Term::is_number));
  if (last == operands.rend()) fail("{} needs an operand that is not a plain number", name);
  const Term& model = *last;
  Builder& b = model.builder();
  Values values;
  for (const Term& operand : operands) values.push_back(operand.value_in(b, model.dtype()));
  return {b, b(name.find('.') == name.npos ? "tensor." + std::string(name) : std::string(name), values, attributes)};
}

Term Term::apply(std::string_view name, Terms others, const Attributes& attributes) const {
  others.insert(others.begin(), *this);
  return build(name, others, attributes);
}

Term Term::like(const Term& other) const { return Term(*builder_, other.value_in(*builder_, dtype())).cast(dtype()); }

Term Term::constant(const Shape& shape, const Floats& elements) const {
  return {*builder_, tensor::constant(*builder_, Tensor::of_floats(dtype(), shape, elements))};
}

Term Term::size(int64_t axis) const {
  return build(kGatherOp, {shape(), type().has_rank() ? type().axis(axis) : axis});
}

Terms Term::sizes(int64_t first) const {
  Terms all;
  for (int64_t axis = first; axis < rank(); ++axis) all.push_back(size(axis));
  return all;
}

Term Term::list(const Terms& sizes) const {
  if (std::ranges::all_of(sizes, &Term::is_number)) {
    Ints numbers;
    for (const Term& size : sizes) numbers.push_back(truncate(size.number_));
    return integers(numbers);
  }
  Terms parts;
  for (const Term& size : sizes) parts.push_back(size.value_ ? size.cast(DType::I64).flatten() : list({size}));
  return concat(parts);
}

Term Term::with_rank(int64_t rank) const {
  if (!type().has_rank()) return transpose(tensor::iota(0, rank));
  if (type().rank() != rank) fail("expected a tensor of rank {}, found {}", rank, type());
  return *this;
}

Term Term::flatten(int64_t first, int64_t last) const {
  return build(kFlattenOp, {*this}, {{kFirstAttr, first}, {kLastAttr, last}});
}

Term Term::move_axis(int64_t from, int64_t to) const {
  Ints perm = tensor::iota(0, rank());
  std::erase(perm, type().axis(from));
  perm.insert(perm.begin() + type().axis(to), type().axis(from));
  return transpose(perm);
}

Term Term::slice(int64_t axis, const Term& start, const Term& end) const {
  return build(kSliceOp, {*this, list({start}), list({end})}, {{kAxesAttr, Ints{axis}}, {kStepsAttr, Ints{1}}});
}

Term Term::from(int64_t axis, const Term& start) const { return slice(axis, start, size(axis)); }

Terms Term::split(int64_t axis, int64_t count) const {
  return terms_of(*builder_, builder_->create(kSplitOp, {value_}, {{kAxisAttr, axis}, {kCountAttr, count}}).results());
}

Term Term::take(const Term& indices, int64_t axis) const {
  const Term operand(*builder_, indices.value_in(*builder_, DType::I64));
  return build(kGatherOp, {*this, operand}, {{kAxisAttr, axis}, {kNegativeWrapsAttr, false}});
}

Term Term::take_in_rows(const Term& indices) const {
  return flatten().take(indices + (places(0) * size(1)).unsqueeze({1}));
}

Term Term::scatter(Reduction kind, const Term& indices, const Term& updates, int64_t axis) const {
  return build(kScatterOp, {*this, indices, like(updates)},
               {{kKindAttr, kind}, {kAxisAttr, axis}, {kNegativeWrapsAttr, false}});
}

Term Term::with_row(const Term& index, const Term& row) const {
  const Term bound = list({index});
  return build(kUpdateSliceOp, {*this, row, bound, bound},
               {{kAxesAttr, Ints{0}}, {kStepsAttr, Ints{1}}, {kIndexedAttr, Ints{0}}});
}

Term Term::largest() const { return list({0, *this}).total(Reduction::Max); }

Term Term::order(const Term& count, bool descending) const {
  const Operation& top = builder_->create(kTopKOp, {value_, list({count}).value_}, {{kLargestAttr, descending}});
  return {*builder_, top.results()[1]};
}

Term Term::checked(const Term& holds, std::string_view message) const {
  return {*builder_, tensor::checked(*builder_, value_, holds.value_, message)};
}

Term operator/(const Term& a, const Term& b) {
  return Term::build(is_float((a.is_number() ? b : a).dtype()) ? kDivOp : kFloorDivOp, {a, b});
}

Term round(const Term& x) {
  const Term below = floor(x), rest = x - below;
  return below + x.like((rest > 0.5) | ((rest == 0.5) & (x > 0)));
}

Term matmul(const Term& a, const Term& b, bool transpose_right) {
  return Term::build(kMatmulOp, {a, b}, {{kTransposeRightAttr, transpose_right}});
}

Term concat(const Terms& parts, int64_t axis) {
  if (parts.empty()) fail("there is nothing to join");
  return parts.size() == 1 ? parts[0] : Term::build(kConcatOp, parts, {{kAxisAttr, axis}});
}

Terms terms_of(Builder& b, const Values& values) {
  Terms terms;
  for (Value* value : values) terms.emplace_back(b, value);
  return terms;
}

Terms repeat(const Term& count, const Terms& state, const std::function<Terms(const Term& step, const Terms&)>& body) {
  Builder& b = count.builder();
  Terms operands = {count > 0, count.like(0)};
  operands.insert(operands.end(), state.begin(), state.end());
  Operation& loop = b.start(cf::kWhileOp, values_of(operands));
  {
    const Entered entered(b, loop.region());
    const Term step(b, loop.region().add_argument(count.type()));
    Terms before;
    for (const Term& part : state) before.emplace_back(b, loop.region().add_argument(part.type()));
    Terms after = body(step, before);
    for (size_t i = 0; i < state.size(); ++i) {
      if (after[i].type() != state[i].type()) after[i] = after[i].reshape({state[i].shape()});
    }
    const Term next = step + 1;
    after.insert(after.begin(), {next < count, next});
    b.create(cf::kYieldOp, values_of(after));
  }
  const Terms results = terms_of(b, Builder::finish(loop).results());
  return {results.begin() + 1, results.end()};
}

}  // namespace pirogue::tensor
