#include "dialects/paddle/ops/functions.h"

#include <cmath>
#include <numbers>

#include "dialects/tensor/elementary.h"
#include "dialects/tensor/ops.h"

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
  };
  for (const std::string_view name : {"cos", "erf", "exp", "expm1", "log", "log1p", "sigmoid", "sin", "sqrt", "tanh"}) {
    rows.push_back({name, {"X"}, {"Out"}, {}, primitive});
  }
  return rows;
}

}  // namespace pirogue::paddle
