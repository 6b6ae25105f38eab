// Ops that rearrange or repeat whole tensors.

#include <algorithm>

#include "dialects/expr/expr.h"
#include "dialects/expr/scalar.h"
#include "dialects/tensor/definitions.h"
#include "dialects/tensor/op_views.h"
#include "dialects/tensor/ops.h"
#include "pir/element_reader.h"

namespace pirogue::tensor {
namespace {

void infer_transpose(Inference& c) {
  const Ints& perm = c.attr(kPermAttr);
  const Type x = c.tensor(0).has_rank() ? c.tensor(0) : c.tensor(0).with_dims(Dims(perm.size(), Dim::unknown()));
  if (!std::ranges::is_permutation(perm, iota(0, x.rank()))) {
    fail("{} is no permutation of the axes of {}", bracketed(perm), x);
  }
  Dims dims;
  for (const int64_t axis : perm) dims.push_back(x.dim(axis));
  c.add_result(x.with_dims(std::move(dims)));
}

// transpose(transpose(x)) => transpose(x), and the identity goes.
bool simplify_transpose(Rewriter& b, Operation& op) {
  const auto outer = TransposeOp::cast(op), inner = TransposeOp::producer_of(outer.input());
  Ints perm = outer.perm();
  const auto is_identity_of = [&](const Value* x) { return std::ranges::is_sorted(perm) && x->type().has_rank(); };
  if (is_identity_of(outer.input())) return b.replace(outer.input());
  if (!inner) return false;
  for (int64_t& axis : perm) axis = inner.perm()[axis];
  return b.replace(is_identity_of(inner.input()) ? inner.input() : transpose(b, inner.input(), perm));
}

Value* transposed_element(ElementReader& at, const Operation& op, const Place& target) {
  Place source = target;
  for (size_t axis = 0; axis < target.size(); ++axis) source[op.attr(kPermAttr)[axis]] = target[axis];
  return at.read(op.operand(0), source);
}

Values transpose_gradient(const Backward& g) { return {g.dy().transpose(inverse(g.attr(kPermAttr)))}; }

Values broadcast_gradient(const Backward& g) { return {sum_to(g.dy(), g.x())}; }

Value* broadcast_element(ElementReader& at, const Operation& op, const Place& target) {
  return at.read_broadcast(op.operand(0), target);
}

void infer_broadcast(Inference& c) {
  const Type& x = c.tensor(0);
  const auto shape = c.sizes(1);
  if (!shape) return c.add_result(Type::unranked(x.dtype()));
  const Type result = expr::broadcast_type(std::array{x, x.with_dims(*shape)}, x.dtype());
  const auto& elements = c.operand(0).elements;
  const auto fixed = result.static_shape();
  if (!elements || elements->size() != 1 || !fixed || fixed->size() > 1 ||
      element_count(*fixed) > kMaxTrackedElements) {
    return c.add_result(result);
  }
  c.add_result(result, Dims(element_count(*fixed), elements->front()));
}

std::optional<Dims> concat_elements(const Inference& c) {
  Dims all;
  for (size_t i = 0; i < c.operand_count(); ++i) {
    const auto shape = c.tensor(i).static_shape();
    if (!shape || shape->size() != 1 || shape->front() > kMaxTrackedElements) return std::nullopt;
    const Dims part = c.operand(i).elements.value_or(Dims(shape->front(), Dim::unknown()));
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

void infer_concat(Inference& c) {
  const DType dtype = same_dtype(c, 0, c.operand_count());
  std::optional<Type> first;
  for (size_t i = c.operand_count(); i-- > 0;) {
    if (c.tensor(i).has_rank()) first = c.tensor(i);
  }
  if (!first) return c.add_result(Type::unranked(dtype));
  const int64_t axis = first->axis(c.attr(kAxisAttr));
  Dims dims = first->dims();
  dims[axis] = 0;
  for (size_t i = 0; i < c.operand_count(); ++i) {
    const Type part = c.tensor(i).has_rank() ? c.tensor(i) : first->with_dims(Dims(dims.size(), Dim::unknown()));
    bool fits = part.rank() == first->rank();
    for (int64_t k = 0; fits && k < part.rank(); ++k) {
      fits = k == axis || !provably_different(dims[k], part.dim(k));
      if (k != axis && (dims[k].is_unknown() || part.dim(k).is_constant())) dims[k] = part.dim(k);
    }
    if (!fits) fail("cannot join {} and {} along axis {}", *first, part, axis);
    dims[axis] = dims[axis] + part.dim(axis);
  }
  c.add_result(first->with_dims(std::move(dims)), concat_elements(c));
}

/// Among the operands from `first` on, with the index counted from that one's start.
Value* joined_element_from(size_t first, ElementReader& at, const Operation& op, Place target) {
  const int64_t axis = op.result()->type().axis(op.attr(kAxisAttr));
  const expr::Scalar index(at.builder(), target[axis].index), size(at.builder(), at.size(op.operand(first), axis));
  target[axis].size = size.value();
  const auto own = [&] { return at.read(op.operand(first), target); };
  if (first + 1 == op.operands().size()) return own();
  return at.choose((index < size).value(), own, [&] {
    target[axis].index = (index - size).value();
    return joined_element_from(first + 1, at, op, target);
  });
}

Value* joined_element(ElementReader& at, const Operation& op, const Place& target) {
  return joined_element_from(0, at, op, target);
}

// Slices fuse with what reads them, as a split would not.
Values concat_gradient(const Backward& g) {
  const int64_t axis = g.attr(kAxisAttr);
  Values parts;
  Term start = g.dy().integer(0);
  for (size_t i = 0; i < g.op().operands().size(); ++i) {
    const Term end = start + g.x(i).size(axis);
    parts.push_back(g.dy().slice(axis, start, end).reshape({g.x(i).shape()}));
    start = end;
  }
  return parts;
}

Dims split_sizes(const Inference& c, const Dim& total, int64_t count) {
  Dims parts = c.operand_count() == 1 ? Dims(count, total / count) : exactly_sizes(c, 1, count);
  const auto sum = [&] {
    Dim all = 0;
    for (const Dim& part : parts) all = all + part;
    return all;
  };
  if (const auto open = std::ranges::find(parts, -1); open != parts.end()) {
    *open = 0;
    *open = total - sum();
  }
  if (provably_different(sum(), total)) {
    fail("cannot split a size of {} into {} parts of {}", total, count, bracketed(parts));
  }
  return parts;
}

void infer_split(Inference& c) {
  constexpr int64_t kMaxParts = 1 << 16;
  const Type& x = c.tensor(0);
  const int64_t count = c.attr(kCountAttr);
  if (count < 1 || count > kMaxParts) fail("cannot split into {} parts", count);
  for (const Dim& part : split_sizes(c, x.has_rank() ? x.dim(c.attr(kAxisAttr)) : Dim::unknown(), count)) {
    if (!x.has_rank()) {
      c.add_result(x);
      continue;
    }
    Dims dims = x.dims();
    dims[x.axis(c.attr(kAxisAttr))] = part;
    c.add_result(x.with_dims(std::move(dims)));
  }
}

Values split_gradient(const Backward& g) {
  Terms parts;
  for (size_t i = 0; i < g.op().results().size(); ++i) parts.push_back(g.dy(i));
  return {concat(parts, g.attr(kAxisAttr))};
}

}  // namespace

void add_movement_ops(Dialect& dialect) {
  dialect.ops.push_back({.name = kTransposeOp,
                         .operands = 1,
                         .attrs = {kPermAttr},
                         .infer = infer_transpose,
                         .simplify = simplify_transpose,
                         .gradient = gradient_by<transpose_gradient>,
                         .element = transposed_element,
                         .operand_names = {"x"},
                         .summary = "Axis i of the result is axis `perm[i]` of `x`."});
  dialect.ops.push_back(
      {.name = kBroadcastOp,
       .operands = 2,
       .size_operands = {1},
       .traits = Trait::Repeats,
       .infer = infer_broadcast,
       .simplify = drop_if_shape_kept,
       .gradient = gradient_by<broadcast_gradient>,
       .element = broadcast_element,
       .operand_names = {"x", "sizes"},
       .summary = "Broadcasts against a tensor of that shape, so a size of 1 keeps the operand's own."});
  dialect.ops.push_back(
      {.name = kConcatOp,
       .operands = {1, Arity::kAny},
       .attrs = {{kAxisAttr, 0}},
       .traits = Trait::AlongAxes,
       .infer = infer_concat,
       .simplify = [](Rewriter& b, Operation& op) { return op.operands().size() == 1 && b.replace(op.operand(0)); },
       .gradient = gradient_by<concat_gradient>,
       .element = joined_element,
       .operand_names = {"parts"},
       .summary = "Concatenates along `axis`."});
  dialect.ops.push_back(
      {.name = kSplitOp,
       .operands = {1, 2},
       .size_operands = {1},
       .attrs = {{kAxisAttr, 0}, kCountAttr},
       .traits = Trait::AlongAxes,
       .infer = infer_split,
       .gradient = gradient_by<split_gradient>,
       .operand_names = {"x", "sizes"},
       .summary = "Splits into `count` equal parts, or parts of the given sizes, one of which may be -1."});
}

}  // namespace pirogue::tensor
