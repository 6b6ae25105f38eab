// Ops that read or write the elements that indices name.

#include "dialects/expr/expr.h"
#include "dialects/tensor/definitions.h"
#include "dialects/tensor/flat_indices.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/slice_range.h"
#include "pir/element_reader.h"

namespace pirogue::tensor {
namespace {

const Type& index_tensor(const Inference& c, size_t index) {
  if (!is_integer(c.tensor(index).dtype())) fail("indices must be integers, found {}", c.tensor(index));
  return c.tensor(index);
}

std::optional<Dims> gathered_sizes(const Inference& c) {
  const auto &all = c.operand(0).elements, &indices = c.operand(1).elements;
  if (!all || !indices) return std::nullopt;
  Dims elements;
  for (const Dim& index : *indices) {
    const int64_t i = index.value() + (index.value() < 0 && c.attr(kNegativeWrapsAttr) ? std::ssize(*all) : 0);
    elements.push_back(index.is_constant() && i >= 0 && i < std::ssize(*all) ? (*all)[i] : Dim::unknown());
  }
  return elements;
}

Type gathered_type(const Inference& c) {
  const Type &x = c.tensor(0), &indices = index_tensor(c, 1);
  if (!x.has_rank() || !indices.has_rank()) return Type::unranked(x.dtype());
  Dims dims = x.dims();
  const auto position = dims.erase(dims.begin() + x.axis(c.attr(kAxisAttr)));
  dims.insert(position, indices.dims().begin(), indices.dims().end());
  return x.with_dims(std::move(dims));
}

void infer_gather(Inference& c) { c.add_result(gathered_type(c), gathered_sizes(c)); }

Value* gathered_element(ElementReader& at, const Operation& op, const Place& target) {
  const Value *x = op.operand(0), *indices = op.operand(1);
  const int64_t axis = x->type().axis(op.attr(kAxisAttr));
  const auto first = target.begin() + axis, last = first + indices->type().rank();
  Value *index = at.read(indices, {first, last}), *size = at.size(x, axis);
  Place source(target.begin(), first);
  source.push_back({at.checked(op, index, size, op.attr(kNegativeWrapsAttr)), size});
  source.insert(source.end(), last, target.end());
  return at.read(x, source);
}

/// Reads and writes at the indices of a gather or a scatter.
class Indexed {
 public:
  explicit Indexed(const Backward& g)
      : indices_(g.x(1)),
        attributes_{{kAxisAttr, g.attr(kAxisAttr)}, {kNegativeWrapsAttr, g.attr(kNegativeWrapsAttr)}} {}

  Term read(const Term& x) const { return x.apply(kGatherOp, {indices_}, attributes_); }
  Term write(Reduction kind, const Term& x, const Term& updates) const {
    return x.apply(kScatterOp, {indices_, x.like(updates)}, {attributes_[0], attributes_[1], {kKindAttr, kind}});
  }

 private:
  Term indices_;
  Attributes attributes_;
};

Values gather_gradient(const Backward& g) {
  return {g.dy().like(Indexed(g).write(Reduction::Sum, g.dy().widened().filled({g.x().shape()}, 0), g.dy()))};
}

void infer_scatter(Inference& c) {
  check_kind(c, {Reduction::Set, Reduction::Sum, Reduction::Prod, Reduction::Min, Reduction::Max});
  const Type elements = gathered_type(c), &updates = c.tensor(2);
  if (updates.dtype() != elements.dtype() ||
      !compatible(expr::broadcast_type(std::array{elements, updates}, elements.dtype()), elements)) {
    fail("the updates {} do not fit the places {}", updates, elements);
  }
  c.add_result(c.tensor(0));
}

Values scatter_gradient(const Backward& g) {
  const Reduction kind = g.attr(kKindAttr);
  const Indexed at(g);
  const Term x = g.x(), updates = g.x(2), dy = g.dy(), read = at.read(dy);
  const auto gradients = [&](const Term& of_x, const Term& of_updates) {
    return Values{of_x, nullptr, sum_to(of_updates, updates)};
  };
  if (kind == Reduction::Sum) return gradients(dy, read);
  if (kind == Reduction::Set) {
    // Of several writes to one element, the last counts.
    const Term writes = flat_places(read), last = at.write(Reduction::Set, writes.filled({x.shape()}, 0), writes);
    return gradients(at.write(Reduction::Set, dy, 0), select(at.read(last) == writes, read, 0));
  }
  if (kind == Reduction::Prod) {
    const Factors own(x), given(updates);
    const Term product = at.write(Reduction::Prod, own.nonzero, given.nonzero),
               zeros = at.write(Reduction::Sum, own.zeros, given.zeros);
    return gradients(dy * own.others(product, zeros), read * given.others(at.read(product), at.read(zeros)));
  }
  // Equal extremes share alike.
  const Term is_own = x.like(x == g.y()), is_given = x.like(updates == at.read(g.y()));
  const Term share = dy / at.write(Reduction::Sum, is_own, is_given);
  return gradients(share * is_own, at.read(share) * is_given);
}

void infer_ravel(Inference& c) {
  if (c.tensor(0).has_rank() && std::ssize(c.operands()) - 1 > c.tensor(0).rank()) {
    fail("{} indices are too many for {}", c.operand_count() - 1, c.tensor(0));
  }
  for (size_t i = 1; i < c.operand_count(); ++i) index_tensor(c, i);
  c.add_result(broadcast_operands(c, DType::I64, 1));
}

Values expand_ravel(Builder& b, const Operation& op) {
  const Terms in = terms_of(b, op.operands());
  return {ravel_indices(in[0], {in.begin() + 1, in.end()}, op.attr(kNegativeWrapsAttr))};
}

Type gathered_elements_type(const Inference& c) {
  const Type &x = c.tensor(0), &indices = index_tensor(c, 1);
  if (indices.rank() != x.rank()) fail("the indices {} must have the rank of {}", indices, x);
  x.axis(c.attr(kAxisAttr));
  return indices.with_dtype(x.dtype());
}

Values expand_gather_elements(Builder& b, const Operation& op) {
  return {gather_elements({b, op.operand(0)}, {b, op.operand(1)}, op.attr(kAxisAttr), op.attr(kNegativeWrapsAttr))};
}

void infer_scatter_elements(Inference& c) {
  check_kind(c, {Reduction::Set, Reduction::Sum, Reduction::Prod, Reduction::Min, Reduction::Max});
  const Type elements = gathered_elements_type(c), &updates = c.tensor(2);
  if (updates.dtype() != elements.dtype() || (updates.rank() != 0 && updates.rank() != elements.rank())) {
    fail("the updates {} do not fit the elements {}", updates, elements);
  }
  c.add_result(c.tensor(0));
}

Values expand_scatter_elements(Builder& b, const Operation& op) {
  const Term x(b, op.operand(0)), indices(b, op.operand(1)), updates = cropped_to({b, op.operand(2)}, indices);
  const Term flat = element_indices(x, indices, op.attr(kAxisAttr), op.attr(kNegativeWrapsAttr));
  return {x.flatten().scatter(op.attr(kKindAttr), flat, updates).reshape({x.shape()})};
}

void infer_one_hot(Inference& c) {
  const Type& indices = index_tensor(c, 0);
  const Dim depth = exactly_sizes(c, 1, 1)[0];
  const DType dtype = c.attr(kDtypeAttr);
  if (!indices.has_rank()) return c.add_result(Type::unranked(dtype));
  Dims dims = indices.dims();
  dims.push_back(depth);
  c.add_result(Type::tensor(dtype, std::move(dims)));
}

}  // namespace

void fail_index(int64_t index, int64_t size) { fail("index {} is out of range for a size of {}", index, size); }

int64_t checked_index(int64_t index, int64_t size, bool negative_wraps) {
  if (index >= size || index < (negative_wraps ? -size : 0)) fail_index(index, size);
  return index < 0 ? index + size : index;
}

void add_indexing_ops(Dialect& dialect) {
  dialect.ops.push_back(
      {.name = kGatherOp,
       .operands = 2,
       .attrs = {{kAxisAttr, 0}, {kNegativeWrapsAttr, true}},
       .traits = Trait::Repeats,
       .infer = infer_gather,
       .gradient = gradient_by<gather_gradient>,
       .element = gathered_element,
       .operand_names = {"x", "indices"},
       .summary =
           "NumPy's `take`. An index out of range is an error, and so is a negative one without `negative_wraps`."});
  dialect.ops.push_back({.name = kScatterOp,
                         .operands = 3,
                         .attrs = {{kAxisAttr, 0}, {kKindAttr, Reduction::Set}, {kNegativeWrapsAttr, true}},
                         .traits = Trait::InPlace,
                         .infer = infer_scatter,
                         .gradient = gradient_by<scatter_gradient>,
                         .operand_names = {"x", "indices", "updates"},
                         .summary = "Writes where `gather` reads, in order. `kind` is set, or sum, prod, min or max, "
                                    "which combine with what is there."});
  dialect.ops.push_back(
      {.name = kRavelIndicesOp,
       .operands = {2, Arity::kAny},
       .attrs = {{kNegativeWrapsAttr, true}},
       .infer = infer_ravel,
       .simplify = replace_by_expansion,
       .expand = expand_ravel,
       .operand_names = {"x", "coordinates"},
       .summary = "NumPy's `ravel_multi_index` over the leading axes of `x`, with each coordinate bounds-checked."});
  dialect.ops.push_back({.name = kGatherElementsOp,
                         .operands = 2,
                         .attrs = {{kAxisAttr, 0}, {kNegativeWrapsAttr, true}},
                         .infer = [](Inference& c) { c.add_result(gathered_elements_type(c)); },
                         .simplify = replace_by_expansion,
                         .expand = expand_gather_elements,
                         .operand_names = {"x", "indices"},
                         .summary = "NumPy's `take_along_axis`, with no broadcasting. The ranks must be known."});
  dialect.ops.push_back({.name = kScatterElementsOp,
                         .operands = 3,
                         .attrs = {{kAxisAttr, 0}, {kKindAttr, Reduction::Set}, {kNegativeWrapsAttr, true}},
                         .infer = infer_scatter_elements,
                         .simplify = replace_by_expansion,
                         .expand = expand_scatter_elements,
                         .operand_names = {"x", "indices", "updates"},
                         .summary = "Writes where `gather_elements` reads, as `scatter` does. `updates` has rank 0, or "
                                    "is cropped to the shape of `indices`."});
  dialect.ops.push_back(
      {.name = kOneHotOp,
       .operands = 2,
       .size_operands = {1},
       .attrs = {{kDtypeAttr, DType::F32}, {kLenientAttr, false}},
       .infer = infer_one_hot,
       .operand_names = {"indices", "depth"},
       .summary =
           "Adds a last axis of size `depth`. An index out of range is an error, or with `lenient` a row of zeros."});
}

}  // namespace pirogue::tensor
