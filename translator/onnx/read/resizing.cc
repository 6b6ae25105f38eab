// Resize, and its predecessor Upsample.

#include <algorithm>
#include <cmath>

#include "dialects/tensor/filters.h"
#include "dialects/tensor/ops.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

struct Method {
  std::string_view mode, coordinates, rounding;
  bool antialiases, excludes_outside;
  double cubic_a;
};

Method method_of(const Call& c) {
  const std::string_view mode = c.choice("mode", {"nearest", "linear", "cubic"});
  if (c.type() == "Upsample" || c.opset() < 11) return {mode, "asymmetric", "by_scale"};
  return {mode,
          c.choice("coordinate_transformation_mode",
                   {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                    "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
          c.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
          c.flag("antialias"),
          c.flag("exclude_outside"),
          c.real("cubic_coeff_a", -0.75)};
}

struct Axis {
  int64_t axis;
  Term size;
  /// The scale is their ratio, kept as an f64 fraction so that integer coordinates are exact.
  Term above, below;
  /// Set if the scale is constant.
  std::optional<double> scale;
  /// Its index among the op's axes, and their number.
  int64_t index, count;
};
using Axes = std::vector<Axis>;

Term scaled_size(const Term& size, const Term& scale, std::optional<double> known) {
  if (known >= 1 && known <= 0x1p20 && known == std::floor(*known)) return size * *known;
  if (known >= 0x1p-20 && known < 1 && std::exp2(std::ilogb(*known)) == known) return size / (1 / *known);
  return size.like(floor(size.cast(DType::F32) * scale.cast(DType::F32)));
}

Axes axes_by_scales(const Term& x, const Ints& axes, const Term& scales) {
  const auto known = known_reals(scales);
  const int64_t count = std::ssize(axes);
  Axes all;
  for (int64_t i = 0; i < count; ++i) {
    const Term scale = scales.reshape({count}).at(i).cast(DType::F64);
    const auto number = known ? std::optional((*known)[i]) : std::nullopt;
    all.push_back({axes[i], scaled_size(x.size(axes[i]), scale, number), scale, scale.like(1), number, i, count});
  }
  return all;
}

Axes axes_by_sizes(const Call& c, const Term& x, const Ints& axes) {
  const int64_t count = std::ssize(axes);
  const Term sizes = c[3].reshape({count});
  const std::string_view policy = c.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const Term ratios = sizes.cast(DType::F64) / x.shape().gather(c.list(axes)).cast(DType::F64);
  const Term common = ratios.total(policy == "not_larger" ? Reduction::Min : Reduction::Max);
  Axes all;
  for (int64_t i = 0; i < count; ++i) {
    const Term from = x.size(axes[i]).cast(DType::F64), to = sizes.at(i);
    all.push_back(policy == "stretch" ? Axis{axes[i], to, from.like(to), from, std::nullopt, i, count}
                                      : Axis{axes[i], to.like(floor(from * common + 0.5)), common, common.like(1),
                                             std::nullopt, i, count});
  }
  return all;
}

/// The source coordinate of each output element. Nearest depends on the last bit, so it follows ONNX Runtime's f32
/// arithmetic: an f32 scale of 1/3 is slightly more than a third, and would miss every third element.
Term source_coords(const Call& c, const Method& method, const Term& x, const Axis& a) {
  const bool is_nearest = method.mode == "nearest";
  const Term coords = x.iota(a.size).cast(is_nearest ? DType::F32 : DType::F64);
  const Term from = coords.like(x.size(a.axis)), to = coords.like(a.size), scale = coords.like(a.above / a.below);
  const auto unscaled = [&](const Term& y) { return is_nearest ? y / y.like(scale) : y * a.below / a.above; };
  const std::string_view how = method.coordinates;
  if (how == "asymmetric") return unscaled(coords);
  if (how == "align_corners") return coords * (from - 1) / max(to - 1, 1);
  if (how == "tf_crop_and_resize") {
    const Term start = coords.like(c[1].at(a.index)), end = coords.like(c[1].at(a.count + a.index));
    return select(to > 1, start * (from - 1) + coords * (end - start) * (from - 1) / (to - 1),
                  ((start + end) * 0.5 * (from - 1)).broadcast({a.size}));
  }
  if (how == "half_pixel_symmetric") {
    const Term offset = from / 2 * (1 - to / (scale * from));
    return coords.like(offset.cast(DType::F64) + unscaled(coords.cast(DType::F64) + 0.5) - 0.5);
  }
  const Term centres = unscaled(coords + 0.5);
  if (how == "tf_half_pixel_for_nn") return centres;
  return how == "pytorch_half_pixel" ? select(to > 1, centres - 0.5, 0) : centres - 0.5;
}

Term nearest(const Method& method, const Term& coords, const Axis& a) {
  // As in ONNX Runtime, a fraction this close to 0.5 is a tie.
  constexpr float kTie = 1e-6F;
  const Term below = floor(coords), past_half = coords - below - 0.5;
  if (method.rounding == "by_scale") return select(a.above < a.below, coords.apply(tensor::kCeilOp), below);
  if (method.rounding == "round_prefer_floor") return below + below.like(past_half > kTie);
  return method.rounding == "round_prefer_ceil"
             ? below + below.like(past_half >= -kTie)
             : coords.apply(method.rounding == "ceil" ? tensor::kCeilOp : tensor::kFloorOp);
}

tensor::Filter filter_of(const Method& method, const Axis& a) {
  return {.cubic_a = method.mode == "cubic" ? std::optional(method.cubic_a) : std::nullopt,
          .antialiased_scale = method.antialiases ? std::optional(a.above / a.below) : std::nullopt,
          .excludes_outside = method.excludes_outside};
}

Term resized_along(const Call& c, const Method& method, const Term& x, const Axis& a, const Term& is_idle) {
  Term coords = source_coords(c, method, x, a);
  if (method.coordinates != "tf_crop_and_resize") {
    coords = select(is_idle | (a.above == a.below), coords.like(x.iota(a.size)), coords);
  }
  const Term last = x.size(a.axis) - 1;
  const Term y = method.mode == "nearest" ? x.take(clamp(last.like(nearest(method, coords, a)), 0, last), a.axis)
                                          : filter_of(method, a).sample(x, coords, a.axis);
  if (method.coordinates != "tf_crop_and_resize") return y;
  const Term is_inside = (coords >= 0) & (coords <= coords.like(last));
  return select(is_inside.unsqueeze(tensor::iota(1, x.rank() - a.axis)), y, c.real("extrapolation_value", 0));
}

/// Whether `tensor.resize`, which reads at floor(i * (1 / scale)) in f32, picks the same elements.
bool repeats_plainly(const Method& method, const Axis& a) {
  if (!(a.scale >= 1) || a.scale != std::floor(*a.scale) || (1 / static_cast<float>(*a.scale)) * *a.scale < 1) {
    return false;
  }
  if (method.coordinates == "asymmetric") return method.rounding == "floor" || method.rounding == "by_scale";
  return method.coordinates == "half_pixel" && method.rounding.starts_with("round");
}

/// Lowers to a single `tensor.resize` or `tensor.interpolate`, if one is equivalent.
std::optional<Term> resized_at_once(const Call& c, const Method& method, const Term& x, const Axes& axes) {
  Ints resized_axes;
  Terms sizes;
  Floats scales;
  for (const Axis& a : axes) {
    if (method.mode == "nearest" && !repeats_plainly(method, a)) return std::nullopt;
    if (a.scale) scales.push_back(*a.scale);
    resized_axes.push_back(a.axis);
    sizes.push_back(a.size);
  }
  Terms operands = {x, x.list(sizes)};
  if (scales.size() == axes.size()) {
    operands.push_back(c.constant(Tensor::of_floats(DType::F32, {std::ssize(scales)}, scales)));
  } else if (known_reals(c.has(3) ? c[3] : c.list({})) == Floats() || c.has("keep_aspect_ratio_policy")) {
    return std::nullopt;
  }
  if (method.mode == "nearest") return Term::build(tensor::kResizeOp, operands, {{kAxesAttr, resized_axes}});
  const bool is_centred =
      method.coordinates == "half_pixel" || (method.coordinates == "pytorch_half_pixel" && method.mode == "linear");
  if (method.antialiases || method.excludes_outside || (method.mode == "cubic" && method.cubic_a != -0.75) ||
      !(is_centred || method.coordinates == "asymmetric" || method.coordinates == "align_corners")) {
    return std::nullopt;
  }
  return Term::build(tensor::kInterpolateOp, operands,
                     {{kAxesAttr, resized_axes},
                      {kInterpolationAttr, method.mode == "cubic" ? Interpolation::Cubic : Interpolation::Linear},
                      {kAlignAttr, is_centred                           ? Alignment::Centres
                                   : method.coordinates == "asymmetric" ? Alignment::Starts
                                                                        : Alignment::Corners},
                      {kSingleHasNoStepAttr, method.coordinates == "pytorch_half_pixel"}});
}

Axes axes_of(const Call& c, const Term& x) {
  const Ints axes = c.has("axes") ? tensor::distinct_axes(x.type(), c.integers("axes")) : tensor::iota(0, x.rank());
  if (c.has("scales")) {
    const Floats& scales = c.attr("scales", kReals).reals;
    return axes_by_scales(x, axes, c.constant(Tensor::of_floats(DType::F32, {std::ssize(scales)}, scales)));
  }
  if (c.type() == "Upsample" || c.opset() < 11) return axes_by_scales(x, axes, c[1]);
  if (!c.has(3) || known_reals(c[3]) == Floats()) return axes_by_scales(x, axes, c[2]);
  Axes all = axes_by_sizes(c, x, axes);
  for (Axis& a : all) {
    const auto& to = a.size.facts().elements;
    if (!to) continue;
    const Dim& from = x.type().dim(a.axis);
    const Dim ratio = provably_equal(from, to->front()) ? 1 : to->front() / from;
    if (ratio.is_constant() && provably_equal(ratio * from, to->front())) a.scale = static_cast<double>(ratio.value());
  }
  return all;
}

Term resized(const Call& c, const Method& method, const Term& x, const Axes& axes) {
  if (const auto y = resized_at_once(c, method, x, axes)) return *y;
  // Scales are ignored if no size changes.
  Term is_idle = c.scalar(DType::Bool, 1);
  for (const Axis& a : axes) is_idle = is_idle & (a.size == x.size(a.axis));
  Term y = method.mode == "nearest" ? x : x.widened();
  for (const Axis& a : axes) y = resized_along(c, method, y, a, is_idle);
  return x.like(y);
}

/// Rounds and saturates to `dtype`, since cubic interpolation overshoots.
Term saturated(const Term& x, DType dtype) {
  const double end = std::ldexp(1, 8 * static_cast<int>(size_of(dtype)) - is_signed(dtype));
  return clamp(x.apply(tensor::kRoundOp, {}, {{kHalfToEvenAttr, true}}), is_signed(dtype) ? -end : 0, end - 1)
      .cast(dtype);
}

Terms resize(Call& c) {
  const Method method = method_of(c);
  // The last input has a value for each axis.
  const bool needs_rank = !c[0].type().has_rank() && !c.has("axes") && c.input_count() > 1;
  const Term x = needs_rank ? c[0].with_rank(length_of(c[c.input_count() - 1], "scales or sizes")) : c[0];
  Axes axes = axes_of(c, x);
  if (method.coordinates != "tf_crop_and_resize") std::erase_if(axes, [](const Axis& a) { return a.scale == 1; });
  if (axes.empty()) return {x};
  if (method.mode == "nearest") return {resized(c, method, x, axes)};
  if (x.dtype() == DType::Bool) c.refuse_because(fmt::format("mode = {} is not supported for bool", method.mode));
  if (is_float(x.dtype())) return {resized(c, method, x, axes)};
  const Term real = x.cast(size_of(x.dtype()) < sizeof(float) ? DType::F32 : DType::F64);
  return {saturated(resized(c, method, real, axes), x.dtype())};
}

}  // namespace

Rows resizing_rows() {
  return {{"Resize", resize, 4,
           "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
           "keep_aspect_ratio_policy mode nearest_mode"},
          {"Upsample", resize, 2, "mode scales"}};
}

}  // namespace pirogue::onnx::reading
