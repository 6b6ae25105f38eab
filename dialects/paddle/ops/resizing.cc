// Resizing, and sampling on a grid.

#include <algorithm>
#include <cmath>

#include "dialects/paddle/terms.h"
#include "dialects/tensor/filters.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

/// The scale of each of `count` axes that the attribute states, if it does. The first version has one for all.
Floats stated_scales(const Lowering& l, int64_t count) {
  const Floats& stated = l.attr("scale").as_floats();
  if (stated.empty() || stated[0] <= 0) return {};
  if (stated.size() == 1) return Floats(count, stated[0]);  // NOLINT(modernize-return-braced-init-list)
  if (std::ssize(stated) < count) l.refuse("scale");
  return {stated.begin(), stated.begin() + count};
}

bool are_whole(const Floats& scales) {
  return std::ranges::all_of(scales, [](double scale) { return scale == std::floor(scale); });
}

std::optional<Term> scales_of(Lowering& l, int64_t count) {
  if (!l.inputs("SizeTensor").empty()) return std::nullopt;
  if (const auto given = optional_term(l, "Scale")) return given->cast(DType::F32).broadcast({count});
  const Floats stated = stated_scales(l, count);
  if (stated.empty()) return std::nullopt;
  const DType dtype = l.flag("double_scales") && !are_whole(stated) ? DType::F64 : DType::F32;
  return Term(l, tensor::constant(l, Tensor::of_floats(dtype, {count}, stated)));
}

Term new_sizes(Lowering& l, const Ints& axes, const std::optional<Term>& scales) {
  const int64_t count = std::ssize(axes);
  if (Value* given = l.optional_sizes({"SizeTensor", "OutSize"})) return {l, given};
  if (!scales) {
    const Ints stated = {l.integer("out_d"), l.integer("out_h"), l.integer("out_w")};
    return {l, tensor::sizes(l, Ints(stated.end() - count, stated.end()))};
  }
  const Term sizes(l, tensor::sizes_of(l, l.input("X"), axes));
  // Integer scales keep the sizes symbolic.
  const Floats stated = stated_scales(l, count);

  if (!l.optional_input("Scale") && are_whole(stated)) {
    return sizes * sizes.constant({count}, stated);
  }
  return sizes.like(scales->like(sizes) * *scales);
}

int64_t resized_axes(const Lowering& l, const Type& x) {
  const std::string& method = l.text("interp_method");
  if (method == "nearest") return x.has_rank() && x.rank() == 5 ? 3 : 2;
  if (method == "linear") return 1;
  if (method == "trilinear") return 3;
  if (method != "bilinear" && method != "bicubic") l.refuse("interp_method");
  return 2;
}

// As Pillow and PyTorch filter: the width first, and with a = -1/2 for the cubic.
Values antialiased_interp(Lowering& l) {
  const std::string& method = l.text("interp_method");
  if (method != "bilinear" && method != "bicubic") l.refuse("interp_method");
  const int64_t first = is_channels_last(l, "data_layout") ? 1 : 2;
  const auto scales = scales_of(l, 2);
  const Term given = term(l, "X", 4), sizes = new_sizes(l, {first, first + 1}, scales);
  Term x = given.as_real();
  for (const int64_t i : {1, 0}) {
    const Term from = x.size(first + i).cast(DType::F64), to = from.like(sizes.at(i));
    Term step = scales ? 1 / from.like(scales->at(i)) : from / to;
    if (l.flag("align_corners")) step = select(to > 1, (from - 1) / (to - 1), 0);
    const tensor::Filter filter = {.cubic_a = method == "bicubic" ? std::optional(-0.5) : std::nullopt,
                                   .antialiased_scale = 1 / step,
                                   .excludes_outside = true};
    x = filter.sample(x, (from.like(x.iota(sizes.at(i))) + 0.5) * step - 0.5, first + i);
  }
  return {given.like(x)};
}

Values interp(Lowering& l) {
  const int64_t count = resized_axes(l, l.input("X")->type()), first = is_channels_last(l, "data_layout") ? 1 : 2;
  const Term x = term(l, "X", count + 2);
  const Ints axes = tensor::iota(first, first + count);
  const auto scales = scales_of(l, count);
  Terms operands = {x, new_sizes(l, axes, scales)};
  // The first version uses its scale for the size alone.
  if (scales && l.row().target != "v1") operands.push_back(scales->cast(DType::F32));
  if (l.text("interp_method") == "nearest") {
    return {
        Term::build(tensor::kResizeOp, operands, {{kAxesAttr, axes}, {kAlignCornersAttr, l.flag("align_corners")}})};
  }
  const bool is_cubic = l.text("interp_method") == "bicubic";
  const Alignment align = l.flag("align_corners")                    ? Alignment::Corners
                          : is_cubic || l.integer("align_mode") == 0 ? Alignment::Centres
                                                                     : Alignment::Starts;
  operands[0] = x.as_real();
  const Attributes attributes = {{kAxesAttr, axes},
                                 {kInterpolationAttr, is_cubic ? Interpolation::Cubic : Interpolation::Linear},
                                 {kAlignAttr, align},
                                 {kSingleHasNoStepAttr, !l.flag("centre_single")}};
  return {x.like(Term::build(tensor::kInterpolateOp, operands, attributes))};
}

/// Maps a grid coordinate in [-1, 1] to a pixel coordinate on an axis of `size`.
Term pixel_of(Lowering& l, const Term& coordinate, const Term& size) {
  const double margin = l.flag("align_corners") ? 0 : 0.5;
  const Term last = size - 1, span = last + 2 * margin;
  const Term pixel = (coordinate + 1) * (span * 0.5) - margin;
  const std::string& padding = l.text("padding_mode");
  if (padding == "zeros") return pixel;
  if (padding == "border") return clamp(pixel, 0, last);
  if (padding != "reflection") l.refuse("padding_mode");
  const Term period = max(2 * span, 1), phase = abs(pixel + margin) % period;
  return clamp(min(phase, period - phase) - margin, 0, last);
}

/// The nearest pixel. For volumes, Paddle 2.6.2 checks the bounds before it rounds.
Term nearest_pixel(const Lowering& l, const Term& pixel, const Term& size, bool is_volume) {
  const Term away = round(pixel);
  if (l.flag("half_to_even")) return select(abs(away - pixel) == 0.5, 2 * round(pixel / 2), away);
  return is_volume ? select((pixel < 0) | (pixel > size - 1), -1, away) : away;
}

Values grid_sampler(Lowering& l) {
  if (l.text("mode") != "bilinear" && l.text("mode") != "nearest") l.refuse("mode");
  const Term input = term(l, "X"), x = input.as_real(), grid = x.like(term(l, "Grid", x.rank()));
  const int64_t count = x.rank() - 2;
  if (count != 2 && count != 3) fail("X must have rank 4 or 5, found {}", input.type());
  // The grid has the innermost axis first.
  const Terms coordinates = grid.split(-1, count);
  const Term images = x.like(x.places(0)).unsqueeze(tensor::iota(1, x.rank()));
  Terms point = {images.broadcast({coordinates[0].shape()})};
  for (int64_t axis = 0; axis < count; ++axis) {
    const Term size = x.like(x.size(2 + axis)), pixel = pixel_of(l, coordinates[count - 1 - axis], size);
    point.push_back(l.text("mode") == "nearest" ? nearest_pixel(l, pixel, size, count == 3) : pixel);
  }
  return {input.like(Term::build(tensor::kSampleOp, {x.move_axis(1, -1), concat(point, -1)}).move_axis(-1, 1))};
}

Values affine_grid(Lowering& l) {
  const Term theta = term(l, "Theta", 3), shape(l, l.sizes("output_shape", {"OutputShape"}));
  const Dim& length = shape.type().dim(0);
  const int64_t count = length.is_constant() ? length.value() - 2 : Lowering::count_of(theta.take(0).take(0, 1));
  if (count != 2 && count != 3) fail("the output shape must have 4 or 5 sizes, found {}", count + 2);
  Term grid = theta.take(count, 2).unsqueeze(tensor::iota(1, count + 1));
  for (int64_t axis = 0; axis < count; ++axis) {
    const Term size = shape.take(2 + axis), indices = theta.like(shape.iota(size));
    const Term line = l.flag("align_corners") ? 2 * indices / theta.like(max(size - 1, 1)) - 1
                                              : (2 * indices + 1) / theta.like(size) - 1;
    const Term direction = theta.take(count - 1 - axis, 2).unsqueeze(tensor::iota(1, count + 1));
    grid = grid + line.unsqueeze(tensor::iota(1, count + 1 - axis)) * direction;
  }
  return {grid};
}

Row interp_row(std::string_view type, std::string_view method, std::string_view paddle3) {
  const bool is_second = type.ends_with("_v2");
  return {type,
          {"X", "OutSize", "SizeTensor", "Scale"},
          {"Out"},
          {{"out_d", 0},
           {"out_h", 0},
           {"out_w", 0},
           {"scale", Floats{}},
           {"interp_method", method},
           {"align_corners", true},
           {"align_mode", 1},
           {"data_layout", "NCHW"},
           // Paddle 3.3.1 keeps `scale` in f64, and its `linear_interp` takes a new size of 1 from the middle.
           {"double_scales", false},
           {"centre_single", false}},
          interp,
          {paddle3, is_second ? "{-double_scales, -centre_single}" : "{scale:one, -double_scales, -centre_single}"},
          is_second ? "v2" : "v1"};
}

}  // namespace

Rows resizing_rows() {
  const AttrDef align_corners = {"align_corners", true};
  Row antialiased = interp_row(
      "interp_antialias", "bilinear",
      "(X, OutSize?, SizeTensor[]?, Scale?) {data_format=data_layout, scale:f64, double_scales==true, -centre_single}");
  antialiased.lower = antialiased_interp;
  antialiased.spelling.paddle2 = "-";
  return {
      interp_row("nearest_interp", "nearest", "-"),
      interp_row("nearest_interp_v2", "nearest",
                 "nearest_interp(X, OutSize?, SizeTensor[]?, Scale?) {data_format=data_layout, scale:f64, "
                 "double_scales==true, -centre_single}"),
      interp_row("linear_interp", "linear", "-"),
      interp_row("linear_interp_v2", "linear",
                 "linear_interp(X, OutSize?, SizeTensor[]?, Scale?) {data_format=data_layout, scale:f64, "
                 "double_scales==true, centre_single==true}"),
      interp_row("bilinear_interp", "bilinear", "-"),
      interp_row("bilinear_interp_v2", "bilinear",
                 "bilinear_interp(X, OutSize?, SizeTensor[]?, Scale?) {data_format=data_layout, scale:f64, "
                 "double_scales==true, -centre_single}"),
      interp_row("trilinear_interp", "trilinear", "-"),
      interp_row("trilinear_interp_v2", "trilinear",
                 "trilinear_interp(X, OutSize?, SizeTensor[]?, Scale?) {data_format=data_layout, scale:f64, "
                 "double_scales==true, -centre_single}"),
      interp_row("bicubic_interp", "bicubic", "-"),
      interp_row("bicubic_interp_v2", "bicubic",
                 "bicubic_interp(X, OutSize?, SizeTensor[]?, Scale?) {data_format=data_layout, scale:f64, "
                 "double_scales==true, -centre_single}"),
      antialiased,
      {"grid_sampler",
       {"X", "Grid"},
       {"Output"},
       {align_corners, {"mode", "bilinear"}, {"padding_mode", "zeros"}, {"half_to_even", false}},
       grid_sampler,
       {"grid_sample {half_to_even==true}", "{-half_to_even}"}},
      {"affine_grid",
       {"Theta", "OutputShape"},
       {"Output"},
       {align_corners, {"output_shape", Ints{}}},
       affine_grid,
       {"(Theta, @output_shape/OutputShape)"}},
  };
}

}  // namespace pirogue::paddle
