// Matmuls, windows, resizing and recurrent layers. They are already legalised, and channels-first.

#include "dialects/tensor/channels.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/quantization.h"
#include "dialects/tensor/recurrent.h"
#include "dialects/tensor/window.h"
#include "translator/onnx/write/rules.h"

namespace pirogue::onnx {
namespace {

Wire with_last_axes_swapped(const Wire& x, const Type& type) {
  if (!type.has_rank()) {
    const Wire is_vector = x.shape().shape() < x.writer->integers({2});
    return x.writer->branch(
        is_vector, [&] { return Wires{x}; },
        [&] { return Wires{x.compute("Einsum", {}, {{"equation", "...ij->...ji"}})}; })[0];
  }
  Ints perm = tensor::iota(0, type.rank());
  if (perm.size() < 2) return x;
  std::swap(perm.back(), perm[perm.size() - 2]);
  return x.apply("Transpose", {}, {{"perm", perm}});
}

Wires matmul(const Writing& c) {
  const auto side = [&](size_t index, AttrKey<bool> flag) {
    return c.attr(flag) ? with_last_axes_swapped(c[index], c.type(index)) : c[index];
  };
  const Wire left = side(0, kTransposeLeftAttr), right = side(1, kTransposeRightAttr);
  const auto plain = [&] { return Wires{left.compute("MatMul", {right})}; };
  // ONNX Runtime folds a Transpose into the next MatMul, and then miscomputes a matrix-vector product.
  const auto by_column = [&] {
    const Wire last = c.w.integers({-1});
    return Wires{left.compute("MatMul", {right.apply("Unsqueeze", {last})}).apply("Squeeze", {last})};
  };
  if (c.type(1).has_rank()) return c.type(1).rank() == 1 ? by_column() : plain();
  return c.w.branch(right.shape().shape() == c.w.integers({1}), by_column, plain);
}

/// ONNX has all the pads before, and then all those after.
Attributes sliding(const Writing& c) {
  const size_t count = c.attr(kStridesAttr).size();
  const Ints pads = tensor::per_axis(c.op, kPadsAttr, 2 * count, 0);
  Ints ordered(pads.size());
  for (size_t i = 0; i < pads.size(); ++i) ordered[i % 2 * count + i / 2] = pads[i];
  return {{"strides", c.attr(kStridesAttr)},
          c.attr(kSamePaddingAttr) ? NamedAttribute{"auto_pad", "SAME_UPPER"} : NamedAttribute{"pads", ordered}};
}

Wires convolution(const Writing& c) {
  Wires parameters = {c[1]};
  if (const Weight* bias = bias_after(c.op)) {
    parameters.push_back(c.w.constant(bias->load().reshaped({bias->size()})));
  }
  return {c[0].compute(tensor::is_transposed(c.op) ? "ConvTranspose" : "Conv", parameters, convolution_attributes(c))};
}

Wires pool(const Writing& c) {
  Attributes attributes = sliding(c);
  attributes.push_back({"kernel_shape", tensor::per_axis(c.op, kKernelAttr, c.attr(kStridesAttr).size(), 1)});
  if (tensor::is_8_bits(c[0].dtype)) return {c[0].apply("MaxPool", {}, attributes)};
  if (c.attr(kKindAttr) == Reduction::Max) return {c[0].compute("MaxPool", {}, attributes)};
  attributes.push_back({"count_include_pad", c.attr(kCountPadsAttr)});
  return {c[0].compute("AveragePool", {}, attributes)};
}

/// Resizes the spatial axes to the sizes in operand 1.
Wire resized(const Writing& c, Attributes attributes, const char* mapping) {
  attributes.push_back({"coordinate_transformation_mode", mapping});
  const Wire x = c[0].computable();
  const Wire sizes = joined({x.shape().part(0, 2), c.sizes(1)}).reshape({c.type().rank()});
  return x.apply("Resize", {{}, {}, sizes}, attributes).cast(c[0].dtype);
}

Wires interpolate(const Writing& c) {
  const Alignment align = c.attr(kAlignAttr);
  const char* centres = c.attr(kSingleHasNoStepAttr) ? "pytorch_half_pixel" : "half_pixel";
  return {resized(c, {{"mode", c.attr(kInterpolationAttr)}},
                  align == Alignment::Corners  ? "align_corners"
                  : align == Alignment::Starts ? "asymmetric"
                                               : centres)};
}

/// Max pooling has been legalised away. ONNX subtracts half a pixel from each corner.
Wires box_pool(const Writing& c) {
  const Wires halves =
      c.w.node("Split", {c[1].computable(), c.w.integers({2, 2})}, {{"axis", 1}}, std::vector(2, wide(c[1].dtype)));
  const Wire first = halves[0] + halves[0].number(0.5),
             corners = first.apply("Concat", {first + halves[1]}, {{"axis", 1}});
  const Ints& bins = c.attr(kBinsAttr);
  const Wire x = c[0].cast(corners.dtype).apply("Transpose", {}, {{"perm", Ints{0, 3, 1, 2}}});
  c.w.require_opset(16);
  const Wire pooled = x.apply("RoiAlign", {corners, c[2]},
                              {{"output_height", bins[0]},
                               {"output_width", bins[1]},
                               {"sampling_ratio", std::max<int64_t>(c.attr(kSamplesAttr), 0)}});
  return {pooled.apply("Transpose", {}, {{"perm", Ints{0, 2, 3, 1}}}).cast(c[0].dtype)};
}

Wires recurrent(const Writing& c) {
  using namespace tensor;
  const RecurrentCell cell = recurrent_cell(c.op);
  const CellKind kind = c.attr(kCellAttr);
  const int64_t width = c.type(kStateWeights).dim(1).value();
  Ints rows;
  for (const int64_t gate : kind == CellKind::Lstm  ? Ints{0, 3, 1, 2}
                            : kind == CellKind::Gru ? Ints{1, 0, 2}
                                                    : Ints{0}) {
    for (const int64_t row : iota(gate * width, (gate + 1) * width)) rows.push_back(row);
  }
  const Wire order = c.w.integers(rows), front = c.w.integers({0});
  const auto gates = [&](size_t operand) { return c[operand].apply("Gather", {order}).apply("Unsqueeze", {front}); };
  Wires inputs = {c[kSteps], gates(kInputWeights), gates(kStateWeights),
                  gates(kInputBias).apply("Concat", {gates(kStateBias)}, {{"axis", 1}}),
                  cell.has_lengths ? c.operands.back().cast(DType::I32) : Wire()};
  for (size_t i = 0; i < cell.states; ++i) inputs.push_back(c[kFirstState + i].apply("Unsqueeze", {front}));
  Attributes attributes = {{"hidden_size", width}, {"direction", c.attr(kReverseAttr) ? "reverse" : "forward"}};
  if (kind == CellKind::Gru) attributes.push_back({"linear_before_reset", 1});
  if (kind == CellKind::Relu) attributes.push_back({"activations", Strings{"Relu"}});
  Wires results = c.w.node(kind == CellKind::Lstm  ? "LSTM"
                           : kind == CellKind::Gru ? "GRU"
                                                   : "RNN",
                           inputs, attributes, std::vector(1 + cell.states, c[0].dtype));
  results[0] = results[0].apply("Squeeze", {c.w.integers({1})});
  for (size_t i = 0; i < cell.states; ++i) {
    Wire& last = results[1 + i] = results[1 + i].apply("Squeeze", {front});
    // An empty sequence keeps its initial state.
    if (cell.has_lengths) last = where(c.operands.back().reshape({-1, 1}).cast(DType::Bool), last, c[kFirstState + i]);
  }
  return results;
}

}  // namespace

Attributes convolution_attributes(const Writing& c) {
  const size_t count = c.attr(kStridesAttr).size();
  Attributes attributes = sliding(c);
  attributes.insert(attributes.end(),
                    {{"group", c.attr(kGroupsAttr)}, {"dilations", tensor::per_axis(c.op, kDilationsAttr, count, 1)}});
  if (const auto shape = c.type(1).static_shape()) {
    attributes.push_back({"kernel_shape", Ints(shape->begin() + 2, shape->end())});
  }
  if (tensor::is_transposed(c.op)) {
    attributes.push_back({"output_padding", tensor::per_axis(c.op, kOutputPaddingAttr, count, 0)});
  }
  return attributes;
}

const Weight* bias_after(const Operation& op) {
  const Operation* sum = op.is(tensor::kConvOp) || op.is(tensor::kConvTransposeOp) ? op.result()->sole_user() : nullptr;
  if (!sum || !sum->is(tensor::kAddOp) || !tensor::is_per_channel_constant(sum->operand(1), op)) return nullptr;
  const Weight* bias = sum->operand(1)->constant();
  return bias->size() == tensor::channels_of(op)->count ? bias : nullptr;
}

Rules layer_rules() {
  return {{tensor::kMatmulOp, matmul},
          {tensor::kConvOp, convolution},
          {tensor::kConvTransposeOp, convolution},
          {tensor::kPoolOp, pool},
          {tensor::kResizeOp,
           [](const Writing& c) { return Wires{resized(c, {{"nearest_mode", "floor"}}, "asymmetric")}; }},
          {tensor::kInterpolateOp, interpolate},
          {tensor::kBoxPoolOp, box_pool},
          {tensor::kRecurrentOp, recurrent}};
}

}  // namespace pirogue::onnx
