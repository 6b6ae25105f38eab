#include <algorithm>
#include <cfloat>

#include "dialects/paddle/lowering.h"

namespace pirogue::paddle {
namespace {

Values direct(Lowering& l) { return {l("tensor." + std::string(l.row().target), {l.input("X")})}; }

Values hard_sigmoid(Lowering& l) {
  return {l("tensor.hard_sigmoid", {l.input("X")}, {{"slope", l.real("slope")}, {"offset", l.real("offset")}})};
}

// Paddle 2.6 ignores these attributes and 1.x is said to honour them, so a file that changes one has no sure meaning.
void require_default(const Lowering& l, std::string_view name, double value) {
  if (l.real(name) != value) l.refuse(name);
}

Values hard_swish(Lowering& l) {
  require_default(l, "threshold", 6);
  require_default(l, "scale", 6);
  require_default(l, "offset", 3);
  return {l("tensor.hard_swish", {l.input("X")}, {{"slope", 1.0 / 6}, {"offset", 0.5}})};
}

Values relu6(Lowering& l) {
  require_default(l, "threshold", 6);
  Value* x = l.input("X");
  return {l("tensor.clamp", {x, l.number(x, 0), l.number(x, 6)})};
}

Values swish(Lowering& l) {
  require_default(l, "beta", 1);
  return {l("tensor.silu", {l.input("X")})};
}

Values gelu(Lowering& l) { return {l("tensor.gelu", {l.input("X")}, {{"approximate", l.flag("approximate")}})}; }

Values leaky_relu(Lowering& l) {
  Value* x = l.input("X");
  return {l("tensor.prelu", {x, l.number(x, l.real("alpha"))})};
}

Values prelu(Lowering& l) {
  Value *x = l.input("X"), *alpha = l.input("Alpha");
  if (l.text("mode") == "all") {
    alpha = l.reshape(alpha, {});
  } else if (l.text("mode") == "channel") {
    alpha = l("tensor.flatten", {alpha});
    if (!is_channels_last(l, "data_format")) alpha = tensor::along_axis(l, alpha, 1, x->type().rank());
  } else if (l.text("mode") == "element") {
    alpha = l("tensor.reshape", {alpha, tensor::sizes_of(l, x, tensor::iota(1, x->type().rank()))});
  } else {
    l.refuse("mode");
  }
  return {l("tensor.prelu", {x, alpha})};
}

Values clip(Lowering& l) {
  Value* x = l.input("X");
  const auto bound = [&](std::string_view attr, std::string_view slot) {
    if (l.optional_input(slot) || x->dtype() != DType::I32) return l.scalar(x->dtype(), attr, slot);
    return l.number(x, std::clamp(l.real(attr), -0x1p31, 0x1p31 - 1));
  };
  return {l("tensor.clamp", {x, bound("min", "Min"), bound("max", "Max")})};
}

Values square(Lowering& l) { return {l("tensor.mul", {l.input("X"), l.input("X")})}; }

Values reciprocal(Lowering& l) {
  Value* x = l.row().target.empty() ? l.input("X") : direct(l)[0];
  return {l("tensor.div", {l.number(x, 1), x})};
}

}  // namespace

Rows activation_rows() {
  Rows rows = {
      {"hard_sigmoid", {"X"}, {"Out"}, {{"slope", double{0.2F}}, {"offset", 0.5}}, hard_sigmoid},
      {"hard_swish", {"X"}, {"Out"}, {{"threshold", 6.0}, {"scale", 6.0}, {"offset", 3.0}}, hard_swish},
      {"relu6", {"X"}, {"Out"}, {{"threshold", 6.0}}, relu6},
      {"swish", {"X"}, {"Out"}, {{"beta", 1.0}}, swish},
      {"gelu", {"X"}, {"Out"}, {{"approximate", false}}, gelu},
      {"leaky_relu", {"X"}, {"Out"}, {{"alpha", double{0.02F}}}, leaky_relu},
      {"prelu", {"X", "Alpha"}, {"Out"}, {{"mode", "all"}, {"data_format", "NCHW"}}, prelu},
      {"clip", {"X", "Min", "Max"}, {"Out"}, {{"min", double{-FLT_MAX}}, {"max", double{FLT_MAX}}}, clip},
      {"square", {"X"}, {"Out"}, {}, square},
      {"reciprocal", {"X"}, {"Out"}, {}, reciprocal},
      {"rsqrt", {"X"}, {"Out"}, {}, reciprocal, "sqrt"},
  };
  for (const std::string_view name :
       {"abs", "ceil", "cos", "erf", "exp", "floor", "log", "relu", "sigmoid", "silu", "sin", "sqrt", "tanh"}) {
    rows.push_back({name, {"X"}, {"Out"}, {}, direct, name});
  }
  return rows;
}

}  // namespace pirogue::paddle
