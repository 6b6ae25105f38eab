// Ops that make a grid of points, and read an image at them.

#include "dialects/tensor/filters.h"
#include "dialects/tensor/ops.h"
#include "translator/onnx/read/cases.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

/// The indices and weights of each point's taps along one axis, both as [image, point, tap].
struct Taps {
  Term indices, weights;
};

Taps taps_along(const Call& c, const Term& coordinates, const Term& size) {
  const std::string_view mode = c.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = c.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligns_corners = c.flag("align_corners"), is_cubic = mode.ends_with("cubic");
  const Term length = coordinates.like(size);
  const Term point = aligns_corners ? (coordinates + 1) / 2 * (length - 1) : ((coordinates + 1) * length - 1) / 2;
  const Term reals = mode == "nearest" ? point.apply(tensor::kRoundOp, {}, {{kHalfToEvenAttr, true}})
                                       : floor(point) + point.like(c.list(is_cubic ? Ints{-1, 0, 1, 2} : Ints{0, 1}));
  const Term distance = abs(reals - point);
  Term indices = size.like(clamp(reals, -0x1p40, 0x1p40));
  Term weights = mode == "nearest" ? point.filled({point.shape()}, 1)
                 : is_cubic        ? cubic_weight(distance, -0.75)
                                   : linear_weight(distance);
  if (padding == "zeros") weights = select((indices >= 0) & (indices < size), weights, 0);
  if (padding == "reflection") {
    const Term period = aligns_corners ? max(2 * size - 2, 1) : 2 * size, phase = indices % period;
    indices = min(phase, period - !aligns_corners - phase);
  }
  return {clamp(indices, 0, size - 1), weights};
}

Terms grid_sample(Call& c) {
  constexpr int64_t kMaxAxes = 6;
  const Term x = c[0].as_real(), grid = c[1].with_rank(x.rank());
  const int64_t axes = x.rank() - 2;
  if (axes < 1 || axes > kMaxAxes || provably_different(grid.type().dim(-1), axes)) {
    fail("cannot sample {} at {}", x.type(), grid.type());
  }
  const Term points = x.like(grid).flatten(1, axes);
  Term pixels = x.places(0).unsqueeze({1, 2}), weights = x.like(1);
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Taps own = taps_along(c, points.slice(2, axes - 1 - axis, axes - axis), x.size(2 + axis));
    pixels = ((pixels * x.size(2 + axis)).unsqueeze({-1}) + own.indices.unsqueeze({2})).flatten(2);
    weights = (weights.unsqueeze({-1}) * own.weights.unsqueeze({2})).flatten(2);
  }
  const Term shares = weights.unsqueeze({3}), seen = x.move_axis(1, -1).flatten(0, -2).take(pixels);
  const Term sums = select(shares == 0, 0, seen * shares).reduce(Reduction::Sum, {2});
  return {c[0].like(sums.reshape({grid.shape(0, axes + 1), x.size(1)}).move_axis(-1, 1))};
}

Term grid_of(const Term& theta, const Term& sizes, int64_t axes, bool aligns_corners) {
  Term grid = theta.at(axes, 2).unsqueeze(tensor::iota(1, axes + 1));
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Term count = theta.like(sizes.at(2 + axis)), indices = theta.like(theta.iota(sizes.at(2 + axis)));
    const Term line = aligns_corners ? 2 * indices / max(count - 1, 1) - 1 : (2 * indices + 1) / count - 1;
    grid = grid + line.unsqueeze(tensor::iota(1, axes + 1 - axis)) *
                      theta.at(axes - 1 - axis, 2).unsqueeze(tensor::iota(1, axes + 1));
  }
  return grid;
}

Terms affine_grid(Call& c) {
  return by_last_size(c.translator(), c[1].flatten(), 4, 5, [&](const Term& sizes, int64_t count) {
    return Terms{c[0].like(grid_of(c[0].with_rank(3).widened(), sizes, count - 2, c.flag("align_corners")))};
  });
}

}  // namespace

Rows sampling_rows() {
  return {{"GridSample", grid_sample, 2, "align_corners mode padding_mode"},
          {"AffineGrid", affine_grid, 2, "align_corners"}};
}

}  // namespace pirogue::onnx::reading
