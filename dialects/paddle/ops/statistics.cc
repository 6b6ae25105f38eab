// Norms, variances, and tests on the elements or the shape of a tensor.

#include <charconv>
#include <cmath>

#include "dialects/attributes.h"
#include "dialects/paddle/terms.h"

namespace pirogue::paddle {
namespace {

/// Keeps the reduced axes. No axes means all.
Term norm_of(Term x, double order, const Ints& axes) {
  const Term size = abs(x.widened());
  const auto sum = [&](Term terms) { return terms.reduce(Reduction::Sum, axes); };
  const Term norm = std::isinf(order) ? size.reduce(order > 0 ? Reduction::Max : Reduction::Min, axes)
                    : order == 0      ? sum((size != 0).cast(size.dtype()))
                    : order == 2      ? sqrt(sum(size * size))
                                      : pow(sum(pow(size, order)), 1 / order);
  return norm.cast(x.dtype());
}

Values p_norm(Lowering& l) {
  const Term x = term(l, "X");
  const bool takes_all = l.flag("asvector") || (x.type().has_rank() && x.rank() == 0);
  const Ints axes = takes_all ? Ints{} : Ints{l.integer("axis")};
  const Term norm = norm_of(x, l.real("porder"), axes);
  return {l.flag("keepdim") ? norm : takes_all ? norm.reshape({}) : norm.squeeze(axes)};
}

Values dist(Lowering& l) { return {norm_of(term(l, "X") - term(l, "Y"), l.real("p"), {}).reshape({})}; }

Values normalize(Lowering& l) {
  const Term x = term(l, "X").widened(),
             norm = sqrt((x * x).reduce(Reduction::Sum, {l.integer("axis")}) + l.real("epsilon"));
  return {(x / norm).cast(l.input("X")->dtype()), norm.cast(l.input("X")->dtype())};
}

/// Shrinks each slice along the axis whose norm is too large.
Values renorm(Lowering& l) {
  // With an axis in front, there is always one to reduce.
  const Term x = term(l, "X"), slices = x.widened().move_axis(l.integer("axis"), -1).unsqueeze({0});
  const Term norm = norm_of(slices, l.real("p"), tensor::iota(0, x.rank()));
  const Term shrunk = slices * select(norm > l.real("max_norm"), l.real("max_norm") / norm, 1);
  return {x.like(shrunk.squeeze({0}).move_axis(-1, l.integer("axis")))};
}

Values squared_norm(Lowering& l) { return {(term(l, "X") * term(l, "X")).total(Reduction::Sum).flatten()}; }

/// No axes means all. The attribute `unbiased` only repeats what `correction` says.
Values variance(Lowering& l) {
  const Term x = term(l, "X").widened();
  const bool is_scalar = x.type().has_rank() && x.rank() == 0;
  const Ints axes = is_scalar ? Ints{} : l.ints("axis");
  Term count = axes.empty() ? x.count() : x.integer(1);
  for (const int64_t axis : axes) count = count * x.size(axis);
  // As on Paddle's CPU, the variance of no elements is NaN, and with no degrees of freedom it is 0.
  const Term freedom = x.like(count) - l.real("correction");
  const Term divisor = select(count == 0, 0, select(freedom > 0, freedom, INFINITY));
  const Term deviation = x - x.reduce(Reduction::Mean, axes),
             spread = (deviation * deviation).reduce(Reduction::Sum, axes) / divisor;
  // The select gives equal elements a gradient of 0.
  const Term result =
      (l.row().type == "std" ? select(spread == 0, 0, sqrt(spread)) : spread).cast(l.input("X")->dtype());
  return {l.flag("keepdim") ? result : axes.empty() ? result.reshape({}) : result.squeeze(axes)};
}

Values classify(Lowering& l) {
  const Term x = term(l, "X").as_real();
  if (l.row().target == "nan") return {is_nan(x)};
  return {l.row().target == "inf" ? abs(x) == INFINITY : abs(x) < INFINITY};
}

/// The attributes are strings, to keep a double's precision.
Term tolerance(Lowering& l, std::string_view attr_name, std::string_view slot) {
  if (Value* given = l.optional_input(slot)) return Term(l, given).reshape({}).cast(DType::F64);
  const std::string_view text = l.text(attr_name);
  double value = 0;
  if (std::from_chars(text.begin(), text.end(), value).ec != std::errc()) l.refuse(attr_name);
  return {l, tensor::scalar(l, DType::F64, value)};
}

Values isclose(Lowering& l) {
  const DType given = l.input("Input")->dtype(),
              dtype = given == DType::F32 || is_half(given) ? DType::F32 : DType::F64;
  const Term x = term(l, "Input").cast(dtype), y = term(l, "Other").cast(dtype), gap = abs(x - y);
  const Term allowed =
      (tolerance(l, "atol", "Atol") + tolerance(l, "rtol", "Rtol") * abs(y).cast(DType::F64)).cast(dtype);
  const Term is_close = (x == y) | (gap <= allowed) | (gap - allowed <= 1e-15);
  return {l.flag("equal_nan") ? is_close | (is_nan(x) & is_nan(y)) : is_close};
}

Values allclose(Lowering& l) { return {Term(l, isclose(l)[0]).total(Reduction::Min)}; }

Values equal_all(Lowering& l) {
  const Term x = term(l, "X"), y = term(l, "Y").cast(x.dtype());
  if (x.rank() != y.rank()) return {tensor::scalar(l, DType::Bool, 0)};
  // The shapes may differ, so only the elements that both have are compared.
  const Term count = min(x.count(), y.count());
  const auto head = [&](Term all) { return all.flatten().slice(0, 0, count); };
  return {(x.shape() == y.shape()).total(Reduction::Min) & nearly_equal(head(x), head(y)).total(Reduction::Min)};
}

Values size(Lowering& l) { return {term(l, "Input").count()}; }

Values is_empty(Lowering& l) { return {term(l, "X").count() == 0}; }

}  // namespace

Rows statistic_rows() {
  const AttrDef as_vector = {kScalarAsVector, false};
  const std::vector<std::string_view> compared = {"Input", "Other", "Rtol", "Atol"};
  const std::vector<AttrDef> closeness = {{"rtol", "1e-5"}, {"atol", "1e-8"}, {"equal_nan", false}, as_vector};
  const std::vector<AttrDef> moments = {{"axis", Ints{}}, {"keepdim", false}, {"correction", 1.0}};
  const Spelling of_moments = read_only();
  return {
      {"var", {"X"}, {"Out"}, moments, variance, of_moments},
      {"std", {"X"}, {"Out"}, moments, variance, of_moments},
      {"p_norm",
       {"X"},
       {"Out"},
       {{"porder", 2.0}, {"axis", -1}, {"keepdim", false}, {"asvector", false}, as_vector},
       p_norm,
       {"{epsilon~1e-12}"}},
      {"dist", {"X", "Y"}, {"Out"}, {{"p", 2.0}, as_vector}, dist},
      {"norm",
       {"X"},
       {"Out", "Norm"},
       {{"axis", Kind::Int}, {"epsilon", double{1e-10F}}},
       normalize,
       {"{is_test~false}"}},
      {"renorm", {"X"}, {"Out"}, {{"p", Kind::Float}, {"axis", Kind::Int}, {"max_norm", Kind::Float}}, renorm},
      {"squared_l2_norm", {"X"}, {"Out"}, {}, squared_norm},
      {"isnan_v2", {"X"}, {"Out"}, {}, classify, {"isnan"}, "nan"},
      {"isinf_v2", {"X"}, {"Out"}, {}, classify, {"isinf"}, "inf"},
      {"isfinite_v2", {"X"}, {"Out"}, {}, classify, {"isfinite"}, "finite"},
      {"isclose", compared, {"Out"}, closeness, isclose, {"{-rtol, -atol}"}},
      {"allclose", compared, {"Out"}, closeness, allclose, {"{-rtol, -atol}"}},
      {"equal_all", {"X", "Y"}, {"Out"}, {as_vector}, equal_all},
      {"size", {"Input"}, {"Out"}, {as_vector}, size, {"numel"}},
      {"is_empty", {"X"}, {"Out"}, {as_vector}, is_empty},
  };
}

}  // namespace pirogue::paddle
