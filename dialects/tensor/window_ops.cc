// Convolutions and pooling, and their gradients.

#include "dialects/tensor/definitions.h"
#include "dialects/tensor/window.h"

namespace pirogue::tensor {
namespace {

Window checked_window(const Inference& c) {
  check_choice(c, "layout", {kChannelsFirst, kChannelsLast});
  if (c.op().has_attr("kind")) check_choice(c, "kind", {"max", "mean"});
  float_tensor(c, 0);
  same_dtype(c, 0, std::min<size_t>(c.operand_count(), 2));
  return window_of(c.op(), c.operands());
}

void infer_window(Inference& c) { c.add_result(c.tensor(0).with_dims(checked_window(c).output_dims())); }

void infer_gradient(Inference& c) {
  const Window window = checked_window(c);
  const Type &found = c.tensor(0), wanted = found.with_dims(window.output_dims());
  if (!compatible(found, wanted)) fail("the gradient of the result must be {}, found {}", wanted, found);
  c.add_result(
      found.with_dims(c.op().is("tensor.conv_filter_gradient") ? filter_dims(c.op(), window) : window.input_dims()));
}

Dim count_multiplications(const Operation& op, const Type& first, const Type& second, const Type& result) {
  const bool is_of_filter = op.is("tensor.conv_filter_gradient"), is_of_input = op.is("tensor.conv_input_gradient");
  const Type &x = is_of_filter ? second : is_of_input ? result : first, &filter = is_of_filter ? result : second;
  const Type& y = is_of_filter || is_of_input ? first : result;
  return product((is_transposed(op) ? x : y).dims()) * product(Dims(filter.dims().begin() + 1, filter.dims().end()));
}

/// A convolution is linear in both its operands, so any of the three ops has the other two as its gradients.
class Convolution {
 public:
  explicit Convolution(const Operation& op) : is_transposed_(is_transposed(op)) {
    for (const std::string_view name : {"groups", "dilations", "strides", "pads", "same_padding", "layout"}) {
      attributes_.push_back({name, op.attr(name)});
    }
    if (is_transposed_) attributes_.push_back({"output_padding", op.attr("output_padding")});
    axes_ = std::ssize(op.attr("strides").as_ints());
    first_axis_ = op.attr("layout").as_string() == kChannelsLast ? 1 : 2;
  }

  /// Each takes the two that it is computed from, and one to measure.
  Term result(const Term& x, const Term& filter, const Term& y) const {
    return is_transposed_ ? x.apply("conv_transpose", {filter, pixels_of(y)}, attributes_)
                          : x.apply("conv", {filter}, attributes_);
  }
  Term of_input(const Term& dy, const Term& filter, const Term& x) const {
    return dy.apply("conv_input_gradient", {filter, pixels_of(x)}, backward_attributes());
  }
  Term of_filter(const Term& dy, const Term& x, const Term& filter) const {
    return dy.apply("conv_filter_gradient", {x, filter.shape(2, 2 + axes_)}, backward_attributes());
  }

 private:
  Term pixels_of(const Term& image) const { return image.shape(first_axis_, first_axis_ + axes_); }
  Attributes backward_attributes() const {
    Attributes all = attributes_;
    all.push_back({"transposed", is_transposed_});
    return all;
  }

  bool is_transposed_;
  Attributes attributes_;
  int64_t axes_, first_axis_;
};

Values convolution_gradient(const Backward& g) {
  const Convolution conv(g.op());
  const Term first = g.x(0), second = g.x(1);
  if (g.op().is("tensor.conv_input_gradient")) {
    return {conv.result(g.dy(), second, first), conv.of_filter(first, g.dy(), second)};
  }
  if (g.op().is("tensor.conv_filter_gradient")) {
    return {conv.result(second, g.dy(), first), conv.of_input(first, g.dy(), second)};
  }
  return {conv.of_input(g.dy(), second, first), conv.of_filter(g.dy(), first, second)};
}

Values pool_gradient(const Backward& g) { return {g.dy().apply("pool_gradient", {g.x()}, g.op().attrs())}; }

std::vector<AttrDef> joined(std::vector<AttrDef> attrs, const std::vector<AttrDef>& more) {
  attrs.insert(attrs.end(), more.begin(), more.end());
  return attrs;
}

}  // namespace

void add_window_ops(Dialect& dialect) {
  // `pads` holds before and after for each axis. `same_padding` replaces it, so that size = ceil(size / stride).
  const std::vector<AttrDef> sliding = {
      {"strides", Kind::Ints}, {"pads", Ints{}}, {"same_padding", false}, {"layout", kChannelsFirst}};
  const auto add_convolution = [&](const char* name, Arity operands, const std::vector<AttrDef>& own,
                                   void (*infer)(Inference&)) {
    dialect.ops.push_back({.name = name,
                           .operands = operands,
                           .size_operands = {2},
                           .attrs = joined(joined({{"groups", 1}, {"dilations", Ints{}}}, own), sliding),
                           .traits = Trait::Product,
                           .infer = infer,
                           .gradient = gradient_by<convolution_gradient>,
                           .multiplications = count_multiplications});
  };
  const AttrDef output_padding = {"output_padding", Ints{}}, transposed = {"transposed", false};
  // x, filter[out channels, in channels / groups, kernel...].
  add_convolution("tensor.conv", 2, {}, infer_window);
  // x, filter[in channels, out channels / groups, kernel...], and perhaps the output's spatial sizes.
  add_convolution("tensor.conv_transpose", {2, 3}, {output_padding}, infer_window);
  // The gradient of the result of either, which `transposed` tells apart; the other operand; and the spatial sizes of
  // the one whose gradient it gives.
  add_convolution("tensor.conv_input_gradient", 3, {output_padding, transposed}, infer_gradient);
  add_convolution("tensor.conv_filter_gradient", 3, {output_padding, transposed}, infer_gradient);

  // A max passes on a NaN. A mean divides by the number of elements under the window; with `count_pads`, padding counts
  // among them. As in Paddle, the padding that counts after an axis is as long as that before it.
  const auto pooling =
      joined({{"kind", Kind::String}, {"kernel", Kind::Ints}, {"round_up", false}, {"count_pads", false}}, sliding);
  dialect.ops.push_back({.name = "tensor.pool",
                         .operands = 1,
                         .attrs = pooling,
                         .infer = infer_window,
                         .gradient = gradient_by<pool_gradient>});
  // The gradient of the result, and x. That of a max goes to the first of equals, or to the last NaN.
  dialect.ops.push_back({.name = "tensor.pool_gradient", .operands = 2, .attrs = pooling, .infer = infer_gradient});
}

}  // namespace pirogue::tensor
