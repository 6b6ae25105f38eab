#include <algorithm>
#include <cfloat>

#include "dialects/paddle/ops/functions.h"
#include "dialects/tensor/elementary.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

Values direct(Lowering& l) { return {l(l.row().target, {l.input("X")})}; }

Values hard_sigmoid(Lowering& l) {
  return {l(tensor::kHardSigmoidOp, {l.input("X")}, {{kSlopeAttr, l.real("slope")}, {kOffsetAttr, l.real("offset")}})};
}

// Paddle 2.6 ignores these attributes and 1.x is said to honour them, so any other value is ambiguous.
void require_default(const Lowering& l, std::string_view name, double value) {
  if (l.real(name) != value) l.refuse(name);
}

Values hard_swish(Lowering& l) {
  require_default(l, "threshold", 6);
  require_default(l, "scale", 6);
  require_default(l, "offset", 3);
  return {l(tensor::kHardSwishOp, {l.input("X")}, {{kSlopeAttr, 1.0 / 6}, {kOffsetAttr, 0.5}})};
}

Values relu6(Lowering& l) {
  require_default(l, "threshold", 6);
  Value* x = l.input("X");
  return {l(tensor::kClampOp, {x, l.number(x, 0), l.number(x, 6)})};
}

Values swish(Lowering& l) {
  require_default(l, "beta", 1);
  return {l(tensor::kSiluOp, {l.input("X")})};
}

Values gelu(Lowering& l) { return {l(tensor::kGeluOp, {l.input("X")}, {{kApproximateAttr, l.flag("approximate")}})}; }

Values leaky_relu(Lowering& l) {
  Value* x = l.input("X");
  return {l(tensor::kPreluOp, {x, l.number(x, l.real("alpha"))})};
}

Values prelu(Lowering& l) {
  Value *x = l.input("X"), *alpha = l.input("Alpha");
  if (l.text("mode") == "all") {
    alpha = l.reshape(alpha, {});
  } else if (l.text("mode") == "channel") {
    alpha = l(tensor::kFlattenOp, {alpha});
    if (!is_channels_last(l, "data_format")) alpha = tensor::along_axis(l, alpha, 1, x->type().rank());
  } else if (l.text("mode") == "element") {
    alpha = l(tensor::kReshapeOp, {alpha, tensor::sizes_of(l, x, tensor::iota(1, x->type().rank()))});
  } else {
    l.refuse("mode");
  }
  return {l(tensor::kPreluOp, {x, alpha})};
}

Values clip(Lowering& l) {
  Value* x = l.input("X");
  const auto bound = [&](std::string_view attr, std::string_view slot) {
    if (l.optional_input(slot) || x->dtype() != DType::I32) return l.scalar(x->dtype(), attr, slot);
    return l.number(x, std::clamp(l.real(attr), -0x1p31, 0x1p31 - 1));
  };
  return {l(tensor::kClampOp, {x, bound("min", "Min"), bound("max", "Max")})};
}

Values hard_tanh(Lowering& l) {
  const Term x = term(l, "X");
  return {x.apply(tensor::kClampOp, {l.real("t_min"), l.real("t_max")})};
}

Term elu(Lowering& l, Term x) { return select(x < 0, l.real("alpha") * x.apply(tensor::kExpm1Op), x); }
Term celu(Lowering& l, Term x) {
  return select(x < 0, l.real("alpha") * (x / l.real("alpha")).apply(tensor::kExpm1Op), x);
}
Term selu(Lowering& l, Term x) { return l.real("scale") * elu(l, x); }

Term hard_shrink(Lowering& l, Term x) {
  const double threshold = l.real("threshold");
  return select(l.flag("keeps_threshold") ? abs(x) < threshold : abs(x) <= threshold, 0.0, x);
}
Term soft_shrink(Lowering& l, Term x) { return x - x.apply(tensor::kClampOp, {-l.real("lambda"), l.real("lambda")}); }
Term tanh_shrink(Lowering&, Term x) { return x - tanh(x); }
Term thresholded_relu(Lowering& l, Term x) { return select(x <= l.real("threshold"), l.real("value"), x); }

Term softplus(Lowering& l, Term x) {
  const Term scaled = x * l.real("beta");
  return select(scaled > l.real("threshold"), x, softplus(scaled) / l.real("beta"));
}

Term soft_relu(Lowering& l, Term x) { return softplus(min(max(x, -l.real("threshold")), l.real("threshold"))); }
Term mish(Lowering& l, Term x) { return x * select(x > l.real("threshold"), x, softplus(x)).apply(tensor::kTanhOp); }
Term log_sigmoid(Lowering&, Term x) { return -softplus(-x); }
Term softsign(Lowering&, Term x) { return x / (1 + abs(x)); }
Term scaled_tanh(Lowering& l, Term x) { return l.real("scale_b") * (l.real("scale_a") * x).apply(tensor::kTanhOp); }

// Without Y, X holds both halves on its last axis.
Values swiglu(Lowering& l) {
  const Term x = term(l, "X");
  const Terms halves = l.optional_input("Y") ? Terms{x, term(l, "Y")} : x.split(x.rank() - 1, 2);
  return {x.like(halves[0].widened().apply(tensor::kSiluOp) * halves[1].widened())};
}

Values rrelu(Lowering& l) {
  if (!l.flag("is_test")) l.refuse("is_test");
  return {term(l, "X").apply(tensor::kPreluOp, {(l.real("lower") + l.real("upper")) / 2})};
}

}  // namespace

Rows activation_rows() {
  Rows rows = {
      {"hard_sigmoid", {"X"}, {"Out"}, {{"slope", double{0.2F}}, {"offset", 0.5}}, hard_sigmoid, {"hardsigmoid"}},
      {"hard_swish",
       {"X"},
       {"Out"},
       {{"threshold", 6.0}, {"scale", 6.0}, {"offset", 3.0}},
       hard_swish,
       {"hardswish {-threshold, -scale, -offset}"}},
      {"relu6", {"X"}, {"Out"}, {{"threshold", 6.0}}, relu6, {"{-threshold}"}},
      {"swish", {"X"}, {"Out"}, {{"beta", 1.0}}, swish, {"{-beta}"}},
      {"gelu", {"X"}, {"Out"}, {{"approximate", false}}, gelu},
      {"leaky_relu", {"X"}, {"Out"}, {{"alpha", double{0.02F}}}, leaky_relu, {"{negative_slope=alpha:f64}"}},
      {"prelu", {"X", "Alpha"}, {"Out"}, {{"mode", "all"}, {"data_format", "NCHW"}}, prelu},
      {"clip",
       {"X", "Min", "Max"},
       {"Out"},
       {{"min", double{-FLT_MAX}}, {"max", double{FLT_MAX}}},
       clip,
       {"(X, @min/Min, @max/Max)"}},
      {"brelu", {"X"}, {"Out"}, {{"t_min", 0.0}, {"t_max", 24.0}}, hard_tanh, {"hardtanh"}},
      real_function<elu>("elu", {{"alpha", 1.0}}),
      real_function<celu>("celu", {{"alpha", 1.0}}),
      real_function<selu>("selu", {{"scale", 1.0507009873554805}, {"alpha", 1.6732632423543772}}),
      real_function<hard_shrink>("hard_shrink", {{"threshold", 0.5}, {"keeps_threshold", false}},
                                 {"hardshrink {keeps_threshold==true}", "{-keeps_threshold}"}),
      real_function<soft_shrink>("softshrink", {{"lambda", 0.5}}, {"{threshold=lambda}"}),
      real_function<tanh_shrink>("tanh_shrink"),
      real_function<thresholded_relu>("thresholded_relu", {{"threshold", 1.0}, {"value", 0.0}}, {"", "{-value}"}),
      real_function<softplus>("softplus", {{"beta", 1.0}, {"threshold", 20.0}}, {"{beta:f64, threshold:f64}"}),
      real_function<soft_relu>("soft_relu", {{"threshold", 40.0}}),
      real_function<mish>("mish", {{"threshold", 20.0}}, {"{lambda=threshold}"}),
      real_function<log_sigmoid>("logsigmoid"),
      real_function<softsign>("softsign"),
      real_function<scaled_tanh>("stanh", {{"scale_a", double{0.67F}}, {"scale_b", double{1.7159F}}}),
      {"swiglu", {"X", "Y"}, {"Out"}, {}, swiglu, {"(X, Y?)", "-"}},
      {"rrelu",
       {"X"},
       {"Out"},
       {{"lower", 1.0 / 8}, {"upper", 1.0 / 3}, {"is_test", false}},
       rrelu,
       {"-> Out, _", "-> Noise"}},
  };
  for (const OpName op : {tensor::kAbsOp, tensor::kReluOp, tensor::kSiluOp}) {
    rows.push_back({op.short_name(), {"X"}, {"Out"}, {}, direct, {}, op});
  }
  for (Row& row : function_rows()) rows.push_back(std::move(row));
  return rows;
}

}  // namespace pirogue::paddle
