// Activations and the softmax family.

#include "translator/onnx/read/activations.h"

#include "dialects/tensor/elementary.h"
#include "dialects/tensor/ops.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/softmax.h"
#include "translator/onnx/read/table.h"
#include "translator/onnx/read/translator.h"

namespace pirogue::onnx::reading {
namespace {

/// Half types are rounded once.
template <Term (*formula)(const Call&, const Term&)>
Terms activation(Call& c) {
  return {c[0].like(formula(c, c[0].as_real()))};
}

Term elu(const Call& c, const Term& x) { return select(x < 0, c.real("alpha", 1) * x.apply(tensor::kExpm1Op), x); }
Term celu(const Call& c, const Term& x) {
  return select(x < 0, c.real("alpha", 1) * (x / c.real("alpha", 1)).apply(tensor::kExpm1Op), x);
}
Term selu(const Call& c, const Term& x) {
  return c.real("gamma", 1.050701F) * select(x > 0, x, c.real("alpha", 1.6732632F) * x.apply(tensor::kExpm1Op));
}
Term softplus(const Call&, const Term& x) { return softplus(x); }
Term softsign(const Call&, const Term& x) { return x / (1 + abs(x)); }
Term mish(const Call&, const Term& x) { return x * tanh(softplus(x)); }
Term thresholded_relu(const Call& c, const Term& x) { return select(x > c.real("alpha", 1), x, 0); }

Term shrink(const Call& c, const Term& x) {
  const double bias = c.real("bias", 0), reach = c.real("lambd", 0.5);
  return select(x < -reach, x + bias, select(x > reach, x - bias, 0));
}

Term swish_with(double alpha, const Term& x) { return alpha == 1 ? x.apply(tensor::kSiluOp) : x * sigmoid(x * alpha); }
Term swish(const Call& c, const Term& x) { return swish_with(c.real("alpha", 1), x); }
Term quick_gelu(const Call& c, const Term& x) { return swish_with(c.real("alpha", 1.702F), x); }
Term gelu(const Call& c, const Term& x) {
  return x.apply(tensor::kGeluOp, {}, {{kApproximateAttr, c.choice("approximate", {"none", "tanh"}) == "tanh"}});
}
Term bias_gelu(const Call& c, const Term& x) { return gelu(c, x + x.like(c[1].with_rank(1))); }
Term fast_gelu(const Call& c, const Term& x) {
  return (c.has(1) ? x + x.like(c[1].with_rank(1)) : x).apply(tensor::kGeluOp, {}, {{kApproximateAttr, true}});
}
template <Term (*gate)(const Call&, const Term&)>
Term gated(const Call& c, const Term& x) {
  return gate(c, x) * x.like(c[1]);
}

Terms leaky_relu(Call& c) { return {c[0].apply(tensor::kPreluOp, {c.real("alpha", 0.01F)})}; }
Terms prelu(Call& c) {
  return {is_float(c[0].dtype()) ? c[0].apply(tensor::kPreluOp, {c[1]}) : select(c[0] < 0, c[0] * c[1], c[0])};
}
Terms hard_sigmoid(Call& c) {
  return {c[0].apply(tensor::kHardSigmoidOp, {},
                     {{kSlopeAttr, c.real("alpha", 0.2F)}, {kOffsetAttr, c.real("beta", 0.5)}})};
}
Terms hard_swish(Call& c) {
  return {c[0].apply(tensor::kHardSwishOp, {}, {{kSlopeAttr, 1.0 / 6}, {kOffsetAttr, 0.5}})};
}

Term hardmax(const Term& x, int64_t axis) {
  const Term places = x.places(axis).unsqueeze(tensor::iota(1, x.rank() - x.type().axis(axis)));
  return x.like(places == x.apply(tensor::kArgReduceOp, {}, {{kKindAttr, Reduction::Max}, {kAxisAttr, axis}}));
}

// Before opset 13, all the axes from `axis` on count as one.
template <Term (*along)(const Term&, int64_t)>
Terms over_axis(Call& c) {
  const Term x = c[0];
  const int64_t axis = c.integer("axis", c.opset() < 13 ? 1 : -1);
  if (c.opset() >= 13 || axis == -1 || (x.type().has_rank() && axis == x.rank() - 1)) return {along(x, axis)};
  return {along(x.flatten(axis), -1).reshape({x.shape()})};
}

}  // namespace

Term activated(const Call& c, const Term& x, std::string_view type, const Parameters& parameters) {
  Node node{.op = {"", std::string(type), ""}};
  for (const auto& [name, value] : parameters) node.attrs.push_back({.name = name, .kind = kReal, .reals = {value}});
  return x.with(c.translator().apply_row(node, {x})[0]);
}

Rows activation_rows() {
  return {{"Elu", activation<elu>, 1, "alpha"},
          {"Celu", activation<celu>, 1, "alpha"},
          {"Selu", activation<selu>, 1, "alpha gamma"},
          {"Softplus", activation<softplus>},
          {"Softsign", activation<softsign>},
          {"Mish", activation<mish>},
          {"ThresholdedRelu", activation<thresholded_relu>, 1, "alpha"},
          {"Shrink", activation<shrink>, 1, "bias lambd"},
          {"Swish", activation<swish>, 1, "alpha"},
          {"Gelu", activation<gelu>, 1, "approximate"},
          {"Gelu", activation<gelu>, 1, "", kMicrosoft},
          {"BiasGelu", activation<bias_gelu>, 2, "", kMicrosoft},
          {"FastGelu", activation<fast_gelu>, 2, "", kMicrosoft},
          {"QuickGelu", activation<quick_gelu>, 1, "alpha", kMicrosoft},
          {"SwiGLU", activation<gated<swish>>, 2, "alpha"},
          {"GeGLU", activation<gated<gelu>>, 2, "approximate"},
          {"LeakyRelu", leaky_relu, 1, "alpha"},
          {"PRelu", prelu, 2},
          {"HardSigmoid", hard_sigmoid, 1, "alpha beta"},
          {"HardSwish", hard_swish},
          {"Softmax", over_axis<softmax>, 1, "axis"},
          {"LogSoftmax", over_axis<log_softmax>, 1, "axis"},
          {"Hardmax", over_axis<hardmax>, 1, "axis"}};
}

}  // namespace pirogue::onnx::reading
