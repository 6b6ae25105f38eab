// Ops that count, rank and search.

#include "dialects/tensor/definitions.h"
#include "dialects/tensor/ops.h"
#include "pir/guards.h"

namespace pirogue::tensor {
namespace {

void infer_iota(Inference& c) { c.add_result(Type::tensor(DType::I64, exactly_sizes(c, 0, 1))); }

void infer_top_k(Inference& c) {
  Type x = c.tensor(0);
  const Dim count = exactly_sizes(c, 1, 1)[0];
  if (x.has_rank()) {
    Dims dims = x.dims();
    Dim& size = dims[x.axis(c.attr(kAxisAttr))];
    if (provably_exceeds(count, size)) {
      fail("cannot take {} of the {} elements on axis {}", count, size, c.attr(kAxisAttr));
    }
    size = count;
    x = x.with_dims(std::move(dims));
  }
  c.add_result(x);
  c.add_result(x.with_dtype(DType::I64));
}

Values top_k_gradient(const Backward& g) {
  const int64_t axis = g.attr(kAxisAttr);
  const Term firsts = flat_places(g.x()).slice(axis, 0, 1);
  return {sum_at(g.dy(), firsts + g.y(1) * counts_around(g.x(), axis).second, g.x())};
}

void infer_nonzero(Inference& c) {
  const Type& mask = c.tensor(0);
  if (mask.dtype() != DType::Bool) fail("the mask must hold bools, found {}", mask);
  c.add_result(Type::tensor(DType::I64, {exactly_sizes(c, 1, 1)[0], mask.has_rank() ? mask.rank() : Dim::unknown()}));
}

void infer_scan(Inference& c) {
  check_kind(c, {Reduction::Sum, Reduction::Prod, Reduction::Min, Reduction::Max});
  const Type& x = c.tensor(0);
  if (x.has_rank()) x.axis(c.attr(kAxisAttr));
  c.add_result(x);
}

Values scan_gradient(const Backward& g) {
  const Reduction kind = g.attr(kKindAttr);
  const bool is_exclusive = g.attr(kExclusiveAttr), is_reversed = g.attr(kReverseAttr);
  const auto scan = [&](const Term& each, Reduction how, bool exclusive, bool reverse) {
    return each.apply(
        kScanOp, {},
        {{kKindAttr, how}, {kAxisAttr, g.attr(kAxisAttr)}, {kExclusiveAttr, exclusive}, {kReverseAttr, reverse}});
  };
  const auto running = [&](const Term& each, Reduction how) { return scan(each, how, is_exclusive, is_reversed); };
  const auto sum_of_later = [&](const Term& each) { return scan(each, Reduction::Sum, is_exclusive, !is_reversed); };
  const Term x = g.x(), dy = g.dy();
  if (kind == Reduction::Sum) return {sum_of_later(dy)};
  if (kind == Reduction::Prod) {
    // A zero counts only in the products in which it is the only one.
    const Factors factors(x);
    const Term terms = dy * running(factors.nonzero, Reduction::Prod), zeros = running(factors.zeros, Reduction::Sum);
    return {select(x == 0, sum_of_later(select(zeros == 1, terms, 0)),
                   sum_of_later(select(zeros == 0, terms, 0)) / factors.nonzero)};
  }
  // Each extreme is the latest element that was one when it came.
  const Term is_record = x == scan(x, kind, false, is_reversed), count = count_of(x);
  const Term indices = is_reversed ? running(select(is_record, flat_places(x), count), Reduction::Min)
                                   : running(select(is_record, flat_places(x), -1), Reduction::Max);
  const Term is_found = (indices >= 0) & (indices < count);
  return {sum_at(select(is_found, dy, 0), select(is_found, indices, 0), x)};
}

void infer_order_rows(Inference& c) {
  const Type& x = c.tensor(0);
  if (x.has_rank() && x.rank() != 2) fail("takes a matrix, found {}", x);
  c.add_result(Type::tensor(DType::I64, {x.has_rank() ? x.dim(0) : Dim::unknown()}));
}

void infer_search_sorted(Inference& c) {
  same_dtype(c, 0, 2);
  const Type &sorted = c.tensor(0), &values = c.tensor(1);
  if (sorted.has_rank() && values.has_rank() && sorted.rank() != 1) {
    bool fits = sorted.rank() > 1 && sorted.rank() == values.rank();
    for (int64_t k = 0; fits && k + 1 < sorted.rank(); ++k) fits = !provably_different(sorted.dim(k), values.dim(k));
    if (!fits) fail("cannot look for {} in {}", values, sorted);
  }
  c.add_result(values.with_dtype(DType::I64));
}

}  // namespace

void add_ordering_ops(Dialect& dialect) {
  dialect.ops.push_back({.name = kIotaOp,
                         .operands = 1,
                         .size_operands = {0},
                         .infer = infer_iota,
                         .operand_names = {"count"},
                         .summary = "0, 1, ... up to but not including `count`, in i64."});
  dialect.ops.push_back({.name = kTopKOp,
                         .operands = 2,
                         .size_operands = {1},
                         .attrs = {{kAxisAttr, -1}, {kLargestAttr, true}},
                         .traits = Trait::AlongAxes,
                         .infer = infer_top_k,
                         .gradient = gradient_by<top_k_gradient>,
                         .operand_names = {"x", "k"},
                         .summary = "The k largest or smallest along an axis, in order, and their indices. NaN is "
                                    "largest, and the sort is stable."});
  dialect.ops.push_back({.name = kNonzeroOp,
                         .operands = 2,
                         .size_operands = {1},
                         .infer = infer_nonzero,
                         .operand_names = {"mask", "count"},
                         .summary = "The coordinates of the true elements, one to a row. Their count is an operand, "
                                    "since a result's shape never depends on data."});
  dialect.ops.push_back(
      {.name = kOrderRowsOp,
       .operands = 1,
       .infer = infer_order_rows,
       .operand_names = {"x"},
       .summary = "The indices that sort a matrix's rows lexicographically. NaN is largest, and the sort is stable."});
  dialect.ops.push_back({.name = kSearchSortedOp,
                         .operands = 2,
                         .attrs = {{kRightAttr, false}},
                         .infer = infer_search_sorted,
                         .is_sensitive = always,
                         .operand_names = {"sorted", "values"},
                         .summary = "How many elements are less than each value, or with `right` not greater. `sorted` "
                                    "is one list, or has one on its last axis for each row of values."});
  dialect.ops.push_back(
      {.name = kScanOp,
       .operands = 1,
       .attrs = {kKindAttr, kAxisAttr, {kExclusiveAttr, false}, {kReverseAttr, false}},
       .traits = Trait::AlongAxes,
       .infer = infer_scan,
       .gradient = gradient_by<scan_gradient>,
       .is_sensitive = always,
       .operand_names = {"x"},
       .summary = "A running sum, prod, min or max. With `exclusive`, each leaves out its own element."});
}

}  // namespace pirogue::tensor
