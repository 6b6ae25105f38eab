// Ops built on im2col: they address the pixels under each position of a sliding window.

#include "dialects/paddle/ops/patches.h"

#include <algorithm>
#include <cmath>

#include "dialects/paddle/ops/random.h"
#include "dialects/paddle/ops/segments.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/patches.h"

namespace pirogue::paddle {
namespace {

/// An attribute with one value for each of `count` axes.
Ints per_axis(const Lowering& l, std::string_view attr_name, size_t count, int64_t least) {
  constexpr int64_t kLargest = 1 << 24;
  Ints values = l.has_attr(attr_name) ? l.ints(attr_name) : Ints(count, least);
  const auto fits = [&](int64_t value) { return value >= least && value <= kLargest; };
  if (values.size() != count || !std::ranges::all_of(values, fits)) l.refuse(attr_name);
  return values;
}

/// For each axis, the input coordinates [kernel, output] that the windows read, some of them in the padding.
/// `paddings` has one value for each axis, or all those before and then all those after.
Terms window_places(const Lowering& l, const Terms& sizes, const Terms& kernel, bool round_up = false) {
  const size_t count = sizes.size();
  const Ints strides = per_axis(l, "strides", count, 1), dilations = per_axis(l, "dilations", count, 1);
  const Ints pads = per_axis(l, "paddings", l.ints("paddings").size() == count ? count : 2 * count, 0);
  Terms places;
  for (size_t i = 0; i < count; ++i) {
    const Term taps = sizes[i].like(kernel[i]);
    const Term slack = sizes[i] + (pads[i] + pads[pads.size() - count + i]) - (taps - 1) * dilations[i] - 1;
    // As in `tensor.pool`, a window may overhang the whole image by less than a stride.
    const Term outputs = (round_up ? slack + (strides[i] - 1) : max(slack, 0)) / strides[i] + 1;
    const Term starts = taps.iota(outputs).checked(slack > -strides[i], "the window does not fit the image");
    places.push_back((taps.iota(taps) * dilations[i]).unsqueeze({1}) + (starts * strides[i] - pads[i]));
  }
  return places;
}

/// The same for `bins` bins of adaptive pooling. Shorter bins are padded with -1.
Term bin_places(const Term& size, int64_t bins) {
  const Term edges = size.iota(bins) * size;
  const Term places = size.iota(size / bins + 2).unsqueeze({1}) + edges / bins;
  return select(places * bins < edges + size, places, -1);
}

Term window_table(const Lowering& l, const Terms& sizes, std::string_view kernel_attr, bool round_up = false) {
  const Ints kernel = per_axis(l, kernel_attr, sizes.size(), 1);
  return pixel_table(sizes, window_places(l, sizes, {kernel.begin(), kernel.end()}, round_up));
}

Values unfold(Lowering& l) {
  const Term x = term(l, "X", 4);
  return {patches(x, window_table(l, x.sizes(2), "kernel_sizes"), 0).flatten(3).flatten(1, 2)};
}

Values im2sequence(Lowering& l) {
  const Term x = term(l, "X", 4), columns = patches(x, window_table(l, x.sizes(2), "kernels"), 0).flatten(3);
  return {columns.flatten(1, 2).transpose({0, 2, 1}).flatten(0, 1),
          Segments::even(x.size(0), columns.size(3)).offsets()};
}

Values fold(Lowering& l) {
  const Term x = term(l, "X", 3);
  Terms sizes;
  for (const int64_t size : per_axis(l, "output_sizes", 2, 1)) sizes.push_back(x.size(0).like(size));
  return {sum_patches(x, window_table(l, sizes, "kernel_sizes"), sizes)};
}

/// The maxima, and the table of the pixels that each is taken from.
std::pair<Term, Term> maxima(Lowering& l, const Term& x) {
  const Terms sizes = x.sizes(2);
  const Ints axes = tensor::iota(2, x.rank());
  if (l.flag("global_pooling") || l.flag("adaptive")) {
    const Ints bins = l.flag("global_pooling") ? Ints(axes.size(), 1) : per_axis(l, "ksize", axes.size(), 1);
    Terms places;
    for (size_t i = 0; i < bins.size(); ++i) places.push_back(bin_places(sizes[i], bins[i]));
    return {
        Term::build(tensor::kAdaptivePoolOp, {x}, {{kKindAttr, Reduction::Max}, {kAxesAttr, axes}, {kBinsAttr, bins}}),
        pixel_table(sizes, places)};
  }
  if (per_axis(l, "dilations", axes.size(), 1) != Ints(axes.size(), 1)) l.refuse("dilations");
  Ints pads;
  for (const int64_t pad : per_axis(l, "paddings", axes.size(), 0)) pads.insert(pads.end(), {pad, pad});
  const Attributes attributes = {{kKindAttr, Reduction::Max},
                                 {"kernel", l.ints("ksize")},
                                 {"strides", l.ints("strides")},
                                 {"pads", pads},
                                 {"round_up", l.flag("ceil_mode")}};
  return {Term::build(tensor::kPoolOp, {x}, attributes), window_table(l, sizes, "ksize", l.flag("ceil_mode"))};
}

int64_t image_rank(const Lowering& l) { return l.row().target == "3d" ? 5 : 4; }

Values max_pool_with_index(Lowering& l) {
  const Term x = term(l, "X", image_rank(l)), none = pixel_count(x.sizes(2));
  const auto [highest, table] = maxima(l, x);
  const Term first = argmax_pixels(x, table, highest, tensor::NanPixel::None);
  return {highest, select(first == none, -1, first).cast(DType::I32)};
}

Values unpool(Lowering& l) {
  if (l.text("unpooling_type") != "max") l.refuse("unpooling_type");
  if (is_channels_last(l, "data_format")) l.refuse("data_format");
  const Term x = term(l, "X", image_rank(l)), stated(l, l.sizes("output_size"));
  const size_t count = x.rank() - 2;
  Terms sizes;
  for (size_t i = 0; i < count; ++i) {
    const int64_t overhang = per_axis(l, "ksize", count, 1)[i] - 2 * per_axis(l, "paddings", count, 0)[i];
    sizes.push_back(stated.type().dim(0) == 0 ? (x.size(2 + i) - 1) * per_axis(l, "strides", count, 1)[i] + overhang
                                              : stated.take(stated.size(0) - (count - i)));
  }
  const Term planes = x.flatten(2).flatten(0, 1), pixels = pixel_count(sizes);
  const Term indices = term(l, "Indices").cast(DType::I64).reshape({planes.shape()});
  const Term places = indices.checked((indices >= 0) & (indices < pixels), "an index is outside the output") +
                      (planes.places(0) * pixels).unsqueeze({1});
  sizes.insert(sizes.begin(), {x.size(0), x.size(1)});
  return {x.filled({planes.size(0) * pixels}, 0).scatter(Reduction::Set, places, planes).reshape(sizes)};
}

Values deformable_conv(Lowering& l) {
  const Term input = term(l, "Input", 4), x = input.as_real(), filter = x.like(term(l, "Filter", 4));
  const int64_t parts = positive(l, "deformable_groups"), groups = positive(l, "groups");
  const Terms places = window_places(l, x.sizes(2), filter.sizes(2));
  return {input.like(deformed_conv(x, filter, places, term(l, "Offset", 4), optional_term(l, "Mask"), parts, groups))};
}

std::vector<AttrDef> with_steps(std::vector<AttrDef> attrs, size_t count = 2) {
  attrs.insert(attrs.end(), {{"strides", Ints(count, 1)}, {"paddings", Ints(count, 0)}, {"dilations", Ints(count, 1)}});
  return attrs;
}

/// The pixels [tap, bin] of Graham's pseudo-random bins on one axis, in Paddle's f32. Shorter bins are padded with -1.
Term fractional_places(const Term& size, int64_t bins, int64_t kernel, const Term& draw) {
  const Term real = draw.like(size), step = (real - kernel) / std::max<int64_t>(bins - (kernel > 0), 1),
             whole = floor(real / bins);
  const Term shift = kernel > 0 ? draw : draw * min((whole + 2) / step - 1, (real + 1 - whole) / step - (bins - 1));
  const Term edges = size.like((draw.like(size.iota(bins + 1)) + shift) * step) - size.like(shift * step);
  const Term starts = edges.slice(0, 0, bins), ends = kernel > 0 ? starts + kernel : edges.from(0, 1);
  const Term places = size.iota(kernel > 0 ? Term(kernel) : size / bins + 2).unsqueeze({1}) + starts;
  return select(places < ends, places, -1);
}

// A `random_u` of 0 asks for a draw.
Values fractional_max_pool(Lowering& l) {
  const Term x = term(l, "X", image_rank(l));
  const Terms sizes = x.sizes(2);
  const Ints bins = per_axis(l, "output_size", sizes.size(), 1), kernel = per_axis(l, "kernel_size", sizes.size(), 0);
  if (l.real("random_u") < 0 || l.real("random_u") >= 1) l.refuse("random_u");
  const Term draw = l.real("random_u") == 0 ? uniform_draws(l, x.integers({})).cast(DType::F32)
                                            : x.with(tensor::scalar(l, DType::F32, l.real("random_u")));
  Terms places;
  for (size_t i = 0; i < sizes.size(); ++i) places.push_back(fractional_places(sizes[i], bins[i], kernel[i], draw));
  const Term table = pixel_table(sizes, places),
             highest = patches(x, table, -INFINITY).reduce(Reduction::Max, {2}).squeeze({2});
  return {highest, argmax_pixels(x, table, highest, tensor::NanPixel::First).cast(DType::I32), next_counter(l)};
}

Row fractional_row(std::string_view type, size_t count) {
  Row row = drawing({"",
                     {"X"},
                     {"Out", "Mask"},
                     {{"output_size", Kind::Ints}, {"kernel_size", Ints(count, 0)}, {"random_u", 0.0}},
                     fractional_max_pool},
                    type, read_only());
  row.target = count == 3 ? "3d" : "";
  return row;
}

}  // namespace

Rows patch_rows() {
  const AttrDef ksize = {"ksize", Kind::Ints}, kernel_sizes = {"kernel_sizes", Kind::Ints};
  const std::vector<AttrDef> pooling = {ksize, {"global_pooling", false}, {"adaptive", false}, {"ceil_mode", false}};
  const std::vector<AttrDef> unpooling = {
      ksize, {"unpooling_type", "max"}, {"output_size", Ints{}}, {"data_format", "NCHW"}};
  const std::vector<AttrDef> deforming = with_steps({{"groups", 1}, {"deformable_groups", 1}});
  return {
      {"unfold", {"X"}, {"Y"}, with_steps({kernel_sizes}), unfold},
      {"fold", {"X"}, {"Y"}, with_steps({kernel_sizes, {"output_sizes", Kind::Ints}}), fold},
      {"im2sequence",
       {"X"},
       {"Out", "Out.lod"},
       with_steps({{"kernels", Kind::Ints}}),
       im2sequence,
       {"(X, _) {out_stride~[1], -dilations}", "{-dilations}"}},
      {"max_pool2d_with_index",
       {"X"},
       {"Out", "Mask"},
       with_steps(pooling),
       max_pool_with_index,
       {"{kernel_size=ksize, -dilations}", "{-ceil_mode, -dilations}"}},
      {"max_pool3d_with_index",
       {"X"},
       {"Out", "Mask"},
       with_steps(pooling, 3),
       max_pool_with_index,
       {"{kernel_size=ksize, -dilations}", "{-ceil_mode, -dilations}"},
       "3d"},
      {"unpool",
       {"X", "Indices", "output_size"},
       {"Out"},
       with_steps(unpooling),
       unpool,
       {"(X, Indices, @output_size) {padding=paddings, -unpooling_type, -dilations}", "{-dilations}"}},
      {"unpool3d",
       {"X", "Indices", "output_size"},
       {"Out"},
       with_steps(unpooling, 3),
       unpool,
       {"(X, Indices) {-unpooling_type, -dilations}", "{-unpooling_type, -dilations}"},
       "3d"},
      {"deformable_conv",
       {"Input", "Offset", "Filter", "Mask"},
       {"Output"},
       deforming,
       deformable_conv,
       {"(Input, Offset, Filter, Mask) {im2col_step~1}", "{im2col_step~1}"}},
      {"deformable_conv_v1",
       {"Input", "Offset", "Filter"},
       {"Output"},
       deforming,
       deformable_conv,
       {"deformable_conv(Input, Offset, Filter, _) {im2col_step~1}", "{im2col_step~1}"}},
      fractional_row("fractional_max_pool2d", 2),
      fractional_row("fractional_max_pool3d", 3),
  };
}

}  // namespace pirogue::paddle
