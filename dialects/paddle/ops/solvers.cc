// Determinants, linear systems and factorisations. All compute in f64.

#include <cfloat>

#include "dialects/paddle/terms.h"
#include "dialects/tensor/einsum.h"
#include "dialects/tensor/elementary.h"
#include "dialects/tensor/factorizations.h"
#include "dialects/tensor/flow.h"

namespace pirogue::paddle {
namespace {

using tensor::Lu;

Term matrices(Lowering& l, std::string_view slot = "X") { return term(l, slot).cast(DType::F64); }

/// In the dtype of the first operand.
Term narrowed(const Lowering& l, const Term& y) { return y.cast(l.op().operand(0)->dtype()); }

Term diagonals(const Term& x) { return diagonal_numbers(x.size(-2), x.size(-1)); }

Values determinant(Lowering& l) { return {narrowed(l, tensor::determinant(matrices(l, "Input")))}; }

Values log_determinant(Lowering& l) {
  const Term factors = Lu::of(checked_square(matrices(l, "Input"))).determinant_factors();
  const Term signs = narrowed(l, sign(factors).reduce(Reduction::Prod, {-1}).squeeze({-1}));
  const Term logarithm = narrowed(l, log(abs(factors)).reduce(Reduction::Sum, {-1}).squeeze({-1}));
  if (l.row().outputs.size() == 2) return {signs, logarithm};
  return {concat({signs.unsqueeze({0}), logarithm.unsqueeze({0})})};
}

/// Y holds vectors if its shape is that of X without the last axis.
bool holds_vectors(const Type& x, const Type& y) {
  if (y.rank() == 1 || y.rank() != x.rank() - 1) return y.rank() == 1;
  if (!x.dim(-1).is_constant() || !y.dim(-1).is_constant()) fail("cannot tell whether {} holds vectors for {}", y, x);
  for (int64_t axis = 0; axis < y.rank(); ++axis) {
    if (provably_different(x.dim(axis), y.dim(axis))) return false;
  }
  return true;
}

Values solve(Lowering& l) {
  const Term x = matrices(l), y = matrices(l, "Y");
  const Ints added = holds_vectors(x.type(), y.type()) ? Ints{-1} : Ints{};
  return {narrowed(l, matmul(x.apply(tensor::kInverseOp), y.unsqueeze(added)).squeeze(added))};
}

Values triangular_solve(Lowering& l) {
  const Term x = l.flag("transpose") ? transposed(matrices(l)) : matrices(l);
  return {narrowed(
      l, solve_triangular(x, matrices(l, "Y"), l.flag("upper") != l.flag("transpose"), l.flag("unitriangular")))};
}

Term as_lower(const Lowering& l, const Term& x) { return l.flag("upper") ? transposed(x) : x; }

Values cholesky(Lowering& l) { return {narrowed(l, as_lower(l, tensor::cholesky(as_lower(l, matrices(l)))))}; }

Values cholesky_solve(Lowering& l) {
  const Term lower = as_lower(l, matrices(l, "Y"));
  return {narrowed(l, solve_triangular(transposed(lower), solve_triangular(lower, matrices(l), false), true))};
}

// Pivots count from 1, and so does the first zero on the diagonal, which `Infos` names.
Values lu(Lowering& l) {
  if (!l.flag("pivots")) l.refuse("pivots");
  const auto [packed, pivots] = Lu::of(matrices(l));
  const Term none = pivots.size(-1) + 1;
  const Term first =
      select(diagonal_of(packed, 0, -2, -1) == 0, pivots.places(-1) + 1, none).reduce(Reduction::Min, {-1});
  return {narrowed(l, packed), (pivots + 1).cast(DType::I32), (first % none).squeeze({-1}).cast(DType::I32)};
}

Term permutation_of(Lowering& l, const Term& packed) {
  return Lu{packed, term(l, "Pivots").cast(DType::I64) - 1}.permutation();
}

Values lu_unpack(Lowering& l) {
  const Term x = term(l, "X"), count = min(x.size(-2), x.size(-1));
  return {permutation_of(l, x), select(diagonals(x) < 0, x, x.like(diagonals(x) == 0)).slice(-1, 0, count),
          select(diagonals(x) >= 0, x, 0).slice(-2, 0, count)};
}

Values lu_solve(Lowering& l) {
  const Term b = matrices(l), packed = matrices(l, "Lu"), permutation = permutation_of(l, packed);
  if (l.text("trans") == "N") {
    return {narrowed(
        l, solve_triangular(packed, solve_triangular(packed, matmul(transposed(permutation), b), false, true), true))};
  }
  const Term turned = transposed(packed);
  return {narrowed(l, matmul(permutation, solve_triangular(turned, solve_triangular(turned, b, false), true, true)))};
}

Values qr(Lowering& l) {
  const std::string& mode = l.text("mode");
  if (mode != "reduced" && mode != "complete" && mode != "r") l.refuse("mode");
  const Term x = matrices(l);
  const auto [q, r] = tensor::qr(x, mode == "complete" ? x.size(-2) : min(x.size(-2), x.size(-1)));
  return {narrowed(l, mode == "r" ? x.filled({0}, 0) : q), narrowed(l, r)};
}

Values svd(Lowering& l) {
  const auto [u, values, v] = tensor::svd(matrices(l), l.flag("full_matrices"));
  return {narrowed(l, u), narrowed(l, values), narrowed(l, transposed(v))};
}

Values singular_values(Lowering& l) { return {narrowed(l, tensor::svd(matrices(l)).values)}; }

/// The symmetric matrices that have one triangle of `x`.
Term mirrored(const Term& x, bool is_upper) {
  return select(is_upper ? diagonals(x) >= 0 : diagonals(x) <= 0, x, transposed(x));
}

Values eigh(Lowering& l) {
  if (l.text("UPLO") != "L" && l.text("UPLO") != "U") l.refuse("UPLO");
  const auto [values, vectors] = eigenpairs(mirrored(matrices(l), l.text("UPLO") == "U"));
  return {narrowed(l, values), narrowed(l, vectors)};
}

Values matrix_rank(Lowering& l) {
  const Term x = matrices(l), values = tensor::svd(l.flag("hermitian") ? mirrored(x, false) : x).values;
  const auto given = [&](std::string_view slot) { return matrices(l, slot).unsqueeze({-1}); };
  const Term usual =
      x.like(max(x.size(-2), x.size(-1))) * (l.input("X")->dtype() == DType::F64 ? DBL_EPSILON : FLT_EPSILON);
  Term absolute =
      l.optional_input("TolTensor") ? given("TolTensor") : x.like(l.flag("use_default_tol") ? 0 : l.real("tol"));
  Term relative = l.flag("use_default_tol") && !l.optional_input("TolTensor") ? usual : x.like(0);
  if (l.optional_input("Atol")) {
    absolute = given("Atol");
    relative = l.optional_input("Rtol") ? given("Rtol") : select(absolute > 0, 0, usual);
  }
  const Term counts = values > max(absolute, relative * values.slice(-1, 0, 1));
  return {counts.cast(l.flag("gives_int64") ? DType::I64 : DType::I32).reduce(Reduction::Sum, {-1}).squeeze({-1})};
}

// The solution of least norm. LAPACK's drivers differ in which other results they give.
Values least_squares(Lowering& l) {
  const std::string& driver = l.text("driver");
  const Term x = matrices(l), y = matrices(l, "Y");
  const tensor::Svd parts = tensor::svd(x);
  const Term cutoff = driver == "gels" ? x.like(0) : x.with(l.scalar(DType::F64, "rcond", "rcond"));
  const Term counts = parts.values > cutoff * parts.values.slice(-1, 0, 1);
  const Term solution =
      matmul(parts.v, select(counts, 1 / parts.values, 0).unsqueeze({-1}) * matmul(transposed(parts.u), y));
  const auto nothing = [&] { return Terms{x.filled({0}, 0)}; };
  const auto residuals = [&] {
    const Term errors = matmul(x, solution) - y;
    return Terms{(errors * errors).reduce(Reduction::Sum, {-2}).squeeze({-2})};
  };
  const Terms left = driver == "gelsy"
                         ? nothing()
                         : cond((x.size(-2) > x.size(-1)) & counts.total(Reduction::Min), residuals, nothing);
  return {narrowed(l, solution), narrowed(l, left[0]),
          counts.cast(DType::I32).reduce(Reduction::Sum, {-1}).squeeze({-1}), narrowed(l, parts.values)};
}

Values matrix_power(Lowering& l) {
  const Term x = checked_square(matrices(l));
  Term result = identities(x, x.size(-1), x.size(-1)), power = l.integer("n") < 0 ? x.apply(tensor::kInverseOp) : x;
  for (int64_t rest = l.integer("n"); rest != 0; rest /= 2, power = matmul(power, power)) {
    if (rest % 2 != 0) result = matmul(result, power);
  }
  return {narrowed(l, result)};
}

}  // namespace

Rows solver_rows() {
  const AttrDef upper = {"upper", false}, triangle = {"UPLO", "L"};
  return {
      {"determinant", {"Input"}, {"Out"}, {{kScalarAsVector, false}}, determinant, {"det"}},
      {"slogdeterminant", {"Input"}, {"Out"}, {}, log_determinant, {"slogdet"}},
      {"slogdet_v2", {"Input"}, {"Sign", "Out"}, {}, log_determinant, {"", "-"}},
      {"solve", {"X", "Y"}, {"Out"}, {}, solve},
      {"triangular_solve",
       {"X", "Y"},
       {"Out"},
       {{"upper", true}, {"transpose", false}, {"unitriangular", false}},
       triangular_solve},
      {"cholesky", {"X"}, {"Out"}, {upper}, cholesky},
      {"cholesky_solve", {"X", "Y"}, {"Out"}, {upper}, cholesky_solve},
      {"lu", {"X"}, {"Out", "Pivots", "Infos"}, {{"pivots", true}}, lu, {"{pivot=pivots}"}},
      {"lu_unpack",
       {"X", "Pivots"},
       {"Pmat", "L", "U"},
       {},
       lu_unpack,
       {"{unpack_ludata~true, unpack_pivots~true}", "{unpack_ludata~true, unpack_pivots~true}"}},
      {"lu_solve", {"X", "Lu", "Pivots"}, {"Out"}, {{"trans", "N"}}, lu_solve, {"", "-"}},
      {"qr", {"X"}, {"Q", "R"}, {{"mode", "reduced"}}, qr},
      {"svd", {"X"}, {"U", "S", "VH"}, {{"full_matrices", false}}, svd},
      {"svdvals", {"X"}, {"S"}, {}, singular_values, {"", "-"}},
      {"eigh", {"X"}, {"Eigenvalues", "Eigenvectors"}, {triangle}, eigh},
      {"eigvalsh",
       {"X"},
       {"Eigenvalues", "Eigenvectors"},
       {triangle},
       eigh,
       {"{uplo=UPLO, is_test~false}", "{is_test~false}"}},
      {"matrix_rank",
       {"X", "TolTensor", "Atol", "Rtol"},
       {"Out"},
       {{"tol", 0.0}, {"use_default_tol", true}, {"hermitian", false}, {"gives_int64", false}},
       matrix_rank,
       {"matrix_rank(X) {gives_int64==true} or matrix_rank_tol(X, TolTensor) {gives_int64==true, -tol} or "
        "matrix_rank_atol_rtol(X, Atol, Rtol?) {gives_int64==true, -tol, -use_default_tol}",
        "{-Atol, -Rtol, -gives_int64}"}},
      {"lstsq",
       {"X", "Y", "rcond"},
       {"Solution", "Residuals", "Rank", "SingularValues"},
       {{"rcond", 0.0}, {"driver", "gels"}},
       least_squares,
       {"(X, Y, @rcond)", "-"}},
      {"matrix_power", {"X"}, {"Out"}, {{"n", Kind::Int}}, matrix_power},
  };
}

}  // namespace pirogue::paddle
