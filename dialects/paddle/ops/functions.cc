#include "dialects/paddle/ops/functions.h"

#include <cmath>
#include <numbers>

#include "dialects/tensor/elementary.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/special_functions.h"

namespace pirogue::paddle {
namespace {

Values primitive(Lowering& l) {
  const Term x = term(l, "X");
  return {(is_float(x.dtype()) ? x : x.cast(DType::F32)).apply(l.row().type)};
}

Term reciprocal(Lowering&, Term x) { return 1 / x; }
Term rsqrt(Lowering&, Term x) { return 1 / sqrt(x); }
Term log2(Lowering&, Term x) {
  // Powers of two must give exact integers, since programs floor the result.
  const Term result = log(x) * std::numbers::log2e, whole = result.apply(tensor::kRoundOp);
  return select(pow(2, whole) == x, whole, result);
}
Term log10(Lowering&, Term x) { return (log(x.cast(DType::F64)) * std::numbers::log10e).cast(x.dtype()); }

Term logit(Lowering& l, Term x) {
  const double margin = l.real("eps");
  const Term p = margin == 0 ? x : max(min(x, 1 - margin), margin);
  return log(p / (1 - p));
}

template <Term (*formula)(const Term&)>
Term plain(Lowering&, Term x) {
  return formula(x);
}

Values square(Lowering& l) { return {term(l, "X") * term(l, "X")}; }

Values sign(Lowering& l) { return {tensor::sign(term(l, "X"))}; }

Values to_whole(Lowering& l) {
  const Term x = term(l, "X");
  if (!is_float(x.dtype())) return {x};
  return {l.row().type == "trunc" ? trunc(x) : x.apply(l.row().type)};
}

Values round(Lowering& l) {
  const Term x = term(l, "X");
  if (!is_float(x.dtype())) return {x};
  const auto rounded = [&](Term y) {
    return y.apply(tensor::kRoundOp, {}, {{kHalfToEvenAttr, l.flag("half_to_even")}});
  };
  const auto decimals = static_cast<double>(l.integer("decimals"));
  const double unit = std::pow(10, std::abs(decimals));
  return {decimals >= 0 ? rounded(x * unit) / unit : rounded(x / unit) * unit};
}

/// For a special function, which computes in f64. Its slot is the row's first.
template <Term (*formula)(Lowering&, Term)>
Values special(Lowering& l) {
  const Term x = term(l, l.row().inputs[0]);
  return {formula(l, x.cast(DType::F64)).cast(is_float(x.dtype()) ? x.dtype() : DType::F32)};
}

Term bessel(Lowering& l, Term x) {
  const Term scaled = scaled_bessel_i(x, l.row().type.starts_with("i1") ? 1 : 0);
  return l.row().type.ends_with('e') ? scaled : scaled * exp(abs(x));
}

Term polygamma(Lowering& l, Term x) {
  return l.integer("n") == 0 ? digamma(x) : tensor::polygamma(x, positive(l, "n"));
}

// Paddle's CPU gives an infinity outside [-1, 1].
Term erfinv(Lowering&, Term x) { return inverse_erf(clamp(x, -1, 1)); }

// Paddle gives 1 at the edges of the domain, and beyond.
Term gammaincc(Lowering& l, Term a) {
  const Term x = a.like(term(l, "Y"));
  return select((a <= 0) | (x <= 0), 1, upper_gamma(a, x));
}

Values rint(Lowering& l) { return {term(l, "X").apply(tensor::kRoundOp, {}, {{kHalfToEvenAttr, true}})}; }

}  // namespace

Rows function_rows() {
  Rows rows = {
      real_function<reciprocal>("reciprocal"),
      real_function<rsqrt>("rsqrt"),
      real_function<log2>("log2"),
      real_function<log10>("log10"),
      real_function<logit>("logit", {{"eps", double{1e-6F}}}, {"{eps:f64}"}),
      real_function<plain<tensor::tan>>("tan"),
      real_function<plain<tensor::asin>>("asin"),
      real_function<plain<tensor::acos>>("acos"),
      real_function<plain<tensor::atan>>("atan"),
      real_function<plain<tensor::sinh>>("sinh"),
      real_function<plain<tensor::cosh>>("cosh"),
      real_function<plain<tensor::asinh>>("asinh"),
      real_function<plain<tensor::acosh>>("acosh"),
      real_function<plain<tensor::atanh>>("atanh"),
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
      {"rint", {"X"}, {"Out"}, {}, rint, {"", "-"}},
      {"erfinv", {"X"}, {"Out"}, {}, special<erfinv>},
      {"lgamma", {"X"}, {"Out"}, {}, special<plain<tensor::log_gamma>>, {"lgamma or gammaln"}},
      {"digamma", {"X"}, {"Out"}, {}, special<plain<tensor::digamma>>},
      {"polygamma", {"x"}, {"out"}, {{"n", Kind::Int}}, special<polygamma>},
      {"gammaincc", {"X", "Y"}, {"Out"}, {}, special<gammaincc>, {"", "-"}},
  };
  for (const std::string_view name : {"i0", "i0e", "i1", "i1e"}) {
    rows.push_back({name, {"x"}, {"out"}, {}, special<bessel>});
  }
  for (const std::string_view name : {"cos", "erf", "exp", "expm1", "log", "log1p", "sigmoid", "sin", "sqrt", "tanh"}) {
    rows.push_back({name, {"X"}, {"Out"}, {}, primitive});
  }
  return rows;
}

}  // namespace pirogue::paddle
