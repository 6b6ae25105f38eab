#include <algorithm>

#include "dialects/paddle/export/raising.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/window.h"

namespace pirogue::paddle {
namespace {

const char* data_format(Raising& r, size_t spatial_rank, bool channels_last) {
  constexpr const char* kFormats[][2] = {{"NCHW", "NHWC"}, {"NCDHW", "NDHWC"}};
  if (spatial_rank < 1 || spatial_rank > 3) r.refuse();
  return kFormats[spatial_rank == 3][channels_last];
}

/// The data format for an op whose `axes` must be the spatial axes.
const char* format_of_axes(Raising& r) {
  const Ints axes = tensor::distinct_axes(r.operand().type(), r.attr(kAxesAttr));
  const int64_t count = std::ssize(axes);
  if (r.operand().rank() != count + 2 || (axes != tensor::iota(1, count + 1) && axes != tensor::iota(2, count + 2))) {
    r.refuse();
  }
  return data_format(r, count, axes[0] == 1);
}

size_t spatial_rank(Raising& r) { return r.attr(kStridesAttr).size(); }

Attributes window_attributes(Raising& r, Attributes own) {
  const Ints& pads = r.attr(kPadsAttr);
  if (spatial_rank(r) == 1) r.refuse();
  own.insert(own.end(),
             {{"strides", r.attr(kStridesAttr)},
              {"paddings", pads.empty() ? Ints(spatial_rank(r), 0) : pads},
              {"padding_algorithm", r.attr(kSamePaddingAttr) ? "SAME" : "EXPLICIT"},
              {"data_format", data_format(r, spatial_rank(r), r.attr(kLayoutAttr) == tensor::kChannelsLast)}});
  return own;
}

/// Paddle has no convolution over one axis, so this adds an axis of size 1 in front of it.
Term convolution_in_two_axes(Raising& r) {
  const auto with_front = [](Ints front, const Ints& own) {
    front.insert(front.end(), own.begin(), own.end());
    return own.empty() ? own : front;
  };
  const int64_t axis = r.attr(kLayoutAttr) == tensor::kChannelsLast ? 1 : 2;
  const Attributes attributes = {{kGroupsAttr, r.attr(kGroupsAttr)},
                                 {kDilationsAttr, with_front({1}, r.attr(kDilationsAttr))},
                                 {kStridesAttr, with_front({1}, r.attr(kStridesAttr))},
                                 {kPadsAttr, with_front({0, 0}, r.attr(kPadsAttr))},
                                 {kSamePaddingAttr, r.attr(kSamePaddingAttr)},
                                 {kLayoutAttr, r.attr(kLayoutAttr)}};
  return r.operand()
      .unsqueeze({axis})
      .apply(tensor::kConvOp, {r.operand(1).unsqueeze({2})}, attributes)
      .squeeze({axis});
}

Terms convolution(Raising& r) {
  if (spatial_rank(r) == 1 && r.op().is(tensor::kConvOp)) return {convolution_in_two_axes(r)};
  Raising::Slots operands = {{"Input", r.op().operand(0)}, {"Filter", r.op().operand(1)}};
  Attributes attributes = window_attributes(r, {{"groups", r.attr(kGroupsAttr)}});
  const Ints& dilations = r.attr(kDilationsAttr);
  if (r.attr(kSamePaddingAttr) && std::ranges::count(dilations, 1) < std::ssize(dilations)) r.refuse();
  if (!dilations.empty()) attributes.push_back({"dilations", dilations});
  const bool is_transposed = r.op().is(tensor::kConvTransposeOp);
  if (is_transposed) attributes.push_back({"output_padding", r.attr(kOutputPaddingAttr)});
  if (r.op().operands().size() > 2) r.give(r.operand(2), "output_size", "output_size", operands, attributes);
  return {r.paddle(fmt::format("conv{}d{}", spatial_rank(r), is_transposed ? "_transpose" : ""), operands, attributes)};
}

Terms convolution_input_gradient(Raising& r) {
  Attributes attributes = r.op().attrs();
  std::erase_if(attributes, [](const NamedAttribute& attr) {
    return kTransposedAttr == attr.name || kOutputPaddingAttr == attr.name;
  });
  if (r.attr(kTransposedAttr)) return {r.operand().apply(tensor::kConvOp, {r.operand(1)}, attributes)};
  return {r.operand().apply(tensor::kConvTransposeOp, {r.operand(1), r.operand(2)}, attributes)};
}

/// A convolution of `x` by `dy`, with the batch in place of the channels, and the strides swapped with the dilations.
Terms convolution_filter_gradient(Raising& r) {
  if (r.attr(kSamePaddingAttr)) r.refuse();
  const int64_t channels = r.attr(kLayoutAttr) == tensor::kChannelsLast ? -1 : 1, groups = r.attr(kGroupsAttr);
  const bool is_transposed = r.attr(kTransposedAttr);
  const Term dy = r.operand(is_transposed ? 1 : 0).move_axis(channels, 1);
  const Term x = r.operand(is_transposed ? 0 : 1).move_axis(channels, 1);
  // [N, groups * C, ...] becomes [C, groups * N, ...].
  const Term grouped = x.reshape({x.size(0), groups, x.size(1) / groups, x.shape(2, x.rank())});
  const Ints& dilations = r.attr(kDilationsAttr);
  const Attributes attributes = {{kGroupsAttr, groups},
                                 {kStridesAttr, dilations.empty() ? Ints(spatial_rank(r), 1) : dilations},
                                 {kDilationsAttr, r.attr(kStridesAttr)},
                                 {kPadsAttr, r.attr(kPadsAttr)}};
  Term filter =
      grouped.move_axis(0, 2).move_axis(0, 1).flatten(1, 2).apply(tensor::kConvOp, {dy.move_axis(0, 1)}, attributes);
  // Rows of `x` that the last stride left over give taps that the filter does not have.
  for (int64_t axis = 2; axis < x.rank(); ++axis) filter = filter.slice(axis, 0, r.operand(2).at(axis - 2));
  return {filter.move_axis(0, 1)};
}

const char* pooling_type(const Raising& r) { return r.attr(kKindAttr) == Reduction::Max ? "max" : "avg"; }

Attributes pool_attributes(Raising& r) {
  return window_attributes(r, {{"pooling_type", pooling_type(r)},
                               {"ksize", r.attr(kKernelAttr)},
                               {"ceil_mode", r.attr(kRoundUpAttr)},
                               {"exclusive", !r.attr(kCountPadsAttr)}});
}

Terms pool(Raising& r) {
  if (!is_float(r.operand().dtype())) {
    return {r.operand().like(r.operand().as_real().apply(tensor::kPoolOp, {}, r.op().attrs()))};
  }
  return {r.paddle(spatial_rank(r) == 2 ? "pool2d" : "pool3d", r.operand(), pool_attributes(r))};
}

Terms pool_gradient(Raising& r) {
  if (r.era() != Era::Paddle3) r.refuse();
  const Attributes attributes = pool_attributes(r);
  const std::string type = fmt::format("pool{}d", spatial_rank(r));
  const Term x = r.operand(1), y = r.paddle(type, x, attributes);
  return {r.paddle(type + "_gradient", {{"X", x}, {"Out", y}, {"OutGrad", r.operand()}}, attributes)};
}

Terms adaptive_pool(Raising& r) {
  const Attributes attributes = {{"pooling_type", pooling_type(r)},
                                 {"ksize", r.attr(kBinsAttr)},
                                 {"adaptive", true},
                                 {"data_format", format_of_axes(r)}};
  if (r.operand().rank() == 3) r.refuse();
  return {r.paddle(r.operand().rank() == 4 ? "pool2d" : "pool3d", r.operand(), attributes)};
}

Term resized(Raising& r, const std::string& method, Attributes attributes) {
  Raising::Slots operands = {{"X", r.op().operand(0)}};
  // Paddle reads any other string, even NCDHW, as channels-last.
  const char* layout = std::string_view(format_of_axes(r)).starts_with("NC") ? "NCHW" : "NHWC";
  attributes.insert(attributes.end(), {{"interp_method", method}, {"data_layout", layout}});
  const bool has_scales = r.op().operands().size() > 2;
  if (has_scales) operands.emplace_back("Scale", r.op().operand(2));
  if (const auto sizes = tensor::known_elements(r.operand(1)); sizes && !has_scales) {
    constexpr std::array<std::string_view, 3> kNames = {"out_w", "out_h", "out_d"};
    for (size_t i = 0; i < sizes->size(); ++i) attributes.push_back({kNames[i], sizes->rbegin()[static_cast<int>(i)]});
  } else {
    operands.emplace_back("OutSize", r.operand(1).cast(DType::I32));
  }
  return r.paddle(method + "_interp_v2", operands, attributes);
}

Terms resize(Raising& r) { return {resized(r, "nearest", {{"align_corners", r.attr(kAlignCornersAttr)}})}; }

Terms interpolate(Raising& r) {
  const Alignment align = r.attr(kAlignAttr);
  const size_t count = r.attr(kAxesAttr).size();
  const bool is_cubic = r.attr(kInterpolationAttr) == Interpolation::Cubic;
  if (is_cubic && (count != 2 || align == Alignment::Starts)) r.refuse();
  // The source coordinate for an output size of 1 depends on the op and on the Paddle version.
  if (align == Alignment::Centres && r.attr(kSingleHasNoStepAttr) == (count == 1 && r.era() == Era::Paddle3)) {
    if (const auto sizes = tensor::known_elements(r.operand(1)); sizes && std::ranges::count(*sizes, 1) > 0) r.refuse();
  }
  const char* method = is_cubic ? "bicubic" : count == 1 ? "linear" : count == 2 ? "bilinear" : "trilinear";
  return {
      resized(r, method,
              {{"align_corners", align == Alignment::Corners}, {"align_mode", align == Alignment::Centres ? 0 : 1}})};
}

Terms matmul(Raising& r) {
  return {r.paddle("matmul_v2", {{"X", r.op().operand(0)}, {"Y", r.op().operand(1)}},
                   {{"trans_x", r.attr(kTransposeLeftAttr)}, {"trans_y", r.attr(kTransposeRightAttr)}})};
}

Terms reduce(Raising& r) {
  const Term x = r.operand();
  const Reduction kind = r.attr(kKindAttr);
  std::string name(name_of(kind));
  if (x.dtype() == DType::Bool) name = kind == Reduction::Min || kind == Reduction::Prod ? "all" : "any";
  return {x.like(r.paddle("reduce_" + name, x, {{"dim", r.attr(kAxesAttr)}, {"keep_dim", true}}))};
}

Terms arg_reduce(Raising& r) {
  return {r.paddle(r.attr(kKindAttr) == Reduction::Max ? "arg_max" : "arg_min", r.operand(),
                   {{"axis", r.attr(kAxisAttr)}, {"keepdims", true}})};
}

Terms scan(Raising& r) {
  const Term x = r.operand();
  const int64_t axis = r.attr(kAxisAttr);
  if (r.attr(kKindAttr) == Reduction::Sum) {
    return {x.like(r.paddle(
        "cumsum", x, {{"axis", axis}, {"exclusive", r.attr(kExclusiveAttr)}, {"reverse", r.attr(kReverseAttr)}}))};
  }
  if (r.attr(kKindAttr) != Reduction::Prod) r.refuse();
  const auto turned = [&](const Term& y) {
    return r.attr(kReverseAttr) ? r.paddle("flip", y, {{"axis", Ints{axis}}}) : y;
  };
  Term factors = turned(x);
  if (r.attr(kExclusiveAttr)) {
    factors = tensor::concat({x.filled({x.slice(axis, 0, 1).shape()}, 1), factors}, axis).slice(axis, 0, x.size(axis));
  }
  return {turned(r.paddle("cumprod", factors, {{"dim", axis}}))};
}

Terms layer_norm(Raising& r) {
  const Raising::Slots operands = {{"X", r.op().operand(0)}, {"Scale", r.op().operand(1)}, {"Bias", r.op().operand(2)}};
  return {
      r.paddle("layer_norm", operands,
               {{"epsilon", round_to(DType::F32, r.attr(kEpsilonAttr))}, {"begin_norm_axis", r.operand().rank() - 1}})};
}

Terms batch_norm(Raising& r) {
  const Term x = r.operand();
  if (is_half(x.dtype()) || x.rank() > 5) return tensor::terms_of(r, r.op().def().expand(r, r.op()));
  const auto parameter = [&](size_t i) { return x.like(r.operand(i)); };
  const Raising::Slots operands = {{"X", r.op().operand(0)},
                                   {"Scale", parameter(1)},
                                   {"Bias", parameter(2)},
                                   {"Mean", parameter(3)},
                                   {"Variance", parameter(4)}};
  return {
      r.paddle("batch_norm", operands, {{"epsilon", round_to(DType::F32, r.attr(kEpsilonAttr))}, {"is_test", true}})};
}

}  // namespace

RaisingRules layer_rules() {
  return {{tensor::kConvOp, convolution},
          {tensor::kConvTransposeOp, convolution},
          {tensor::kConvInputGradientOp, convolution_input_gradient},
          {tensor::kConvFilterGradientOp, convolution_filter_gradient},
          {tensor::kPoolOp, pool},
          {tensor::kPoolGradientOp, pool_gradient},
          {tensor::kAdaptivePoolOp, adaptive_pool},
          {tensor::kResizeOp, resize},
          {tensor::kInterpolateOp, interpolate},
          {tensor::kMatmulOp, matmul},
          {tensor::kReduceOp, reduce},
          {tensor::kArgReduceOp, arg_reduce},
          {tensor::kScanOp, scan},
          {tensor::kBatchNormOp, batch_norm},
          {tensor::kLayerNormOp, layer_norm},
          {tensor::kSoftmaxOp, [](Raising& r) { return Terms{r.paddle("softmax", r.operand(), r.op().attrs())}; }},
          {tensor::kInverseOp, [](Raising& r) { return Terms{r.paddle("inverse", {{"Input", r.op().operand(0)}})}; }}};
}

}  // namespace pirogue::paddle
