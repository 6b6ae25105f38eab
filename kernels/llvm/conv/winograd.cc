#include "kernels/llvm/conv/winograd.h"

#include <cfloat>
#include <cmath>

#include "kernels/llvm/conv/winograd_transforms.h"
#include "support/halves.h"
#include "support/magnitude.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

constexpr int64_t kMinTiles = 16;
/// The tiles in a block, in units of MR: where each thread takes its own blocks, and where all work on one.
constexpr int64_t kPrivateBlock = 2, kSharedBlock = 10;
/// Of transforming one element.
constexpr int64_t kTransformWork = 16;
constexpr int64_t kTaps = 9, kFloatsPerLine = kCacheLine / sizeof(float);

int64_t tiles_along(const ConvAxis& axis) { return divide_up(axis.output, kOutputTileSide); }

/// G g Gᵀ for up to a cache line of 3x3 filters. Each of the 36 results is stored at once, since `stride` is often a
/// power of two.
void transform_filters(const float* g, int64_t count, float* to, int64_t stride) {
  std::array<std::array<float, kFloatsPerLine>, kInputTileArea> lines;
  for (int64_t i = 0; i < count; ++i, g += kTaps) {
    const std::array rows = {transform_taps(g[0], g[1], g[2]), transform_taps(g[3], g[4], g[5]),
                             transform_taps(g[6], g[7], g[8])};
    for (int64_t x = 0; x < kInputTileSide; ++x) {
      const auto column = transform_taps(rows[0][x], rows[1][x], rows[2][x]);
      for (int64_t y = 0; y < kInputTileSide; ++y) lines[y * kInputTileSide + x][i] = static_cast<float>(column[y]);
    }
  }
  for (int64_t i = 0; i < kInputTileArea; ++i) std::copy_n(lines[i].begin(), count, to + i * stride);
}

/// From [N, K, 3, 3] to 36 matrices of N×K.
Tensor transform_filter(const Tensor& filter) {
  const Tensor wide = in_f32(filter);
  const int64_t count = filter.size() / kTaps;
  Tensor transformed(DType::F32, {kInputTileArea, count});
  parallel_for(count, grain_for(kInputTileArea * kTransformWork), [&](int64_t begin, int64_t end) {
    for_each_piece({begin, end}, kFloatsPerLine, [&](int64_t, Range piece) {
      transform_filters(floats_of(wide) + piece.begin * kTaps, piece.size(), floats_of(transformed) + piece.begin,
                        count);
    });
  });
  return transformed;
}

/// The largest input that cannot overflow.
float input_limit(const Tensor& filter) {
  // A bound on what the three transforms multiply a product by.
  constexpr float kGain = 0x1p16;
  const float largest = largest_magnitude(floats_of(in_f32(filter)), filter.size());
  return FLT_MAX / kGain / std::max(largest * static_cast<float>(filter.shape()[1]), 1.0F);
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
  for (int64_t i = kTaps; i < count; i += kStep) repeats += std::abs(filter[i]) == std::abs(filter[i - kTaps]);
  return 4 * kStep * repeats >= count;
}

}  // namespace

/// For one shape. Scratch memory holds a transformed block of inputs and of outputs for each thread that takes blocks,
/// and then a flag for each tile.
class WinogradConv::Run {
 public:
  Run(const WinogradConv& conv, const ConvShape& shape, Fallback fallback)
      : conv_(conv),
        fallback_(std::move(fallback)),
        s_(shape),
        across_(tiles_along(shape.x)),
        down_(tiles_along(shape.y)),
        tiles_(shape.batch * down_ * across_),
        is_shared_(static_cast<int64_t>(conv.packed_.byte_size()) > cpu_target().l2_bytes * 5 / 8),
        block_((is_shared_ ? kSharedBlock : kPrivateBlock) * conv.gemm_.mr()),
        lda_(round_up(shape.input_channels, float_lanes())),
        input_stride_(odd_cache_lines(block_ * lda_)),
        output_stride_(odd_cache_lines(block_ * conv.gemm_.n())),
        partition_({.rows = tiles_, .tile_rows = block_, .work = is_shared_ ? 0 : work()}) {}

  size_t scratch_bytes() const { return transformed_bytes() + tiles_ * sizeof(bool); }

  void operator()(const Call& call) const {
    partition_.for_each([&](int64_t worker, const Partition::Task& task) {
      float* inputs = static_cast<float*>(call.scratch) + worker * worker_floats();
      compute(call, task.rows, inputs, inputs + kInputTileArea * input_stride_);
    });
    if (const std::vector<Range> pixels = unsafe_pixels(call); !pixels.empty()) fallback_(call, pixels);
  }

 private:
  /// So that the 36 rows of a tile fall into different cache sets.
  static int64_t odd_cache_lines(int64_t floats) { return round_up(floats, kFloatsPerLine) | kFloatsPerLine; }

  struct Corner {
    int64_t image, y, x;
  };
  Corner corner_of(int64_t tile) const {
    return {tile / across_ / down_, tile / across_ % down_ * kOutputTileSide, tile % across_ * kOutputTileSide};
  }

  int64_t work() const {
    return kInputTileArea * (conv_.gemm_.work(tiles_, lda_) + tiles_ * (lda_ + conv_.gemm_.n()) * kTransformWork);
  }
  int64_t worker_floats() const { return kInputTileArea * (input_stride_ + output_stride_); }
  size_t transformed_bytes() const { return partition_.workers() * worker_floats() * sizeof(float); }
  bool* safe_flags(const Call& call) const { return static_cast<bool*>(call.scratch) + transformed_bytes(); }

  /// In each line, from the first tile that is not safe to the last.
  std::vector<Range> unsafe_pixels(const Call& call) const {
    std::vector<Range> pixels;
    const bool *flags = safe_flags(call), *end = flags + tiles_;
    for (const bool* first = std::find(flags, end, false); first != end;) {
      const Corner corner = corner_of(first - flags);
      const bool *row_end = first + across_ - corner.x / kOutputTileSide, *last = row_end;
      while (last[-1]) --last;
      const int64_t width = std::min((last - first) * kOutputTileSide, s_.x.output - corner.x);
      for (int64_t y = corner.y; y < std::min(corner.y + kOutputTileSide, s_.y.output); ++y) {
        const int64_t start = (corner.image * s_.y.output + y) * s_.x.output + corner.x;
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

  void compute(const Call& call, Range tiles, float* inputs, float* outputs) const {
    const Gemm& gemm = conv_.gemm_;
    const int64_t k = s_.input_channels;
    for_each(tiles.size(), [&](int64_t i) { transform_input(call, tiles.begin + i, inputs + i * lda_); });
    for_each(kInputTileArea, [&](int64_t i) {
      gemm.multiply({.data = inputs + i * input_stride_, .m = tiles.size(), .segment_size = k, .lda = lda_},
                    {floats_of(conv_.packed_) + i * k * gemm.padded_n()}, gemm.panels(),
                    {reinterpret_cast<std::byte*>(outputs + i * output_stride_)}, gemm.n());
    });
    for_each(tiles.size(), [&](int64_t i) { transform_output(call, tiles.begin + i, outputs + i * gemm.n()); });
  }

  void transform_input(const Call& call, int64_t tile, float* to) const {
    const Corner corner = corner_of(tile);
    const int64_t top = corner.y - s_.y.pad, left = corner.x - s_.x.pad, height = s_.y.input, width = s_.x.input;
    std::array<int64_t, kInputTileArea + kCentrePixels> offsets;
    int64_t* offset = offsets.data();
    for (int64_t y = top; y < top + kInputTileSide; ++y) {
      for (int64_t x = left; x < left + kInputTileSide; ++x) {
        const bool is_inside = y >= 0 && y < height && x >= 0 && x < width;
        *offset++ = is_inside ? ((corner.image * height + y) * width + x) * s_.input_channels : -1;
      }
    }
    // The centre pixels, or the image's last where it ends before them.
    for (int64_t i = 0; i < kCentrePixels; ++i) {
      *offset++ =
          offsets[std::min(2 + i / 2, height - 1 - top) * kInputTileSide + std::min(2 + i % 2, width - 1 - left)];
    }
    conv_.input_transform_(InputTransformBuffers{.images = call.inputs[0],
                                                 .offsets = offsets.data(),
                                                 .limit = &conv_.input_limit_,
                                                 .transformed = to,
                                                 .is_safe = safe_flags(call) + tile},
                           InputTransformSizes{.channels = s_.input_channels, .transformed_stride = input_stride_});
  }

  void transform_output(const Call& call, int64_t tile, const float* from) const {
    const Corner corner = corner_of(tile);
    const Epilogue& epilogue = conv_.epilogue_;
    const int64_t first = ((corner.image * s_.y.output + corner.y) * s_.x.output + corner.x) * s_.output_channels;
    conv_.output_transform_(OutputTransformBuffers{.transformed = from,
                                                   .result = {floats_of(conv_.parameters_),
                                                              epilogue.advanced(epilogue.target(call), first)}},
                            OutputTransformSizes{.channels = s_.output_channels,
                                                 .transformed_stride = output_stride_,
                                                 .rows = std::min(kOutputTileSide, s_.y.output - corner.y),
                                                 .columns = std::min(kOutputTileSide, s_.x.output - corner.x),
                                                 .row_stride = s_.x.output * s_.output_channels});
  }

  const WinogradConv& conv_;
  Fallback fallback_;
  ConvShape s_;
  int64_t across_, down_, tiles_;
  /// Weights that fit in L2 beside a small block are read by every thread. Larger ones are split among the threads,
  /// which then work on one block together.
  bool is_shared_;
  int64_t block_, lda_;
  /// From one of the 36 matrices of a block to the next.
  int64_t input_stride_, output_stride_;
  Partition partition_;
};

bool WinogradConv::is_profitable(const ConvShape& shape) {
  for (const ConvAxis& axis : {shape.y, shape.x}) {
    // No window may hold nothing but padding.
    if (axis.input == 0 || axis.pad >= axis.kernel || axis.output > axis.pad + axis.input) return false;
  }
  // At least half of what the tiles cover is kept. The batch is ignored, so that it cannot change an image's result.
  const int64_t tiles = tiles_along(shape.y) * tiles_along(shape.x);
  return tiles >= kMinTiles && 2 * shape.pixels() >= tiles * kOutputTileSide * kOutputTileSide;
}

bool WinogradConv::is_safe_for(const Tensor& filter) {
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

WinogradConv::WinogradConv(const Weight& filter, const Epilogue& epilogue)
    : epilogue_(epilogue),
      gemm_(round_up(filter.shape()[0], float_lanes()), Epilogue::none()),
      input_limit_(input_limit(filter.load())),
      parameters_(pack_parameters(epilogue, filter.shape()[0])),
      input_transform_(input_transform_microkernel(epilogue.dtype())),
      output_transform_(output_transform_microkernel(epilogue)) {
  const PanelLayout layout = {.matrices = kInputTileArea,
                              .k = filter.shape()[1],
                              .n = filter.shape()[0],
                              .is_transposed = true,
                              .nr = gemm_.nr()};
  // The transform rounds, so it has no inverse.
  packed_ = filter.packed({.format = fmt::format("winograd {}", layout.nr),
                           .pack = [&](const Tensor& original) { return pack(transform_filter(original), layout); }});
}

Launch WinogradConv::prepare(const ConvShape& shape, Fallback fallback) const {
  const Run run(*this, shape, std::move(fallback));
  return {.run = run, .scratch_bytes = run.scratch_bytes()};
}

}  // namespace pirogue::jit
