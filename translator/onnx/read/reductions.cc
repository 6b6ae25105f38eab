// Reductions and scans.

#include "dialects/tensor/elementary.h"
#include "dialects/tensor/flow.h"
#include "dialects/tensor/ops.h"
#include "translator/onnx/read/cases.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

/// Reduces over the op's axes, and keeps them with size 1.
using Reducer = std::function<Term(Reduction kind, const Term& x)>;

Term reduce_where(Reduction kind, Term x, const Term& is_reduced) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    x = tensor::cond(is_reduced.at(axis), [&] { return Terms{x.reduce(kind, {axis})}; }, [&] { return Terms{x}; })[0];
  }
  return x;
}

template <Term (*formula)(const Reducer&, const Term&)>
Terms reduction(Call& c) {
  const Term x = c[0], axes = c.integers("axes", 1).value_or(c.list({}));
  const bool keeps = c.flag("keepdims", true), none_means_all = !c.flag("noop_with_empty_axes");
  if (const auto known = known_integers(axes)) {
    const bool is_idle = known->empty() && !none_means_all;
    const Term y =
        formula([&](Reduction kind, const Term& each) { return is_idle ? each : each.reduce(kind, *known); }, x);
    return {keeps || is_idle ? y : known->empty() ? as_scalar(y) : y.squeeze(*known)};
  }
  const Term is_reduced = axis_mask(axes, x.rank()) | ((axes.size(0) == 0) & none_means_all);
  const auto reduce = [&](Reduction kind, const Term& each) {
    if (kind != Reduction::Mean) return reduce_where(kind, each, is_reduced);
    const Term wide = each.widened(), count = select(is_reduced, x.shape(), 1).total(Reduction::Prod);
    return each.like(trunc_div(reduce_where(Reduction::Sum, wide, is_reduced), wide.like(count)));
  };
  const Term y = formula(reduce, x);
  if (keeps) return {y};
  if (axes.type().static_shape()) return {without_axes(y, axes)};
  return {y.reshape({y.shape().gather(is_reduced.apply(tensor::kNotOp).true_places())})};
}

/// Integers are converted to f64, since f32 may not hold them.
Term real(const Term& x) { return is_float(x.dtype()) ? x.widened() : x.cast(DType::F64); }

Term sum(const Reducer& reduce, const Term& x) { return reduce(Reduction::Sum, x); }
Term mean(const Reducer& reduce, const Term& x) { return reduce(Reduction::Mean, x); }
Term prod(const Reducer& reduce, const Term& x) { return reduce(Reduction::Prod, x); }
Term minimum(const Reducer& reduce, const Term& x) { return reduce(Reduction::Min, x); }
Term maximum(const Reducer& reduce, const Term& x) { return reduce(Reduction::Max, x); }
Term l1_norm(const Reducer& reduce, const Term& x) { return reduce(Reduction::Sum, abs(x)); }
Term sum_of_squares(const Reducer& reduce, const Term& x) {
  return x.like(reduce(Reduction::Sum, x.widened() * x.widened()));
}
Term l2_norm(const Reducer& reduce, const Term& x) { return x.like(sqrt(sum_of_squares(reduce, real(x)))); }
Term log_sum(const Reducer& reduce, const Term& x) { return x.like(log(reduce(Reduction::Sum, real(x)))); }

/// The shift that keeps `exp` from overflowing.
Term finite_or_zero(const Term& peak) { return select(abs(peak) < kInfinity, peak, 0); }

Term log_sum_exp(const Reducer& reduce, const Term& x) {
  const Term shift = finite_or_zero(reduce(Reduction::Max, real(x)));
  return x.like(log(reduce(Reduction::Sum, exp(real(x) - shift))) + shift);
}

Terms arg_extreme(Call& c) {
  const int64_t axis = c.integer("axis", 0);
  const bool is_last = c.flag("select_last_index");
  const Term last = c[0].size(axis) - 1, x = is_last ? c[0].take(last - c[0].places(axis), axis) : c[0];
  const Term found = x.apply(tensor::kArgReduceOp, {},
                             {{kKindAttr, c.type() == "ArgMax" ? Reduction::Max : Reduction::Min}, {kAxisAttr, axis}});
  const Term indices = is_last ? last - found : found;
  return {c.flag("keepdims", true) ? indices : indices.squeeze({axis})};
}

Terms running(Call& c) {
  return {by_axis(c[0], c[1], [&](int64_t axis) {
    return c[0].apply(tensor::kScanOp, {},
                      {{kKindAttr, c.type() == "CumSum" ? Reduction::Sum : Reduction::Prod},
                       {kAxisAttr, axis},
                       {kExclusiveAttr, c.flag("exclusive")},
                       {kReverseAttr, c.flag("reverse")}});
  })};
}

// No single shift suits every prefix, so this is a Hillis-Steele scan of log-add-exp.
Terms running_log_sum_exp(Call& c) {
  const int64_t axis = c.integer("axis", 0);
  const Term x = c[0].widened().move_axis(axis, -1), indices = x.places(-1);
  const auto step = [&](const Terms& state) {
    const Term own = state[0], distance = state[1];
    const Term earlier = select(indices >= distance, own.take(max(indices - distance, 0), -1), -kInfinity);
    const Term peak = max(own, earlier), both = log_add_exp(own, earlier);
    return Terms{select(abs(peak) == kInfinity, peak, both), distance * 2};
  };
  const Term y =
      tensor::while_loop([&](const Terms& state) { return state[1] < x.size(-1); }, step, {x, x.integer(1)})[0];
  return {c[0].like(y.move_axis(-1, axis))};
}

}  // namespace

Rows reduction_rows() {
  constexpr std::string_view kAxes = "axes keepdims noop_with_empty_axes", kAxis = "axis keepdims select_last_index";
  return {{"ReduceSum", reduction<sum>, 2, kAxes},
          {"ReduceMean", reduction<mean>, 2, kAxes},
          {"ReduceProd", reduction<prod>, 2, kAxes},
          {"ReduceMin", reduction<minimum>, 2, kAxes},
          {"ReduceMax", reduction<maximum>, 2, kAxes},
          {"ReduceL1", reduction<l1_norm>, 2, kAxes},
          {"ReduceL2", reduction<l2_norm>, 2, kAxes},
          {"ReduceSumSquare", reduction<sum_of_squares>, 2, kAxes},
          {"ReduceLogSum", reduction<log_sum>, 2, kAxes},
          {"ReduceLogSumExp", reduction<log_sum_exp>, 2, kAxes},
          {"ArgMax", arg_extreme, 1, kAxis},
          {"ArgMin", arg_extreme, 1, kAxis},
          {"CumSum", running, 2, "exclusive reverse"},
          {"CumProd", running, 2, "exclusive reverse"},
          {"LogCumSumExp", running_log_sum_exp, 1, "axis"}};
}

}  // namespace pirogue::onnx::reading
