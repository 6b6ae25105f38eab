// Convolutions and pooling, and their gradients.

#include "dialects/tensor/definitions.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/window.h"

namespace pirogue::tensor {
namespace {

Window checked_window(const Inference& c) {
  if (const std::string& layout = c.attr(kLayoutAttr); layout != kChannelsFirst && layout != kChannelsLast) {
    fail("layout is {}, not one of {}, {}", quote(layout), kChannelsFirst, kChannelsLast);
  }
  if (c.op().has_attr(kKindAttr)) check_kind(c, {Reduction::Max, Reduction::Mean});
  float_tensor(c, 0);
  same_dtype(c, 0, std::min<size_t>(c.operand_count(), 2));
  return window_of(c.op(), c.operands());
}

void infer_window(Inference& c) { c.add_result(c.tensor(0).with_dims(checked_window(c).output_dims())); }

void infer_gradient(Inference& c) {
  const Window window = checked_window(c);
  const Type &found = c.tensor(0), wanted = found.with_dims(window.output_dims());
  if (!compatible(found, wanted)) fail("the gradient of the result must be {}, found {}", wanted, found);
  c.add_result(found.with_dims(c.op().is(kConvFilterGradientOp) ? filter_dims(c.op(), window) : window.input_dims()));
}

Dim count_multiplications(const Operation& op, const Type& first, const Type& second, const Type& result) {
  const bool is_of_filter = op.is(kConvFilterGradientOp), is_of_input = op.is(kConvInputGradientOp);
  const Type &x = is_of_filter ? second : is_of_input ? result : first, &filter = is_of_filter ? result : second;
  const Type& y = is_of_filter || is_of_input ? first : result;
  return product((is_transposed(op) ? x : y).dims()) * product(Dims(filter.dims().begin() + 1, filter.dims().end()));
}

/// A convolution is linear in both its operands, so any of the three ops has the other two as its gradients.
class Convolution {
 public:
  explicit Convolution(const Operation& op) : is_transposed_(is_transposed(op)), attributes_(op.attrs()) {
    std::erase_if(attributes_, [&](const NamedAttribute& attr) {
      return kTransposedAttr == attr.name || (kOutputPaddingAttr == attr.name && !is_transposed_);
    });
    axes_ = std::ssize(op.attr(kStridesAttr));
    first_axis_ = op.attr(kLayoutAttr) == kChannelsLast ? 1 : 2;
  }

  /// Each takes the two that it is computed from, and one to measure.
  Term result(const Term& x, const Term& filter, const Term& y) const {
    return is_transposed_ ? x.apply(kConvTransposeOp, {filter, pixels_of(y)}, attributes_)
                          : x.apply(kConvOp, {filter}, attributes_);
  }
  Term of_input(const Term& dy, const Term& filter, const Term& x) const {
    return dy.apply(kConvInputGradientOp, {filter, pixels_of(x)}, backward_attributes());
  }
  Term of_filter(const Term& dy, const Term& x, const Term& filter) const {
    return dy.apply(kConvFilterGradientOp, {x, filter.shape(2, 2 + axes_)}, backward_attributes());
  }

 private:
  Term pixels_of(const Term& image) const { return image.shape(first_axis_, first_axis_ + axes_); }
  Attributes backward_attributes() const {
    Attributes all = attributes_;
    all.push_back({kTransposedAttr, is_transposed_});
    return all;
  }

  bool is_transposed_;
  Attributes attributes_;
  int64_t axes_, first_axis_;
};

Values convolution_gradient(const Backward& g) {
  const Convolution conv(g.op());
  const Term first = g.x(0), second = g.x(1);
  if (g.op().is(kConvInputGradientOp)) {
    return {conv.result(g.dy(), second, first), conv.of_filter(first, g.dy(), second)};
  }
  if (g.op().is(kConvFilterGradientOp)) {
    return {conv.result(second, g.dy(), first), conv.of_input(first, g.dy(), second)};
  }
  return {conv.of_input(g.dy(), second, first), conv.of_filter(g.dy(), first, second)};
}

Values pool_gradient(const Backward& g) { return {g.dy().apply(kPoolGradientOp, {g.x()}, g.op().attrs())}; }

std::vector<AttrDef> joined(std::vector<AttrDef> attrs, const std::vector<AttrDef>& more) {
  attrs.insert(attrs.end(), more.begin(), more.end());
  return attrs;
}

}  // namespace

void add_window_ops(Dialect& dialect) {
  // `pads` holds before and after for each axis. `same_padding` replaces it, so that size = ceil(size / stride).
  const std::vector<AttrDef> sliding = {
      kStridesAttr, {kPadsAttr, Ints{}}, {kSamePaddingAttr, false}, {kLayoutAttr, kChannelsFirst}};
  const auto add_convolution = [&](OpName name, Arity operands, const std::vector<AttrDef>& own,
                                   void (*infer)(Inference&)) {
    dialect.ops.push_back({.name = name,
                           .operands = operands,
                           .size_operands = {2},
                           .attrs = joined(joined({{kGroupsAttr, 1}, {kDilationsAttr, Ints{}}}, own), sliding),
                           .traits = Trait::Product,
                           .infer = infer,
                           .gradient = gradient_by<convolution_gradient>,
                           .multiplications = count_multiplications});
  };
  const AttrDef output_padding = {kOutputPaddingAttr, Ints{}}, transposed = {kTransposedAttr, false};
  // x, filter[out channels, in channels / groups, kernel...].
  add_convolution(kConvOp, 2, {}, infer_window);
  // x, filter[in channels, out channels / groups, kernel...], and perhaps the output's spatial sizes.
  add_convolution(kConvTransposeOp, {2, 3}, {output_padding}, infer_window);
  // The gradient of the result of either, which `transposed` tells apart; the other operand; and the spatial sizes of
  // the one whose gradient it gives.
  add_convolution(kConvInputGradientOp, 3, {output_padding, transposed}, infer_gradient);
  add_convolution(kConvFilterGradientOp, 3, {output_padding, transposed}, infer_gradient);

  // A max passes on a NaN. A mean divides by the number of elements under the window; with `count_pads`, padding counts
  // among them. As in Paddle, the padding that counts after an axis is as long as that before it.
  const auto pooling = joined({kKindAttr, kKernelAttr, {kRoundUpAttr, false}, {kCountPadsAttr, false}}, sliding);
  dialect.ops.push_back({.name = kPoolOp,
                         .operands = 1,
                         .attrs = pooling,
                         .infer = infer_window,
                         .gradient = gradient_by<pool_gradient>});
  // The gradient of the result, and x. That of a max goes to the first of equals, or to the last NaN.
  dialect.ops.push_back({.name = kPoolGradientOp, .operands = 2, .attrs = pooling, .infer = infer_gradient});
}

}  // namespace pirogue::tensor
