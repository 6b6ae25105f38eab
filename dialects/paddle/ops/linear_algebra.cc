// Contractions other than the plain matmul, and ops on the diagonals of matrices.

#include <algorithm>

#include "dialects/paddle/terms.h"
#include "dialects/tensor/einsum.h"
#include "dialects/tensor/factorizations.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

Values matrix_product(Lowering& l) { return {matmul(term(l, "X"), term(l, l.row().inputs[1]))}; }

Values addmm(Lowering& l) {
  return {matmul(term(l, "X"), term(l, "Y")) * l.real("Alpha") + term(l, "Input") * l.real("Beta")};
}

Values dot(Lowering& l) {
  const Term x = term(l, "X"), y = term(l, "Y");
  return {(x.widened() * y.widened()).reduce(Reduction::Sum, {-1}).squeeze({-1}).cast(x.dtype())};
}

Term plus_bias(Lowering& l, Term x) { return l.optional_input("Bias") ? x + term(l, "Bias").flatten() : x; }

Values fc(Lowering& l) {
  const std::string& activation = l.text("activation_type");
  if (!activation.empty() && activation != "relu") l.refuse("activation_type");
  if (l.flag("padding_weights")) l.refuse("padding_weights");
  if (l.integer("in_num_col_dims") < 1) l.refuse("in_num_col_dims");
  const Term rows = term(l, "Input").flatten(l.integer("in_num_col_dims"));
  const Term result = plus_bias(l, matmul(rows, term(l, "W")));
  return {activation.empty() ? result : result.apply(tensor::kReluOp)};
}

Values linear(Lowering& l) {
  return {matmul(term(l, "X"), term(l, "Weight", 2), l.flag("transpose_weight")) + term(l, "Bias")};
}

Values bilinear(Lowering& l) {
  return {plus_bias(l, tensor::einsum_of(l, "bi,kij,bj->bk", {l.input("X"), l.input("Weight"), l.input("Y")}))};
}

Values einsum(Lowering& l) { return {tensor::einsum_of(l, l.text("equation"), l.inputs("Operands"))}; }

/// Paddle's sentinel for "the first axis of size 3".
constexpr int kAxisOfThree = 9;

Values cross(Lowering& l) {
  const Term x = term(l, "X"), y = term(l, "Y");
  int64_t axis = l.integer("dim");
  if (axis == kAxisOfThree) {
    const Dims& dims = x.type().dims();
    axis = std::ranges::find(dims, 3) - dims.begin();
    if (axis == x.rank()) fail("no axis of {} is known to have size 3", x.type());
  }
  const Term next = x.list({1, 2, 0}).checked((x.size(axis) == 3) & (y.size(axis) == 3), "the axis must have size 3");
  const Term previous = x.list({2, 0, 1});
  return {x.gather(next, axis) * y.gather(previous, axis) - x.gather(previous, axis) * y.gather(next, axis)};
}

Values kron(Lowering& l) {
  Term x = term(l, "X"), y = term(l, "Y");
  const int64_t rank = std::max(x.rank(), y.rank());
  x = x.unsqueeze(tensor::iota(0, rank - x.rank()));
  y = y.unsqueeze(tensor::iota(0, rank - y.rank()));
  Ints even, odd;
  for (int64_t axis = 0; axis < 2 * rank; ++axis) (axis % 2 == 0 ? even : odd).push_back(axis);
  return {(x.unsqueeze(odd) * y.unsqueeze(even)).reshape({x.shape() * y.shape()})};
}

Values inverse(Lowering& l) { return {term(l, "Input").apply(tensor::kInverseOp)}; }

Values diagonal(Lowering& l) {
  return {diagonal_of(term(l, "Input"), l.integer("offset"), l.integer("axis1"), l.integer("axis2"))};
}

Values trace(Lowering& l) {
  const Term x = term(l, "Input");
  int64_t rows = x.type().axis(l.integer("axis1")), columns = x.type().axis(l.integer("axis2"));
  // Paddle 2.6 takes the earlier axis as the rows.
  if (!l.flag("keeps_order") && rows > columns) std::swap(rows, columns);
  return {diagonal_of(x, l.integer("offset"), rows, columns).reduce(Reduction::Sum, {-1}).squeeze({-1})};
}

/// Square matrices that have the last axis of `x` on a diagonal.
Term spread_on_diagonal(Term x, int64_t offset, double padding) {
  const Term shift = x.integer(offset), side = x.size(-1) + max(shift, 0 - shift);
  const Term steps = x.places(-1), batch = x.shape(0, x.rank() - 1);
  const Term indices = (steps + max(0 - shift, 0)) * side + steps + max(shift, 0);
  const Term padded = x.filled({batch, side * side}, padding);
  return padded.apply(tensor::kScatterOp, {indices, x}, {{kAxisAttr, -1}}).reshape({batch, side, side});
}

Values diag(Lowering& l) {
  const Term x = term(l, "X");
  if (x.rank() > 2) fail("takes a list or a matrix, found {}", x.type());
  if (x.rank() == 2) return {diagonal_of(x, l.integer("offset"), 0, 1)};
  return {spread_on_diagonal(x.flatten(), l.integer("offset"), l.real("padding_value"))};
}

Values diag_embed(Lowering& l) {
  const Term matrices = spread_on_diagonal(term(l, "Input"), l.integer("offset"), 0);
  const Ints pair = tensor::distinct_axes(matrices.type(), {l.integer("dim1"), l.integer("dim2")});
  Ints perm;
  for (int64_t axis = 0, next = 0, rank = matrices.rank(); axis < rank; ++axis) {
    perm.push_back(axis == pair[0] ? rank - 2 : axis == pair[1] ? rank - 1 : next++);
  }
  return {tensor::transpose(l, matrices, perm)};
}

Values triangle(Lowering& l) {
  const Term x = term(l, "X"), numbers = diagonal_numbers(x.size(-2), x.size(-1));
  return {select(l.flag("lower") ? numbers <= l.integer("diagonal") : numbers >= l.integer("diagonal"), x, 0.0)};
}

Values eye(Lowering& l) {
  const Term rows(l, l.reshape(l.sizes("num_rows"), {})), given(l, l.reshape(l.sizes("num_columns"), {}));
  // -1 columns means as many as rows. Shape inference follows arithmetic, but not a select.
  const Term columns = given - min(given, 0) * (rows + 1);
  return {(diagonal_numbers(rows, columns) == 0).cast(dtype_of_code(l.integer("dtype")))};
}

Values multi_dot(Lowering& l) {
  const Terms factors = tensor::terms_of(l, l.inputs("X"));
  if (factors.size() < 2) fail("takes two tensors or more, found {}", factors.size());
  Term result = factors[0];
  for (size_t i = 1; i < factors.size(); ++i) result = matmul(result, factors[i]);
  return {result};
}

Values fill_diagonal(Lowering& l) {
  const Term x = term(l, "X");
  const int64_t rows = x.type().axis(l.integer("dim1")), columns = x.type().axis(l.integer("dim2"));
  const Term indices = diagonal_of(x.iota(x.count()).reshape({x.shape()}), l.integer("offset"), rows, columns);
  return {x.flatten().scatter(Reduction::Set, indices, term(l, "Y").reshape({indices.shape()})).reshape({x.shape()})};
}

Values triangle_indices(Lowering& l) {
  const auto count = [&](size_t attr) { return Term(l, l.reshape(l.sizes(l.row().attrs[attr].name), {})); };
  const Term numbers = diagonal_numbers(count(0), count(1)) - l.integer("offset");
  const Term found(l, tensor::nonzero(l, l.row().type == "tril_indices" ? numbers <= 0 : numbers >= 0));
  return {transposed(found).cast(dtype_of_code(l.integer("dtype")))};
}

}  // namespace

Rows linear_algebra_rows() {
  const AttrDef as_vector = {kScalarAsVector, false}, offset = {"offset", 0},
                index_dtype = {"dtype", code_of_dtype(DType::I64)};
  return {
      {"bmm", {"X", "Y"}, {"Out"}, {}, matrix_product},
      {"mv", {"X", "Vec"}, {"Out"}, {}, matrix_product},
      {"addmm", {"Input", "X", "Y"}, {"Out"}, {{"Alpha", 1.0}, {"Beta", 1.0}}, addmm, {"{alpha=Alpha, beta=Beta}"}},
      {"baddbmm",
       {"Input", "X", "Y"},
       {"Out"},
       {{"Alpha", 1.0}, {"Beta", 1.0}},
       addmm,
       {"{alpha=Alpha, beta=Beta}", "-"}},
      {"multi_dot", {"X"}, {"Out"}, {}, multi_dot, {"(X[])"}},
      {"dot", {"X", "Y"}, {"Out"}, {as_vector}, dot},
      {"fc",
       {"Input", "W", "Bias"},
       {"Out"},
       {{"in_num_col_dims", 1}, {"activation_type", ""}, {"padding_weights", false}},
       fc,
       {"(Input, W, Bias?)"}},
      {"linear_v2", {"X", "Weight", "Bias"}, {"Out"}, {{"transpose_weight", false}}, linear, read_only()},
      {"bilinear_tensor_product",
       {"X", "Y", "Weight", "Bias"},
       {"Out"},
       {},
       bilinear,
       {"bilinear(X, Y, Weight, Bias?)"}},
      {"einsum",
       {"Operands"},
       {"Out"},
       {{"equation", Kind::String}, as_vector},
       einsum,
       {"(Operands[]) -> Out, _[], _[]", "-> InnerCache[], XShape[]"}},
      {"cross", {"X", "Y"}, {"Out"}, {{"dim", kAxisOfThree}}, cross, {"{axis=dim}"}},
      {"kron", {"X", "Y"}, {"Out"}, {}, kron},
      {"inverse", {"Input"}, {"Output"}, {}, inverse},
      {"diagonal", {"Input"}, {"Out"}, {offset, {"axis1", 0}, {"axis2", 1}}, diagonal},
      {"trace",
       {"Input"},
       {"Out"},
       {offset, {"axis1", 0}, {"axis2", 1}, {"keeps_order", false}, as_vector},
       trace,
       {"{keeps_order==true}", "{-keeps_order}"}},
      {"diag_v2", {"X"}, {"Out"}, {offset, {"padding_value", 0.0}}, diag, {"diag"}},
      {"diag_embed", {"Input"}, {"Out"}, {offset, {"dim1", -2}, {"dim2", -1}}, diag_embed},
      {"tril_triu",
       {"X"},
       {"Out"},
       {{"diagonal", 0}, {"lower", false}},
       triangle,
       {"tril {lower==true} or triu {-lower}"}},
      {"eye",
       {"num_rows", "num_columns"},
       {"Out"},
       {{"num_rows", 0}, {"num_columns", -1}, {"dtype", code_of_dtype(DType::F32)}},
       eye,
       {"(@num_rows, @num_columns) {place}", "{num_rows:i64, num_columns:i64}"}},
      {"fill_diagonal_tensor",
       {"X", "Y"},
       {"Out"},
       {offset, {"dim1", 0}, {"dim2", 1}},
       fill_diagonal,
       {"{offset:i64}", "{offset:i64}"}},
      {"tril_indices",
       {},
       {"out"},
       {{"rows", Kind::Int}, {"cols", Kind::Int}, offset, index_dtype},
       triangle_indices,
       {"{place}"}},
      {"triu_indices",
       {},
       {"out"},
       {{"row", Kind::Int}, {"col", Kind::Int}, offset, index_dtype},
       triangle_indices,
       {"{place}"}},
  };
}

}  // namespace pirogue::paddle
