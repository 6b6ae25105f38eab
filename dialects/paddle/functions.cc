#include "dialects/paddle/functions.h"

#include <cmath>
#include <numbers>

namespace pirogue::paddle {
namespace {

Values primitive(Lowering& l) {
  const Term x = term(l, "X");
  return {(is_float(x.dtype()) ? x : x.cast(DType::F32)).apply(l.row().type)};
}

Term reciprocal(Lowering&, Term x) { return 1 / x; }
Term rsqrt(Lowering&, Term x) { return 1 / sqrt(x); }
Term log2(Lowering&, Term x) {
  // Whole powers of two must give whole numbers, which programs go on to floor.
  const Term result = log(x) * std::numbers::log2e, whole = result.apply("round");
  return select(pow(2, whole) == x, whole, result);
}
Term log10(Lowering&, Term x) { return (log(x.cast(DType::F64)) * std::numbers::log10e).cast(x.dtype()); }

Term logit(Lowering& l, Term x) {
  const double margin = l.real("eps");
  const Term p = margin == 0 ? x : max(min(x, 1 - margin), margin);
  return log(p / (1 - p));
}

/// The other side of a right triangle whose longest is 1.
Term other_side(Term x) { return sqrt((1 - x) * (1 + x)); }

Term tan(Lowering&, Term x) { return x.apply("sin") / x.apply("cos"); }
Term asin(Lowering&, Term x) { return x.apply("atan2", {other_side(x)}); }
Term acos(Lowering&, Term x) { return other_side(x).apply("atan2", {x}); }
Term atan(Lowering&, Term x) { return x.apply("atan2", {1}); }

// exp(|x|) overflows before the result does, so it is taken in two factors.
Term cosh(Lowering&, Term x) {
  const Term root = exp(abs(x) * 0.5);
  return 0.5 * root * root + 0.5 / root / root;
}

Term sinh(Lowering& l, Term x) { return tanh(x) * cosh(l, x); }

Term with_sign_of(Term size, Term x) { return select(x < 0, -size, size); }

/// log(1 + `excess`), where that is close to log(2x) for an x whose square may overflow.
Term log_of_nearly_twice(Term x, Term excess) {
  return select(x > 1e9, log(x) + std::numbers::ln2, excess.apply("log1p"));
}

Term asinh(Lowering&, Term x) {
  const Term size = abs(x), square = x * x;
  return with_sign_of(log_of_nearly_twice(size, size + square / (1 + sqrt(1 + square))), x);
}

Term acosh(Lowering&, Term x) { return log_of_nearly_twice(x, x - 1 + sqrt(x - 1) * sqrt(x + 1)); }
Term atanh(Lowering&, Term x) { return 0.5 * (x.apply("log1p") - (-x).apply("log1p")); }

Values square(Lowering& l) { return {term(l, "X") * term(l, "X")}; }

Values sign(Lowering& l) {
  const Term x = term(l, "X");
  const Term result = (x > 0).cast(x.dtype()) - (x < 0).cast(x.dtype());
  return {is_float(x.dtype()) ? select(is_nan(x), x, result) : result};
}

Values to_whole(Lowering& l) {
  const Term x = term(l, "X");
  if (!is_float(x.dtype())) return {x};
  return {l.row().type == "trunc" ? select(x < 0, x.apply("ceil"), floor(x)) : x.apply(l.row().type)};
}

Values round(Lowering& l) {
  const Term x = term(l, "X");
  if (!is_float(x.dtype())) return {x};
  const auto rounded = [&](Term y) { return y.apply("round", {}, {{"half_to_even", l.flag("half_to_even")}}); };
  const auto decimals = static_cast<double>(l.integer("decimals"));
  const double unit = std::pow(10, std::abs(decimals));
  return {decimals >= 0 ? rounded(x * unit) / unit : rounded(x / unit) * unit};
}

}  // namespace

Rows function_rows() {
  Rows rows = {
      real_function<reciprocal>("reciprocal"),
      real_function<rsqrt>("rsqrt"),
      real_function<log2>("log2"),
      real_function<log10>("log10"),
      real_function<logit>("logit", {{"eps", double{1e-6F}}}, {"{eps:f64}"}),
      real_function<tan>("tan"),
      real_function<asin>("asin"),
      real_function<acos>("acos"),
      real_function<atan>("atan"),
      real_function<sinh>("sinh"),
      real_function<cosh>("cosh"),
      real_function<asinh>("asinh"),
      real_function<acosh>("acosh"),
      real_function<atanh>("atanh"),
      {"square", {"X"}, {"Out"}, {}, square},
      {"sign", {"X"}, {"Out"}, {}, sign},
      {"floor", {"X"}, {"Out"}, {}, to_whole},
      {"ceil", {"X"}, {"Out"}, {}, to_whole},
      {"trunc", {"X"}, {"Out"}, {}, to_whole},
      {"round",
       {"X"},
       {"Out"},
       {{"decimals", 0}, {"half_to_even", false}},
       round,
       {"{half_to_even==true}", "{-decimals, -half_to_even}"}},
  };
  for (const std::string_view name : {"cos", "erf", "exp", "expm1", "log", "log1p", "sigmoid", "sin", "sqrt", "tanh"}) {
    rows.push_back({name, {"X"}, {"Out"}, {}, primitive});
  }
  return rows;
}

}  // namespace pirogue::paddle
