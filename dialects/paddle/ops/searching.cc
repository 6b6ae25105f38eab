// Ops that look for values, and count them.

#include <cmath>

#include "dialects/paddle/terms.h"
#include "dialects/tensor/distinct.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

Values searchsorted(Lowering& l) {
  const Term sorted = term(l, "SortedSequence"), values = term(l, "Values");
  const DType common = sorted.dtype() == values.dtype()                       ? sorted.dtype()
                       : is_float(sorted.dtype()) || is_float(values.dtype()) ? DType::F64
                                                                              : DType::I64;
  Term indices =
      sorted.cast(common).apply(tensor::kSearchSortedOp, {values.cast(common)}, {{kRightAttr, l.flag("right")}});
  // Paddle sorts even minus infinity last.
  if (is_float(values.dtype())) indices = select(abs(values) < INFINITY, indices, sorted.size(-1));
  return {indices.cast(l.flag("out_int32") ? DType::I32 : DType::I64)};
}

Values bincount(Lowering& l) {
  const Term x = term(l, "X").cast(DType::I64).flatten();
  const Term size = concat({x + 1, x.with(l.sizes("minlength"))}).total(Reduction::Max);
  Term weights = x.like(1);
  if (Value* given = l.optional_input("Weights")) {
    weights = x.with(given).flatten().cast(given->dtype() == DType::F32 ? DType::F32 : DType::F64);
  }
  return {weights.filled({size}, 0).scatter(Reduction::Sum, x, weights)};
}

tensor::Slices slices_of(Lowering& l) {
  const Ints& axes = l.ints("axis");
  if (axes.size() > 1) l.refuse("axis");
  return axes.empty() ? tensor::slices_of(term(l, "X").flatten(), 0) : tensor::slices_of(term(l, "X"), axes[0]);
}

DType index_dtype(const Lowering& l) {
  const DType dtype = dtype_of_code(l.integer("dtype"));
  if (dtype != DType::I32 && dtype != DType::I64) l.refuse("dtype");
  return dtype;
}

Values unique_consecutive(Lowering& l) {
  const auto [x, axis, matrix] = slices_of(l);
  const auto [starts, lengths, numbers] = runs_of(matrix);
  return {x.gather(starts, axis), numbers.cast(index_dtype(l)), lengths.cast(index_dtype(l))};
}

Values unique(Lowering& l) {
  const auto [values, firsts, inverse, counts] = distinct(slices_of(l), l.flag("is_sorted"));
  const DType dtype = index_dtype(l);
  return {values, firsts.cast(dtype), inverse.cast(dtype), counts.cast(dtype)};
}

}  // namespace

Rows searching_rows() {
  const AttrDef dtype = {"dtype", code_of_dtype(DType::I64)}, axis = {"axis", Ints{}}, sorted = {"is_sorted", false};
  return {
      {"searchsorted", {"SortedSequence", "Values"}, {"Out"}, {{"out_int32", false}, {"right", false}}, searchsorted},
      {"bincount", {"X", "Weights", "minlength"}, {"Out"}, {{"minlength", 0}}, bincount, {"(X, Weights?, @minlength)"}},
      {"unique",
       {"X"},
       {"Out", "Indices", "Index", "Counts"},
       {dtype, axis, sorted},
       unique,
       {"{return_index~true, return_inverse~true, return_counts~true}",
        "{return_index~true, return_inverse~true, return_counts~true}"}},
      {"unique_with_counts", {"X"}, {"Out", "Indices", "Index", "Count"}, {dtype, axis, sorted}, unique, {"-", "-"}},
      {"unique_consecutive",
       {"X"},
       {"Out", "Index", "Counts"},
       {dtype, axis},
       unique_consecutive,
       {"{return_inverse~true, return_counts~true}", "{return_inverse~true, return_counts~true}"}},
  };
}

}  // namespace pirogue::paddle
