#include "dialects/tensor/patches.h"

#include <algorithm>
#include <cmath>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/window.h"

namespace pirogue::tensor {

Term Sliding::indices(const Term& size, const Term& kernel, const Term& pad_before, const Term& pad_after) const {
  const Term slack = size + pad_before + pad_after - ((kernel - 1) * dilation + 1);
  const Term last = (rounds_up ? min(slack + (stride - 1), size + pad_before - 1) : slack) / stride;
  return (size.iota(kernel) * dilation).unsqueeze({1}) + (size.iota(last + 1) * stride - pad_before);
}

bool Sliding::is_as_pool(int64_t kernel, int64_t pad_before, int64_t pad_after) const {
  return dilation == 1 && std::max(pad_before, pad_after) < kernel && (!rounds_up || pad_after + stride <= kernel);
}

Term pixel_count(const Terms& sizes) {
  Term count = sizes[0];
  for (size_t i = 1; i < sizes.size(); ++i) count = count * sizes[i];
  return count;
}

Term pixel_table(const Terms& sizes, const Terms& indices) {
  const int64_t count = std::ssize(sizes);
  Term table = sizes[0].like(0), is_inside = table == 0;
  for (int64_t i = 0; i < count; ++i) {
    Ints others = iota(0, 2 * count);
    std::erase_if(others, [&](int64_t axis) { return axis % count == i; });
    const Term own = indices[i].unsqueeze(others);
    table = table * sizes[i] + own;
    is_inside = is_inside & (own >= 0) & (own < sizes[i]);
  }
  return select(is_inside, table, pixel_count(sizes)).flatten(0, count - 1);
}

Term patches(const Term& x, const Term& table, double filler) {
  const Term rows = x.flatten(2).transpose({2, 0, 1});
  const Term pixels = concat({rows, x.filled({1, x.shape(0, 2)}, filler)});
  return pixels.take(table).move_axis(-1, 0).move_axis(-1, 0);
}

Term argmax_pixels(const Term& x, const Term& table, const Term& maxima, NanPixel nan) {
  const Term taps = patches(x, table, -INFINITY);
  Term candidates = select(taps == maxima.unsqueeze({2}), table, pixel_count(x.sizes(2)));
  // Where there is a NaN no tap equals the maximum, and the least of the negated indices is the last.
  if (nan != NanPixel::None) candidates = select(is_nan(taps), nan == NanPixel::First ? table : -table, candidates);
  return abs(candidates.reduce(Reduction::Min, {2}).squeeze({2}));
}

Term sum_patches(const Term& x, const Term& table, const Terms& sizes) {
  const Term indices = table.flatten(1), pixels = pixel_count(sizes), channels = x.size(1) / table.size(0);
  const Term sums = x.filled({x.size(0), channels, pixels + 1}, 0)
                        .scatter(Reduction::Sum, indices, x.reshape({x.size(0), channels, indices.shape()}), 2);
  return sums.slice(2, 0, pixels).reshape({x.size(0), channels, x.list(sizes)});
}

// Samples the image where each tap has moved to, and applies the filter to those as a 1x1 convolution.
Term deformed_conv(const Term& x, const Term& filter, const Terms& indices, const Term& offsets,
                   const std::optional<Term>& mask, int64_t parts, int64_t groups) {
  const Term images = x.size(0), height = indices[0].size(1), width = indices[1].size(1);
  // As [image, height, width, kernel height, kernel width, part, values].
  const auto per_tap = [&](const Term& each, int64_t values) {
    return x.like(each)
        .reshape({images, parts, filter.size(2), filter.size(3), values, height, width})
        .transpose({0, 5, 6, 2, 3, 1, 4});
  };
  const Terms shifts = per_tap(offsets, 2).split(-1, 2);
  const Term planes = x.like(x.iota(images * parts)).reshape({images, 1, 1, 1, 1, parts, 1});
  const Term points = concat(
      {planes.broadcast({shifts[0].shape()}), shifts[0] + x.like(indices[0]).transpose({1, 0}).unsqueeze({1, 3, 4, 5}),
       shifts[1] + x.like(indices[1]).transpose({1, 0}).unsqueeze({1, 3, 4})},
      -1);
  const Term source = x.transpose({0, 2, 3, 1})
                          .reshape({images, x.size(2), x.size(3), parts, x.size(1) / parts})
                          .move_axis(3, 1)
                          .flatten(0, 1);
  Term samples = Term::build(kSampleOp, {source, points});
  if (mask) samples = samples * per_tap(*mask, 1);
  const Term columns = samples.reshape({images, height, width, filter.size(2) * filter.size(3), groups, filter.size(1)})
                           .move_axis(4, 3)
                           .flatten(3);
  const Term result = Term::build(kConvOp, {columns, filter.move_axis(1, -1).flatten(1).unsqueeze({2, 3})},
                                  {{kGroupsAttr, groups}, {kStridesAttr, Ints{1, 1}}, {kLayoutAttr, kChannelsLast}});
  return result.move_axis(-1, 1);
}

}  // namespace pirogue::tensor
