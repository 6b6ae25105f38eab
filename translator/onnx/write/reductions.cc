// The ops that run along an axis.

#include <cmath>

#include "dialects/tensor/ops.h"
#include "translator/onnx/write/rules.h"

namespace pirogue::onnx {
namespace {

constexpr int64_t kAxesAsInputOpset = 18, kLayerNormOpset = 17;

Wire reduced(const Wire& x, std::string_view type, const Ints& axes) {
  if (axes.empty()) return x.apply(type);
  const bool is_input = type == "ReduceSum" || x.writer->opset() >= kAxesAsInputOpset;
  return is_input ? x.apply(type, {x.writer->integers(axes)}) : x.apply(type, {}, {{"axes", axes}});
}

Wire count_of(const Wire& x) { return x.writer->node("Size", {x}, {}, {DType::I64})[0]; }

Wire is_nan(const Wire& x) { return x.compare("Equal", x).apply("Not"); }

Wires reduce(const Writing& c) {
  const Reduction kind = c.attr(kKindAttr);
  Ints axes = c.attr(kAxesAttr);
  for (int64_t& axis : axes) axis = c.type().has_rank() ? c.type().axis(axis) : axis;
  const Wire x = c[0].computable();
  if (kind == Reduction::Mean && !is_float(x.dtype)) {
    const Wire sums = reduced(x.cast(DType::I64), "ReduceSum", axes);
    return {(sums / (count_of(x) / count_of(sums).apply("Max", {sums.number(1)})).apply("Max", {sums.number(1)}))
                .cast(c[0].dtype)};
  }
  if (kind == Reduction::Mean && x.dtype != DType::F64 && axes == Ints{2, 3} && c.type().has_rank() &&
      c.type().rank() == 4) {
    return {c[0].compute("GlobalAveragePool")};
  }
  static constexpr std::array kTypes = {"ReduceSum", "ReduceMean", "ReduceProd", "ReduceMin", "ReduceMax"};
  const Wire result = reduced(x, kTypes.at(static_cast<size_t>(kind)), axes);
  if (c[0].dtype == DType::Bool) return {result.number(0) < result};
  if (!is_float(x.dtype) || (kind != Reduction::Min && kind != Reduction::Max)) return {result.cast(c[0].dtype)};
  // Runtimes differ on whether NaN propagates.
  const Wire nan_or_zero = reduced(where(is_nan(x), x, x.number(0)), "ReduceSum", axes);
  return {(result + nan_or_zero).cast(c[0].dtype)};
}

Wires arg_reduce(const Writing& c) {
  const char* type = c.attr(kKindAttr) == Reduction::Max ? "ArgMax" : "ArgMin";
  return c.w.node(type, {c[0].computable()}, {{"axis", c.attr(kAxisAttr)}}, {DType::I64});
}

Wires top_k(const Writing& c) {
  const Wire x = c[0].computable();
  const Wire ranked = is_float(x.dtype) ? where(is_nan(x), x.number(INFINITY), x) : x;
  const Wire indices = c.w.node("TopK", {ranked, c.sizes(1)}, c.op.attrs(), {x.dtype, DType::I64})[1];
  return {c[0].apply("GatherElements", {indices}, {{"axis", c.attr(kAxisAttr)}}), indices};
}

/// Other scans than sums have been legalised away.
Wires scan(const Writing& c) {
  const Wire x = is_half(c[0].dtype) ? c[0].cast(DType::F32) : c[0].computable();
  const Wire axis = c.w.constant(Tensor::of_ints(DType::I64, {}, {c.attr(kAxisAttr)}));
  return {x.apply("CumSum", {axis}, {{"exclusive", c.attr(kExclusiveAttr)}, {"reverse", c.attr(kReverseAttr)}})
              .cast(c[0].dtype)};
}

Wires layer_norm(const Writing& c) {
  const Wire x = c[0].cast(c[1].dtype);
  if (c.w.opset() >= kLayerNormOpset) {
    return {x.apply("LayerNormalization", {c[1], c[2]}, c.op.attrs()).cast(c[0].dtype)};
  }
  const Wire centred = x - reduced(x, "ReduceMean", {-1}), variance = reduced(centred * centred, "ReduceMean", {-1});
  return {(centred / (variance + x.number(c.attr(kEpsilonAttr))).apply("Sqrt") * c[1] + c[2]).cast(c[0].dtype)};
}

}  // namespace

Rules reduction_rules() {
  return {{tensor::kReduceOp, reduce},
          {tensor::kArgReduceOp, arg_reduce},
          {tensor::kTopKOp, top_k},
          {tensor::kScanOp, scan},
          {tensor::kSoftmaxOp, [](const Writing& c) { return Wires{c[0].compute("Softmax", {}, c.op.attrs())}; }},
          {tensor::kLayerNormOp, layer_norm}};
}

}  // namespace pirogue::onnx
