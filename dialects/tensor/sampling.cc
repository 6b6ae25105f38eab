// Ops that read a tensor between its elements.

#include "dialects/expr/ops.h"
#include "dialects/expr/scalar.h"
#include "dialects/expr/statements.h"
#include "dialects/tensor/operand_checks.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/plain_forms.h"
#include "pir/element_reader.h"

namespace pirogue::tensor {
namespace {

constexpr int64_t kMaxSampledAxes = 4;
constexpr int64_t kMaxBins = 1 << 16;

void infer_resize(Inference& c) {
  const Type& x = c.tensor(0);
  const Ints& axes = c.attr(kAxesAttr);
  const Dims wanted = exactly_sizes(c, 1, axes.size());
  if (c.operand_count() == 3 && !compatible(c.tensor(2), Type::tensor(DType::F32, {std::ssize(axes)}))) {
    fail("the scales must be f32[{}], found {}", axes.size(), c.tensor(2));
  }
  if (!x.has_rank()) return c.add_result(x);
  Dims dims = x.dims();
  auto size = wanted.begin();
  for (const int64_t axis : distinct_axes(x, axes)) {
    if (dims[axis] == 0 || *size == 0) fail("cannot resize {} to {}", x, bracketed(wanted));
    dims[axis] = *size++;
  }
  c.add_result(x.with_dims(std::move(dims)));
}

Value* resized_element(ElementReader& at, const Operation& op, const Place& target) {
  using expr::Scalar;
  const Value* x = op.operand(0);
  const Ints axes = distinct_axes(x->type(), op.attr(kAxesAttr));
  const bool aligns_corners = op.attr(kAlignCornersAttr);
  const auto real = [&](Value* integer) { return Scalar(at.builder(), integer).cast(DType::F32); };
  // Scales do not count where no size changes.
  Scalar is_same(at.builder(), expr::constant(at.builder(), Tensor::of_ints(DType::Bool, {}, {1})));
  for (const int64_t axis : axes) {
    is_same = is_same & (Scalar(at.builder(), at.size(x, axis)) == Scalar(at.builder(), target[axis].size));
  }
  Place source = target;
  for (size_t i = 0; i < axes.size(); ++i) {
    auto& [index, size] = source[axes[i]];
    const Scalar from(at.builder(), at.size(x, axes[i]));
    const auto scale = static_cast<float>(op.operands().size() > 2 ? op.operand(2)->constant()->floats()[i] : 0);
    const Scalar step = aligns_corners ? real((from - 1).value()) / real((Scalar(at.builder(), size) - 1).value())
                        : scale > 0    ? Scalar(1 / scale)
                                       : real(from.value()) / real(size);
    const Scalar point = real(index) * step, below = Scalar::apply(expr::kFloorOp, {point});
    const Scalar nearest = aligns_corners ? below + (point - below >= 0.5).cast(DType::F32) : below;
    index = select(is_same, {at.builder(), index}, clamp(nearest.cast(DType::I64), 0, from - 1)).value();
    size = from.value();
  }
  return at.read(x, source);
}

Values resize_gradient(const Backward& g) { return {sum_at(g.dy(), g.applied_to(flat_places(g.x())), g.x())}; }

void infer_interpolate(Inference& c) {
  // These fail on an unknown spelling.
  c.attr(kInterpolationAttr);
  c.attr(kAlignAttr);
  float_tensor(c, 0);
  infer_resize(c);
}

// Each axis is resized by a matrix, which is what the op makes of the identity.
Values interpolate_gradient(const Backward& g) {
  const Ints& axes = g.attr(kAxesAttr);
  const Term changes = g.x().integer(0).like(g.x().shape() != g.y().shape()).total(Reduction::Max);
  Attributes attributes = g.op().attrs();
  attributes.push_back({kAxesAttr, Ints{0, 2}});
  Term sums = g.dy().widened();
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const Term from = g.x().size(axes[i]), to = g.y().size(axes[i]), indices = sums.iota(from);
    // Scales count only if some size changes, so a third axis does if one of those of `x` does.
    Terms operands = {sums.like(indices.unsqueeze({1}) == indices).unsqueeze({2}), sums.list({to, changes + 1})};
    if (g.op().operands().size() > 2) {
      operands.push_back(concat({g.x(2).slice(0, i, i + 1), g.x(2).constant({1}, {0})}));
    }
    const Term weights = Term::build(kInterpolateOp, operands, attributes).at(0, 2), shape = sums.shape();
    const auto [outer, inner] = counts_around(sums, axes[i]);
    const bool is_last = axes[i] == -1 || (sums.type().has_rank() && axes[i] == sums.rank() - 1);
    sums = is_last ? matmul(sums, weights)
                   : matmul(weights.transpose({1, 0}), sums.reshape({outer, to, inner}))
                         .reshape({shape.slice(0, 0, axes[i]), from, shape.from(0, axes[i] + 1)});
  }
  return {g.dy().like(sums).reshape({g.x().shape()})};
}

void infer_sample(Inference& c) {
  float_tensor(c, 0);
  const DType dtype = same_dtype(c, 0, 2);
  const Type &x = c.tensor(0), &points = c.tensor(1);
  if (!x.has_rank() || !points.has_rank()) return c.add_result(Type::unranked(dtype));
  if (x.rank() < 2 || x.rank() > kMaxSampledAxes + 1 || provably_different(points.dim(-1), x.rank() - 1)) {
    fail("cannot sample {} at the points {}", x, points);
  }
  Dims dims = points.dims();
  dims.back() = x.dim(-1);
  c.add_result(x.with_dims(std::move(dims)));
}

Values sample_formula(Builder& b, const Operation&, const Values& operands) {
  return {sampled_by_corners({b, operands[0]}, {b, operands[1]})};
}

void infer_box_pool(Inference& c) {
  check_kind(c, {Reduction::Max, Reduction::Mean});
  const DType dtype = float_tensor(c, 0).dtype();
  const Dim any = Dim::unknown();
  const Dims x = dims_fitting(c, 0, dtype, Dims(4, any));
  const Dim count = dims_fitting(c, 1, dtype, {any, 4})[0];
  dims_fitting(c, 2, DType::I64, {count});
  const Ints& bins = c.attr(kBinsAttr);
  if (bins.size() != 2 || std::min(bins[0], bins[1]) < 1 || std::max(bins[0], bins[1]) > kMaxBins) {
    fail("bins must be 2 values from 1 to {}, found {}", kMaxBins, bracketed(bins));
  }
  c.add_result(Type::tensor(dtype, {count, bins[0], bins[1], x[3]}));
}

// The boxes count as constants.
Values box_pool_gradient(const Backward& g) {
  return {g.x().apply(kBoxPoolGradientOp, {g.x(1), g.x(2), g.dy()}, g.op().attrs())};
}

void infer_box_pool_gradient(Inference& c) {
  Inference forward(c.op(), c.operands());
  infer_box_pool(forward);
  dims_fitting(c, 3, c.tensor(0).dtype(), forward.take_results()[0].type.dims());
  c.add_result(c.tensor(0));
}

}  // namespace

Term sampled_by_corners(const Term& x, const Term& points) {
  const int64_t axes = x.rank() - 1;
  Term sum = x.like(0);
  for (int64_t corner = 0; corner < int64_t{1} << axes; ++corner) {
    Term pixel = x.integer(0), weight = x.like(1);
    for (int64_t axis = 0; axis < axes; ++axis) {
      const int64_t is_above = corner >> axis & 1;
      const Term point = points.at(axis, -1), rest = point - floor(point), index = floor(point) + is_above;
      const Term is_inside = (index >= 0) & (index < x.like(x.size(axis)));
      pixel = pixel * x.size(axis) + pixel.like(select(is_inside, index, 0));
      weight = weight * select(is_inside, is_above ? rest : 1 - rest, 0);
    }
    sum = sum + x.flatten(0, -2).take(pixel) * weight.unsqueeze({-1});
  }
  return sum;
}

float resize_step(int64_t from, int64_t to, float scale, bool aligns_corners) {
  const auto real = [](int64_t x) { return static_cast<float>(x); };
  return aligns_corners ? real(from - 1) / real(to - 1) : scale > 0 ? 1 / scale : real(from) / real(to);
}

void add_sampling_ops(Dialect& dialect) {
  dialect.ops.push_back(
      {.name = kResizeOp,
       .operands = {2, 3},
       .size_operands = {1, 2},
       .attrs = {kAxesAttr, {kAlignCornersAttr, false}},
       .traits = Trait::AlongAxes | Trait::Repeats,
       .infer = infer_resize,
       .gradient = gradient_by<resize_gradient>,
       .element = resized_element,
       .operand_names = {"x", "sizes", "scales"},
       .summary =
           "Nearest-neighbour resizing. Index i reads `floor(i / scale)`, where a scale that is absent or not positive "
           "is new size / old size; with `align_corners` it reads `round(i * (old - 1) / (new - 1))`."});
  dialect.ops.push_back(
      {.name = kInterpolateOp,
       .operands = {2, 3},
       .size_operands = {1, 2},
       .attrs = {kAxesAttr,
                 {kInterpolationAttr, Interpolation::Linear},
                 {kAlignAttr, Alignment::Centres},
                 {kSingleHasNoStepAttr, false}},
       .traits = Trait::AlongAxes,
       .infer = infer_interpolate,
       .gradient = gradient_by<interpolate_gradient>,
       .operand_names = {"x", "sizes", "scales"},
       .summary = "Linear or cubic resizing, with scales as for `resize`. With `step = 1 / scale`, index i reads at `i "
                  "* step` when `align` is starts, at `(i + 1/2) * step - 1/2` for centres, and at `i * (old - 1) / "
                  "(new - 1)` for corners. With `single_has_no_step`, a new size of 1 has step 0. The edges repeat "
                  "outwards. The cubic is Keys's, with a = -3/4."});
  dialect.ops.push_back({.name = kSampleOp,
                         .operands = 2,
                         .infer = infer_sample,
                         .is_sensitive = always,
                         .gradient_formula = sample_formula,
                         .operand_names = {"x", "points"},
                         .summary = "The channels of `x[n axes..., channels]` at each of `points[..., n]`, linear "
                                    "along each axis. Outside `x` are zeros."});
  const std::vector<AttrDef> binning = {kKindAttr, kBinsAttr, {kSamplesAttr, 0}};
  dialect.ops.push_back(
      {.name = kBoxPoolOp,
       .operands = 3,
       .attrs = binning,
       .infer = infer_box_pool,
       .gradient = gradient_by<box_pool_gradient>,
       .is_sensitive = always,
       .operand_names = {"x", "boxes", "images"},
       .summary = "ROI pooling of `x[image, height, width, channels]`: cuts each of `boxes[box, (left, top, width, "
                  "height)]`, in `images[box]`, into `bins`. The kind max is over the pixels that a bin touches. The "
                  "kind mean is over a grid of bilinear samples, `samples` on a side or else one to a pixel, for which "
                  "the edges reach one pixel outwards. An empty bin gives 0."});
  dialect.ops.push_back({.name = kBoxPoolGradientOp,
                         .operands = 4,
                         .attrs = binning,
                         .infer = infer_box_pool_gradient,
                         .is_sensitive = always,
                         .operand_names = {"x", "boxes", "images", "dy"},
                         .summary = "The gradient of `x` in a `box_pool`."});
}

}  // namespace pirogue::tensor
