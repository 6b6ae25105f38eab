// Ops that give the same elements another shape. They need no kernel: inference is all that they do.

#include <algorithm>

#include "dialects/expr/statements.h"
#include "dialects/tensor/definitions.h"
#include "dialects/tensor/ops.h"
#include "pir/element_reader.h"
#include "pir/guards.h"

namespace pirogue::tensor {
namespace {

void add_view(Inference& c, Dims dims) { c.add_result(c.tensor(0).with_dims(std::move(dims)), c.operand(0).elements); }
void add_unranked_view(Inference& c) { c.add_result(Type::unranked(c.tensor(0).dtype())); }

/// `dims`, with the operand's own size for each 0 that stands for it.
Dims with_zeros_copied(const Inference& c, Dims dims, const Dim& count) {
  const Type& x = c.tensor(0);
  const bool may_be_literal = c.attr(kUnlessEmptyAttr) && !provably_less(0, count);
  if (!c.attr(kZeroCopiesAttr) || (may_be_literal && count == 0)) return dims;
  const Dims given = dims;
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] == 0) {
      dims[axis] = x.has_rank() && (axis < x.rank() || !may_be_literal) ? x.dim(axis) : Dim::unknown();
    }
  }
  // Sizes are stated for an operand that has elements, but never so that they rule out one that has none.
  if (may_be_literal && constant_values(dims) && std::ranges::count(dims, -1) == 0) {
    std::ranges::replace_copy(given, dims.begin(), Dim(0), Dim::unknown());
  }
  return dims;
}

/// Whether `multiple` is zero wherever `size` is.
bool vanishes_with(const Dim& multiple, const Dim& size) {
  if (size.is_constant()) return size != 0 || multiple == 0;
  if (const auto name = size.symbol_name()) {
    return multiple.substitute([&](const std::string& each) { return each == *name ? 0 : Dim::symbol(each); }) == 0;
  }
  const auto [kind, operands] = size.parts();
  const bool is_zero_with_an_operand = kind == Dim::Parts::Kind::Product || kind == Dim::Parts::Kind::Broadcast;
  return provably_equal(multiple / size * size, multiple) ||
         (is_zero_with_an_operand &&
          std::ranges::all_of(operands, [&](const Dim& each) { return vanishes_with(multiple, each); }));
}

/// `sizes`, with an unknown for each symbolic one that may come to a -1 or a 0 and then stand for another size.
Dims without_doubtful_sizes(const Inference& c, const Dims& sizes, const Dim& count) {
  const Type& x = c.tensor(0);
  // A -1 is an error beside another, and in sizes that already multiply to the count.
  const bool has_minus_one = std::ranges::count(sizes, -1) > 0, is_count = provably_equal(product(sizes), count);
  const auto may_be_inferred = [&](const Dim& size) {
    const bool is_of_operand = x.has_rank() && std::ranges::count(x.dims(), size) > 0;
    return !has_minus_one && !is_count && !size.is_nonnegative() && !is_of_operand;
  };
  const auto may_be_copied = [&](const Dim& size, int64_t axis) {
    if (!c.attr(kZeroCopiesAttr) || provably_less(0, size)) return false;
    if (c.attr(kUnlessEmptyAttr) && vanishes_with(count, size)) return false;
    if (!x.has_rank()) return true;
    if (axis >= x.rank() || vanishes_with(x.dim(axis), size)) return false;
    // The operand is then empty, so a copied size is an error unless another size is zero too.
    return !is_count || std::ranges::count_if(sizes, [&](const Dim& other) { return vanishes_with(other, size); }) > 1;
  };
  Dims dims = sizes;
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
    Dim& size = dims[axis];
    const bool is_doubtful = !size.is_constant() && (may_be_inferred(size) || may_be_copied(size, axis));
    if (is_doubtful && !may_assume_positive(size)) size = Dim::unknown();
  }
  return dims;
}

void infer_reshape(Inference& c) {
  const Type& x = c.tensor(0);
  const auto wanted = c.sizes(1);
  if (!wanted) return add_unranked_view(c);
  const Dim count = x.has_rank() ? product(x.dims()) : Dim::unknown();
  Dims dims = with_zeros_copied(c, without_doubtful_sizes(c, *wanted, count), count);
  if (const auto open = std::ranges::find(dims, -1); open != dims.end()) {
    *open = 1;
    const Dim known = product(dims);
    if (known == 0 || std::ranges::count(dims, -1) > 0) {
      fail("the -1 of the shape {} could be anything", bracketed(*wanted));
    }
    *open = count / known;
  }
  const auto shape = constant_values(dims);
  if (shape) checked_byte_size(x.dtype(), *shape);
  if (provably_different(product(dims), count)) fail("cannot reshape {} to {}", x, bracketed(*wanted));
  add_view(c, std::move(dims));
}

void infer_flatten(Inference& c) {
  const Type& x = c.tensor(0);
  const int64_t first = c.attr(kFirstAttr), last = c.attr(kLastAttr);
  if (!x.has_rank()) {
    const bool rank_follows = first >= 0 && first < int64_t{kMaxRank} && last == -1;
    return rank_follows ? add_view(c, Dims(first + 1, Dim::unknown())) : add_unranked_view(c);
  }
  if (x.rank() == 0) return add_view(c, {1});
  if (x.axis(first) > x.axis(last)) fail("axis {} comes after axis {} in {}", first, last, x);
  Dims dims = x.dims();
  const auto begin = dims.begin() + x.axis(first), end = dims.begin() + x.axis(last) + 1;
  *begin = product(Dims(begin, end));
  dims.erase(begin + 1, end);
  add_view(c, std::move(dims));
}

void infer_squeeze(Inference& c) {
  const Type& x = c.tensor(0);
  if (!x.has_rank()) return add_unranked_view(c);
  const bool only_ones = c.attr(kOnlyOnesAttr);
  const Ints& named = c.attr(kAxesAttr);
  std::vector<bool> squeezed(x.rank(), named.empty());
  for (const int64_t axis : x.rank() == 0 && only_ones ? Ints{} : named) squeezed[x.axis(axis)] = true;
  Dims dims;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Dim& size = x.dim(axis);
    if (squeezed[axis] && only_ones && !size.is_constant()) return add_unranked_view(c);
    if (squeezed[axis] && !only_ones && provably_different(size, 1)) fail("axis {} of {} is not 1", axis, x);
    if (!squeezed[axis] || provably_different(size, 1)) dims.push_back(size);
  }
  add_view(c, std::move(dims));
}

void infer_unsqueeze(Inference& c) {
  const Type& x = c.tensor(0);
  if (!x.has_rank()) return add_unranked_view(c);
  const Ints& named = c.attr(kAxesAttr);
  Ints axes = distinct_axes(x.with_dims(Dims(x.rank() + named.size(), Dim::unknown())), named);
  std::ranges::sort(axes);
  Dims dims = x.dims();
  for (const int64_t axis : axes) dims.insert(dims.begin() + axis, 1);
  add_view(c, std::move(dims));
}

// The other axes keep their order, and an axis of size 1 has only index 0.
Value* squeezed_element(ElementReader& at, const Operation& op, const Place& index) {
  const Value *x = op.operand(0), *result = op.result();
  Place source;
  for (int64_t axis = 0, next = 0; axis < x->type().rank(); ++axis) {
    Value* size = at.size(x, axis);
    if (expr::constant_index(size) == 1) {
      source.push_back({expr::index(at.builder(), 0), size});
      continue;
    }
    while (expr::constant_index(at.size(result, next)) == 1) ++next;
    source.push_back(index[next++]);
  }
  return at.read(x, source);
}

Values view_gradient(const Backward& g) { return {g.dy().reshape({g.x().shape()})}; }

}  // namespace

void add_view_ops(Dialect& dialect) {
  const auto add = [&](OpDef def) {
    def.traits = Trait::View;
    def.simplify = drop_if_shape_kept;
    def.gradient = gradient_by<view_gradient>;
    dialect.ops.push_back(std::move(def));
  };
  add({.name = kReshapeOp,
       .operands = 2,
       .size_operands = {1},
       .attrs = {{kZeroCopiesAttr, false}, {kUnlessEmptyAttr, false}},
       .infer = infer_reshape,
       .operand_names = {"x", "sizes"},
       .summary = "One size may be -1. With `zero_copies`, a 0 stands for the operand's size on that axis; "
                  "`unless_empty` limits that to an operand that has elements."});
  add({.name = kFlattenOp,
       .operands = 1,
       .attrs = {{kFirstAttr, 0}, {kLastAttr, -1}},
       .infer = infer_flatten,
       .operand_names = {"x"},
       .summary = "Merges the axes from `first` to `last`, inclusive."});
  add({.name = kSqueezeOp,
       .operands = 1,
       .attrs = {{kAxesAttr, Ints{}}, {kOnlyOnesAttr, false}},
       .infer = infer_squeeze,
       .element = squeezed_element,
       .operand_names = {"x"},
       .summary = "Drops axes of size 1. No axes means all. With `only_ones`, an axis that is not 1 stays, so the rank "
                  "may be unknown until run time."});
  add({.name = kUnsqueezeOp,
       .operands = 1,
       .attrs = {kAxesAttr},
       .infer = infer_unsqueeze,
       .element = squeezed_element,
       .operand_names = {"x"},
       .summary = "Inserts axes of size 1, at those axes of the result."});
}

}  // namespace pirogue::tensor
