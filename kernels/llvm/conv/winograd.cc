#include "kernels/llvm/conv/winograd.h"

#include <cfloat>
#include <cmath>

#include "kernels/llvm/conv/winograd_generator.h"
#include "support/halves.h"
#include "support/magnitude.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

constexpr int64_t kMinChannels = 16, kMinPatches = 16;
/// Weights up to this stay in a core's second cache, beside a small block. Larger ones are divided among the threads.
constexpr int64_t kMaxPrivateBytes = 640 << 10;
constexpr int64_t kTilesInPrivateBlock = 2, kTilesInSharedBlock = 10;
static_assert(kTilesInSharedBlock * kMaxTileRows <= kMaxBlockRows);

int64_t patches_along(const tensor::WindowAxis& axis) { return (axis.output.value() + kPatchSide - 1) / kPatchSide; }
int64_t whole_vectors(int64_t count) { return (count + float_lanes() - 1) / float_lanes() * float_lanes(); }

/// One output channel's filter, [inputs, 3, 3], as [36, inputs].
void transform_filter(const float* filter, int64_t inputs, float* to) {
  for (int64_t input = 0; input < inputs; ++input, filter += 9) {
    std::array<std::array<double, kWindowSide>, 3> lines;
    for (size_t y = 0; y < 3; ++y) lines[y] = transform_taps(filter[3 * y], filter[3 * y + 1], filter[3 * y + 2]);
    for (int64_t x = 0; x < kWindowSide; ++x) {
      const auto column = transform_taps(lines[0][x], lines[1][x], lines[2][x]);
      for (int64_t y = 0; y < kWindowSide; ++y) {
        to[(y * kWindowSide + x) * inputs + input] = static_cast<float>(column[y]);
      }
    }
  }
}

/// Whether all are whole numbers, or small multiples of one power of two.
bool is_fixed_point(std::span<const float> weights, float largest) {
  constexpr int kBits = 10;
  const double unit = std::min(std::ldexp(1.0, std::ilogb(largest) - kBits), 1.0);
  return std::ranges::all_of(weights, [=](float weight) { return std::fmod(weight, unit) == 0; });
}

/// Whether a quarter of one output channel's weights repeat, but for their signs, those of the input channel before.
bool is_repetitive(const float* filter, int64_t count) {
  // A sample that comes to each of the nine taps in turn.
  constexpr int64_t kStep = 5;
  int64_t repeats = 0;
  for (int64_t i = 9; i < count; i += kStep) repeats += std::abs(filter[i]) == std::abs(filter[i - 9]);
  return 4 * kStep * repeats >= count;
}

}  // namespace

/// One set of shapes.
class Winograd::Run {
 public:
  Run(const Winograd& layer, const tensor::Window& window, Direct direct)
      : layer_(layer),
        direct_(std::move(direct)),
        y_(axis_of(window.axes[0])),
        x_(axis_of(window.axes[1])),
        patches_(window.batch.value() * y_.patches * x_.patches),
        is_shared_(layer.packed_.byte_size() > kMaxPrivateBytes),
        block_((is_shared_ ? kTilesInSharedBlock : kTilesInPrivateBlock) * layer.gemm_.tile_rows()),
        shares_(is_shared_ ? 1 : workers_for(patches_ + block_ - 1, block_)),
        rows_(multiples(block_, whole_vectors(layer.inputs_))),
        // An odd number of cache lines, so that the 36 rows of a patch fall into different sets.
        spread_step_(whole_cache_lines(block_ * whole_vectors(layer.inputs_) * sizeof(float)) / sizeof(float) |
                     kLineFloats),
        product_step_(whole_cache_lines(block_ * whole_vectors(layer.outputs_) * sizeof(float)) / sizeof(float) |
                      kLineFloats) {}

  size_t scratch_bytes() const { return transform_bytes() + patches_ * sizeof(bool); }

  void operator()(const Call& call) const {
    share_tasks((patches_ + block_ - 1) / block_, shares_, [&](int64_t worker, int64_t block) {
      float* spread = static_cast<float*>(call.scratch) + worker * kWindowArea * (spread_step_ + product_step_);
      compute(call, {block * block_, std::min((block + 1) * block_, patches_)}, spread,
              spread + kWindowArea * spread_step_);
    });
    if (const std::vector<Range> pixels = unbalanced_pixels(call); !pixels.empty()) direct_(call, pixels);
  }

 private:
  static constexpr int64_t kLineFloats = kCacheLine / sizeof(float);

  struct Axis {
    int64_t input, output, pad, patches;
  };
  static Axis axis_of(const tensor::WindowAxis& axis) {
    return {axis.input.value(), axis.output.value(), axis.pad_before.value(), patches_along(axis)};
  }

  struct Corner {
    int64_t image, y, x;
  };
  Corner corner_of(int64_t patch) const {
    return {patch / x_.patches / y_.patches, patch / x_.patches % y_.patches * kPatchSide,
            patch % x_.patches * kPatchSide};
  }

  size_t transform_bytes() const { return shares_ * kWindowArea * (spread_step_ + product_step_) * sizeof(float); }
  /// A flag for each patch.
  bool* balanced(const Call& call) const { return static_cast<bool*>(call.scratch) + transform_bytes(); }

  /// In each line, from the first patch that is not balanced to the last.
  std::vector<Range> unbalanced_pixels(const Call& call) const {
    std::vector<Range> pixels;
    const bool *flags = balanced(call), *end = flags + patches_;
    for (const bool* first = std::find(flags, end, false); first != end;) {
      const Corner corner = corner_of(first - flags);
      const bool *row_end = first + x_.patches - corner.x / kPatchSide, *last = row_end;
      while (last[-1]) --last;
      const int64_t width = std::min((last - first) * kPatchSide, x_.output - corner.x);
      for (int64_t y = corner.y; y < std::min(corner.y + kPatchSide, y_.output); ++y) {
        const int64_t start = (corner.image * y_.output + y) * x_.output + corner.x;
        pixels.push_back({start, start + width});
      }
      first = std::find(row_end, end, false);
    }
    return pixels;
  }

  template <class Body>
  void for_each(int64_t count, const Body& body) const {
    share_tasks(count, is_shared_ ? ThreadLimit::current() : 1, [&](int64_t /*worker*/, int64_t i) { body(i); });
  }

  void compute(const Call& call, Range patches, float* spread, float* products) const {
    const Gemm& gemm = layer_.gemm_;
    const int64_t width = whole_vectors(layer_.outputs_);
    for_each(patches.size(), [&](int64_t i) {
      balanced(call)[patches.begin + i] = transform_window(call, corner_of(patches.begin + i), spread + rows_[i]);
    });
    // A tile's spare rows are the first again: what scratch memory holds could be slow to multiply.
    std::array<int64_t, kMaxBlockRows> rows{};
    std::copy_n(rows_.begin(), patches.size(), rows.begin());
    for_each(kWindowArea, [&](int64_t place) {
      const Rows left = {spread + place * spread_step_, rows.data(), patches.size(), &kOneSegment, 1, layer_.inputs_};
      gemm(left, floats_of(layer_.packed_) + place * layer_.inputs_ * gemm.padded_columns(), {0, gemm.panel_count()},
           {reinterpret_cast<std::byte*>(products + place * product_step_)});
    });
    for_each(patches.size(),
             [&](int64_t i) { transform_patch(call, corner_of(patches.begin + i), products + i * width); });
  }

  bool transform_window(const Call& call, Corner corner, float* to) const {
    const auto pixel_bytes = static_cast<int64_t>(layer_.inputs_ * size_of(layer_.epilogue_.dtype()));
    WindowTransform transform;
    auto* pixel = transform.pixels.begin();
    for (int64_t y = corner.y - y_.pad; y < corner.y - y_.pad + kWindowSide; ++y) {
      for (int64_t x = corner.x - x_.pad; x < corner.x - x_.pad + kWindowSide; ++x) {
        const bool is_inside = y >= 0 && y < y_.input && x >= 0 && x < x_.input;
        *pixel++ = is_inside ? static_cast<const std::byte*>(call.inputs[0]) +
                                   ((corner.image * y_.input + y) * x_.input + x) * pixel_bytes
                             : layer_.zeros_.data();
      }
    }
    // The middle four pixels, or the image's last where it ends before them.
    const int64_t last_y = y_.input - 1 - corner.y + y_.pad, last_x = x_.input - 1 - corner.x + x_.pad;
    for (int64_t i = 0; i < 4; ++i) {
      transform.witnesses[i] =
          transform.pixels[std::min(2 + i / 2, last_y) * kWindowSide + std::min(2 + i % 2, last_x)];
    }
    std::tie(transform.channels, transform.to, transform.to_step, transform.most) =
        std::tuple(layer_.inputs_, to, spread_step_, layer_.most_input_);
    return reinterpret_cast<WindowFunction>(layer_.window_transform_->entry)(&transform);
  }

  void transform_patch(const Call& call, Corner corner, const float* from) const {
    const Epilogue& epilogue = layer_.epilogue_;
    const PatchTransform transform = {
        from,
        product_step_,
        layer_.outputs_,
        floats_of(layer_.parameters_),
        epilogue.advanced(epilogue.target(call),
                          ((corner.image * y_.output + corner.y) * x_.output + corner.x) * layer_.outputs_),
        x_.output * layer_.outputs_,
        std::min(kPatchSide, y_.output - corner.y),
        std::min(kPatchSide, x_.output - corner.x)};
    reinterpret_cast<void (*)(const PatchTransform*)>(layer_.patch_transform_->entry)(&transform);
  }

  const Winograd& layer_;
  Direct direct_;
  Axis y_, x_;
  int64_t patches_;
  bool is_shared_;
  int64_t block_, shares_;
  Ints rows_;
  int64_t spread_step_, product_step_;
};

bool Winograd::pays(const tensor::Window& window) {
  const auto is_plain = [](const tensor::WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1 && axis.input != 0 &&
           std::max(axis.pad_before.value(), axis.pad_after.value()) < 3;
  };
  if (!std::ranges::all_of(window.axes, is_plain)) return false;
  const int64_t patches = patches_along(window.axes[0]) * patches_along(window.axes[1]);
  // At least half of what the patches cover is kept. The batch has no say, so that it does not change an image's
  // answer.
  const bool is_filled =
      2 * (window.axes[0].output * window.axes[1].output).value() >= patches * kPatchSide * kPatchSide;
  return is_filled && patches >= kMinPatches &&
         std::min(window.input_channels.value(), window.output_channels.value()) >= kMinChannels;
}

bool Winograd::is_safe_for(const Tensor& filter) {
  constexpr float kMaxWeight = 0x1p60;
  const Tensor wide = in_f32(filter);
  const std::span<const float> weights(floats_of(wide), wide.size());
  const float largest = largest_magnitude(weights.data(), wide.size());
  if (largest == 0 || std::isnan(largest) || largest >= kMaxWeight || is_fixed_point(weights, largest)) return false;
  const int64_t count = wide.size() / wide.shape()[0];
  for (int64_t first = 0; first < wide.size(); first += count) {
    if (is_repetitive(&weights[first], count) && largest_magnitude(&weights[first], count) > 0) return false;
  }
  return true;
}

Winograd::Winograd(const Tensor& filter, const Epilogue& epilogue)
    : epilogue_(epilogue),
      inputs_(filter.shape()[1]),
      outputs_(filter.shape()[0]),
      gemm_(whole_vectors(outputs_), Epilogue::none()),
      packed_(DType::F32, {kWindowArea, gemm_.padded_columns(), inputs_}),
      parameters_(pack_parameters(epilogue, outputs_)),
      zeros_(Tensor::of_floats(DType::F32, {inputs_}, Floats(inputs_))),
      window_transform_(
          compile(fmt::format("window transform {}", epilogue.dtype()),
                  [&](llvm::Module& module) { return generate_window_transform(epilogue.dtype(), module); })),
      patch_transform_(compile("patch transform " + epilogue.key(),
                               [&](llvm::Module& module) { return generate_patch_transform(epilogue, module); })) {
  // A bound on what the three transforms multiply a product by.
  constexpr float kGain = 0x1p16;
  const Tensor wide = in_f32(filter);
  most_input_ =
      FLT_MAX / kGain / std::max(largest_magnitude(floats_of(wide), wide.size()) * static_cast<float>(inputs_), 1.0F);
  std::vector<float> transformed(gemm_.columns() * kWindowArea * inputs_);
  parallel_for(outputs_, kMinChannels, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      transform_filter(floats_of(wide) + i * inputs_ * 9, inputs_, &transformed[i * kWindowArea * inputs_]);
    }
  });
  const Ints rows = multiples(inputs_, 1), columns = multiples(gemm_.columns(), kWindowArea * inputs_);
  parallel_for(kWindowArea, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      gemm_.pack(&transformed[i * inputs_], rows, columns, floats_of(packed_) + i * inputs_ * gemm_.padded_columns());
    }
  });
}

Launch Winograd::prepare(const tensor::Window& window, Direct direct) const {
  const Run run(*this, window, std::move(direct));
  return {run, run.scratch_bytes()};
}

}  // namespace pirogue::jit
