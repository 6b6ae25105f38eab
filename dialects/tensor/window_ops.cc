// Convolutions and pooling, and their gradients.

#include "dialects/tensor/definitions.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/quantization.h"
#include "dialects/tensor/window.h"

namespace pirogue::tensor {
namespace {

Window checked_window(const Inference& c) {
  if (const std::string& layout = c.attr(kLayoutAttr); layout != kChannelsFirst && layout != kChannelsLast) {
    fail("layout is {}, not one of {}, {}", quote(layout), kChannelsFirst, kChannelsLast);
  }
  if (c.op().has_attr(kKindAttr)) check_kind(c, {Reduction::Max, Reduction::Mean});
  if (!c.op().is(kPoolOp) || c.attr(kKindAttr) != Reduction::Max || !is_8_bits(c.tensor(0).dtype())) float_tensor(c, 0);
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

  /// Each takes the two tensors that it is computed from, and a third for its shape.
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
  const std::vector<AttrDef> sliding = {
      kStridesAttr, {kPadsAttr, Ints{}}, {kSamePaddingAttr, false}, {kLayoutAttr, kChannelsFirst}};
  const auto add_convolution = [&](OpDef def) {
    def.size_operands = {2};
    def.attrs = joined(joined({{kGroupsAttr, 1}, {kDilationsAttr, Ints{}}}, def.attrs), sliding);
    def.traits = Trait::Product;
    def.gradient = gradient_by<convolution_gradient>;
    def.multiplications = count_multiplications;
    dialect.ops.push_back(std::move(def));
  };
  const AttrDef output_padding = {kOutputPaddingAttr, Ints{}}, transposed = {kTransposedAttr, false};
  add_convolution({.name = kConvOp,
                   .operands = 2,
                   .infer = infer_window,
                   .operand_names = {"x", "filter"},
                   .summary = "Convolves 1 to 3 spatial axes with `filter[out channels, in channels / groups, "
                              "kernel...]`. `layout` is nchw or nhwc. `pads` holds before and after for each axis; "
                              "`same_padding` replaces it, so that a size becomes `ceil(size / stride)`."});
  add_convolution({.name = kConvTransposeOp,
                   .operands = {2, 3},
                   .attrs = {output_padding},
                   .infer = infer_window,
                   .operand_names = {"x", "filter", "sizes"},
                   .summary = "The transposed convolution by `filter[in channels, out channels / groups, kernel...]`. "
                              "`sizes` are the result's spatial sizes."});
  add_convolution({.name = kConvInputGradientOp,
                   .operands = 3,
                   .attrs = {output_padding, transposed},
                   .infer = infer_gradient,
                   .operand_names = {"dy", "filter", "sizes"},
                   .summary = "The gradient of `x` in a `conv`, or with `transposed` in a `conv_transpose`. `sizes` "
                              "are the spatial sizes of `x`."});
  add_convolution({.name = kConvFilterGradientOp,
                   .operands = 3,
                   .attrs = {output_padding, transposed},
                   .infer = infer_gradient,
                   .operand_names = {"dy", "x", "sizes"},
                   .summary = "The gradient of the filter in a `conv`, or with `transposed` in a `conv_transpose`. "
                              "`sizes` are the filter's spatial sizes."});

  const auto pooling = joined({kKindAttr, kKernelAttr, {kRoundUpAttr, false}, {kCountPadsAttr, false}}, sliding);
  dialect.ops.push_back(
      {.name = kPoolOp,
       .operands = 1,
       .attrs = pooling,
       .infer = infer_window,
       .gradient = gradient_by<pool_gradient>,
       .operand_names = {"x"},
       .summary = "Max or mean pooling, with windows as for `conv`. A max propagates NaN, and takes u8 and i8 too. A "
                  "mean divides by the number "
                  "of elements under the window; with `count_pads`, padding counts among them. As in Paddle, the "
                  "padding that counts after an axis is as long as that before it."});
  dialect.ops.push_back(
      {.name = kPoolGradientOp,
       .operands = 2,
       .attrs = pooling,
       .infer = infer_gradient,
       .operand_names = {"dy", "x"},
       .summary = "The gradient of `x` in a `pool`. That of a max goes to the first of equals, or to the last NaN."});
}

}  // namespace pirogue::tensor
