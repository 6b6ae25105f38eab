// Pooling, and its inverse.

#include <algorithm>

#include "dialects/tensor/margins.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/patches.h"
#include "dialects/tensor/quantization.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/table.h"
#include "translator/onnx/read/windows.h"

namespace pirogue::onnx::reading {
namespace {

/// Whether `tensor.pool` has the same windows and divisors.
bool is_plain(const Window& window, bool counts_pads) {
  if (window.auto_pad == "SAME_LOWER" || (window.is_same() && counts_pads)) return false;
  for (int64_t axis = 0; axis < window.count(); ++axis) {
    const int64_t before = window.pads[axis], after = window.pads[window.count() + axis];
    if (!window.sliding(axis).is_as_pool(window.kernel[axis], before, after) || (counts_pads && before != after)) {
      return false;
    }
  }
  return true;
}

Term plain_pool(const Term& x, const Window& window, Reduction kind, bool counts_pads) {
  const bool is_padded = std::ranges::any_of(window.pads, std::identity());
  return x.apply(tensor::kPoolOp, {},
                 {{kKindAttr, kind},
                  {kKernelAttr, window.kernel},
                  {kStridesAttr, window.strides},
                  {kPadsAttr, window.paired_pads()},
                  {kSamePaddingAttr, window.is_same()},
                  {kRoundUpAttr, window.rounds_up},
                  {kCountPadsAttr, counts_pads && is_padded}});
}

Term table_of(const Term& x, const Window& window) { return pixel_table(x.sizes(2), window.places(x.sizes(2))); }

Term window_sums(const Term& x, const Window& window) {
  return patches(x, table_of(x, window), 0).reduce(Reduction::Sum, {2}).squeeze({2});
}

Terms average_pool(Call& c) {
  const Window window(c);
  const bool counts_pads = c.flag("count_include_pad");
  // ONNX's tests count such a window's overhang, and ONNX Runtime does not.
  if (counts_pads && window.rounds_up && std::ranges::max(window.dilations) > 1) {
    c.refuse_because("count_include_pad with both ceil_mode and dilations is not supported");
  }
  if (is_plain(window, counts_pads)) return {plain_pool(c[0], window, Reduction::Mean, counts_pads)};
  const Term x = c[0].with_rank(window.count() + 2).widened();
  const Terms places = window.places(x.sizes(2));
  Term counts = x.integer(1);
  for (int64_t axis = 0; axis < window.count(); ++axis) {
    const Term size = x.size(2 + axis), own = places[axis];
    const Term is_counted = counts_pads ? own < size + window.margins(size, axis).second : (own >= 0) & (own < size);
    counts = counts.unsqueeze({-1}) * counts.like(is_counted).reduce(Reduction::Sum, {0}).flatten();
  }
  return {c[0].like(window_sums(x, window) / x.like(counts))};
}

/// The flat index into `x` of each of `highest`.
Term places_of_maxima(const Call& c, const Term& x, const Window& window, const Term& highest) {
  const Term count = pixel_count(x.sizes(2));
  Term pixels = argmax_pixels(x, table_of(x, window), highest, tensor::NanPixel::First);
  if (c.flag("storage_order")) {
    Term rest = std::exchange(pixels, x.integer(0));
    for (int64_t axis = x.rank() - 1; axis >= 2; --axis) {
      pixels = pixels * x.size(axis) + rest % x.size(axis);
      rest = rest / x.size(axis);
    }
  }
  return pixels + (x.iota(x.size(0) * x.size(1)) * count).reshape({x.shape(0, 2), c.list(Ints(window.count(), 1))});
}

Terms max_pool(Call& c) {
  const Window window(c);
  const Term image = c[0].with_rank(window.count() + 2);
  if (tensor::is_8_bits(image.dtype()) && is_plain(window, false) && !c.wants(1)) {
    return {plain_pool(image, window, Reduction::Max, false)};
  }
  const Term x = is_float(image.dtype()) ? image : image.as_real();
  const Term highest = is_plain(window, false)
                           ? plain_pool(x, window, Reduction::Max, false)
                           : patches(x, table_of(x, window), -kInfinity).reduce(Reduction::Max, {2}).squeeze({2});
  if (!c.wants(1)) return {image.like(highest)};
  return {image.like(highest), places_of_maxima(c, x, window, highest)};
}

Term norm(const Call& c, const Term& x, const std::function<Term(const Term&)>& sum) {
  const auto order = static_cast<double>(c.positive("p", 2));
  return x.like(pow(sum(pow(abs(x.widened()), order)), 1 / order));
}

Terms lp_pool(Call& c) {
  const Window window(c);
  return {norm(c, c[0].with_rank(window.count() + 2), [&](const Term& x) { return window_sums(x, window); })};
}

Term over_pixels(const Term& x, Reduction kind) { return x.rank() > 2 ? x.reduce(kind, tensor::iota(2, x.rank())) : x; }

Terms global_average_pool(Call& c) { return {over_pixels(c[0], Reduction::Mean)}; }
Terms global_max_pool(Call& c) { return {over_pixels(c[0], Reduction::Max)}; }
Terms global_lp_pool(Call& c) {
  return {norm(c, c[0], [](const Term& x) { return over_pixels(x, Reduction::Sum); })};
}

// ONNX's reference reads the indices against the shape that the attributes give, and ONNX Runtime against output_shape.
// The specification and MaxPool agree with the latter.
Terms max_unpool(Call& c) {
  const Window window(c);
  const Term x = c[0].with_rank(window.count() + 2);
  Terms sizes = {x.shape(0, 2)};
  for (int64_t axis = 0; axis < window.count(); ++axis) {
    const auto [before, after] = window.margins(x.size(2 + axis), axis);
    sizes.push_back((x.size(2 + axis) - 1) * window.strides[axis] + window.kernel[axis] - before - after);
  }
  const Term shape = c.has(2) ? c[2] : x.list(sizes);
  return {x.filled({shape}, 0).flatten().scatter(Reduction::Set, c[1], x).reshape({shape})};
}

}  // namespace

Rows pooling_rows() {
  return {{"AveragePool", average_pool, 1, "auto_pad ceil_mode dilations kernel_shape pads strides count_include_pad"},
          {"MaxPool", max_pool, 1, "auto_pad ceil_mode dilations kernel_shape pads strides storage_order"},
          {"LpPool", lp_pool, 1, "auto_pad ceil_mode dilations kernel_shape pads strides p"},
          {"GlobalAveragePool", global_average_pool},
          {"GlobalMaxPool", global_max_pool},
          {"GlobalLpPool", global_lp_pool, 1, "p"},
          {"MaxUnpool", max_unpool, 3, "kernel_shape pads strides"}};
}

}  // namespace pirogue::onnx::reading
