// Convolutions and pooling.

#include <algorithm>
#include <cmath>

#include "dialects/paddle/terms.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/window.h"

namespace pirogue::paddle {
namespace {

Ints spatial_axes(const Lowering& l, std::string_view format_attr, int64_t count) {
  const int64_t first = is_channels_last(l, format_attr) ? 1 : 2;
  return tensor::iota(first, first + count);
}

bool has_same_padding(const Lowering& l) { return l.text("padding_algorithm") == "SAME"; }

Ints explicit_pads(const Lowering& l) {
  const std::string& algorithm = l.text("padding_algorithm");
  if (algorithm == "SAME" || algorithm == "VALID") return {};
  if (algorithm != "EXPLICIT") l.refuse("padding_algorithm");
  if (l.ints("paddings").size() != l.ints("strides").size()) return l.ints("paddings");
  Ints pads;
  for (const int64_t pad : l.ints("paddings")) pads.insert(pads.end(), {pad, pad});
  return pads;
}

Attributes window_attributes(const Lowering& l, Attributes own) {
  own.insert(own.end(),
             {{kStridesAttr, l.ints("strides")},
              {kPadsAttr, explicit_pads(l)},
              {kSamePaddingAttr, has_same_padding(l)},
              {kLayoutAttr, is_channels_last(l, "data_format") ? tensor::kChannelsLast : tensor::kChannelsFirst}});
  return own;
}

Values convolution(Lowering& l) {
  Values operands = {l.input("Input"), l.input("Filter")};
  Attributes attributes = window_attributes(
      l, {{kGroupsAttr, l.integer("groups")}, {kDilationsAttr, has_same_padding(l) ? Ints{} : l.ints("dilations")}});
  if (l.has_attr("output_size")) {
    attributes.push_back({kOutputPaddingAttr, l.ints("output_padding")});
    if (Value* size = l.sizes("output_size"); size->type().dim(0) != 0) operands.push_back(size);
  }
  Value* result = l(l.row().target, operands, attributes);
  if (Value* bias = l.optional_input("Bias")) {
    const int64_t rank = result->type().rank();
    result = l(tensor::kAddOp,
               {result, tensor::along_axis(l, bias, is_channels_last(l, "data_format") ? rank - 1 : 1, rank)});
  }
  return {result};
}

Reduction pooling_kind(const Lowering& l) {
  if (l.text("pooling_type") != "max" && l.text("pooling_type") != "avg") l.refuse("pooling_type");
  return l.text("pooling_type") == "max" ? Reduction::Max : Reduction::Mean;
}

Attributes pool_attributes(const Lowering& l, const Ints& kernel) {
  const bool is_padded = has_same_padding(l) || std::ranges::any_of(explicit_pads(l), std::identity());
  const bool count_pads = is_padded && !l.flag("exclusive") && l.text("pooling_type") == "avg";
  return window_attributes(l, {{kKindAttr, pooling_kind(l)},
                               {kKernelAttr, kernel},
                               {kRoundUpAttr, l.flag("ceil_mode")},
                               {kCountPadsAttr, count_pads}});
}

Values pool(Lowering& l) {
  Value* x = l.input("X");
  const Reduction kind = pooling_kind(l);
  const Ints axes = spatial_axes(l, "data_format", l.row().type == "pool3d" ? 3 : 2);
  if (x->type().has_rank() && x->type().rank() != std::ssize(axes) + 2) {
    fail("expected a tensor of rank {}, found {}", axes.size() + 2, x->type());
  }
  if (l.flag("global_pooling")) return {tensor::reduce(l, kind, x, axes)};
  const Ints kernel = Lowering::known(l.sizes("ksize"), "ksize");
  if (l.flag("adaptive")) {
    if (std::ranges::count(kernel, 1) == std::ssize(axes)) return {tensor::reduce(l, kind, x, axes)};
    return {l(tensor::kAdaptivePoolOp, {x}, {{kKindAttr, kind}, {kAxesAttr, axes}, {kBinsAttr, kernel}})};
  }
  return {l(tensor::kPoolOp, {x}, pool_attributes(l, kernel))};
}

Values pool_gradient(Lowering& l) {
  if (l.flag("global_pooling") || l.flag("adaptive")) fail("global and adaptive pooling are not supported");
  return {l(tensor::kPoolGradientOp, {l.input("OutGrad"), l.input("X")}, pool_attributes(l, l.ints("ksize")))};
}

std::vector<AttrDef> with_window(std::vector<AttrDef> attrs, int64_t spatial_rank) {
  attrs.insert(attrs.end(), {{"strides", Ints(spatial_rank, 1)},
                             {"paddings", Ints(spatial_rank, 0)},
                             {"padding_algorithm", "EXPLICIT"},
                             {"data_format", spatial_rank == 2 ? "NCHW" : "NCDHW"}});
  return attrs;
}

Row conv_row(std::string_view type, int64_t rank) {
  return {type,           {"Input", "Filter", "Bias"},
          {"Output"},     with_window({{"groups", 1}, {"dilations", Ints(rank, 1)}}, rank),
          convolution,    {"(Input, Filter)", "{-Bias}"},
          tensor::kConvOp};
}

Row conv_transpose_row(std::string_view type, int64_t rank) {
  Row row = conv_row(type, rank);
  row.inputs.emplace_back("output_size");
  row.attrs.insert(row.attrs.end(), {{"output_padding", Ints{}}, {"output_size", Ints{}}});
  if (rank == 2) row.spelling.paddle3 = "(Input, Filter, @output_size)";
  row.target = tensor::kConvTransposeOp;
  return row;
}

Row pool_row(std::string_view type, int64_t rank) {
  return {type,
          {"X", "ksize"},
          {"Out"},
          with_window({{"pooling_type", Kind::String},
                       {"ksize", Ints{}},
                       {"global_pooling", false},
                       {"adaptive", false},
                       {"exclusive", true},
                       {"ceil_mode", false}},
                      rank),
          pool,
          {rank == 2 ? "(X, @ksize) {strides:i64, paddings:i64}"
                     : "(X) {kernel_size=ksize:i64, strides:i64, paddings:i64}"}};
}

// A convolution with ones sums each window. Rounding up is as much padding as adds no whole stride.
/// For writing `tensor.pool_gradient`. The readers bind a `_grad` op to its forward op instead.
Row pool_gradient_row(std::string_view type, int64_t rank) {
  Row row = pool_row(type, rank);
  row.inputs = {"X", "Out", "OutGrad"};
  row.outputs = {"XGrad"};
  row.lower = pool_gradient;
  row.spelling = {rank == 2 ? "pool2d_grad(X, Out, OutGrad, @ksize) {strides:i64, paddings:i64}"
                            : "pool3d_grad {kernel_size=ksize:i64, strides:i64, paddings:i64}",
                  "-"};
  return row;
}

Values lp_pool(Lowering& l) {
  const double order = l.real("norm_type");
  const Ints &kernel = l.ints("ksize"), &strides = l.ints("strides");
  if (order == 0) l.refuse("norm_type");
  if (kernel.size() != 2 || strides.size() != 2) l.refuse("ksize");
  if (l.flag("global_pooling") || l.flag("adaptive")) fail("global and adaptive pooling are not supported");
  const Term given = term(l, "X", 4);
  if (order == INFINITY) {
    return {
        given.apply(tensor::kPoolOp, {},
                    window_attributes(
                        l, {{kKindAttr, Reduction::Max}, {kKernelAttr, kernel}, {kRoundUpAttr, l.flag("ceil_mode")}}))};
  }
  Ints pads = explicit_pads(l);
  if (l.flag("ceil_mode") && !has_same_padding(l)) {
    pads.resize(4);
    for (const size_t i : {0, 1}) pads[2 * i + 1] += strides[i] - 1;
  }
  const int64_t channels = is_channels_last(l, "data_format") ? -1 : 1;
  const Term x = given.widened().move_axis(channels, 1), planes = pow(x, order).flatten(0, 1).unsqueeze({1});
  const Term sums = planes.apply(tensor::kConvOp, {x.filled({1, 1, kernel[0], kernel[1]}, 1)},
                                 {{kStridesAttr, strides}, {kPadsAttr, pads}, {kSamePaddingAttr, has_same_padding(l)}});
  return {given.like(pow(sums, 1 / order)).reshape({x.shape(0, 2), sums.shape(2, 4)}).move_axis(1, channels)};
}

Row lp_pool_row() {
  Row row = pool_row("lp_pool2d", 2);
  row.attrs.emplace_back("norm_type", Kind::Float);
  row.lower = lp_pool;
  row.spelling = {"(X) {kernel_size=ksize:intarray, strides:i64, paddings:i64}", "-"};
  return row;
}

Row biased_conv_row(std::string_view type, int64_t rank) {
  Row row = conv_row(type, rank);
  row.spelling = read_only("(Input, Filter, Bias?)");
  return row;
}

}  // namespace

Rows spatial_rows() {
  return {conv_row("conv2d", 2),
          conv_row("depthwise_conv2d", 2),
          conv_row("conv3d", 3),
          conv_transpose_row("conv2d_transpose", 2),
          conv_transpose_row("depthwise_conv2d_transpose", 2),
          conv_transpose_row("conv3d_transpose", 3),
          pool_row("pool2d", 2),
          pool_row("pool3d", 3),
          pool_gradient_row("pool2d_gradient", 2),
          pool_gradient_row("pool3d_gradient", 3),
          lp_pool_row(),
          biased_conv_row("depthwise_conv2d_bias", 2),
          biased_conv_row("depthwise_conv3d_bias", 3)};
}

}  // namespace pirogue::paddle
