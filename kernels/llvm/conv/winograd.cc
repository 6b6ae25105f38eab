#include "kernels/llvm/conv/winograd.h"

#include <cmath>
#include <limits>

#include "support/halves.h"
#include "support/shared_by_key.h"
#include "support/target.h"
#include "support/text.h"

namespace pirogue::jit {
namespace {

/// Each result is rounded in proportion to the peak of all that its tile reads, and not of its own window. So a tile is
/// *safe* only if that peak is at most this many times a magnitude that each window holds.
constexpr float kMaxDynamicRange = 64;
/// In one image: to repay reading a square transform's filter, and making a line's.
constexpr int64_t kMinSquareTiles = 16, kMinLineTiles = 40;
/// So many bytes of a line's filter are repaid by each tile, up to a limit on scratch memory.
constexpr int64_t kFilterBytesPerTile = 64 << 10, kMaxFilterBytes = 32 << 20;
/// The tiles in a block, in units of MR. Small blocks stay in L2 beside a small filter.
constexpr int64_t kSquareBlock = 2, kLineBlock = 6, kLargeBlock = 10;
/// With fewer large blocks for each thread, all threads work on one.
constexpr int64_t kMinBlocksPerThread = 4;
/// Of transforming one element.
constexpr int64_t kTransformWork = 16;
constexpr int64_t kFloatsPerLine = kCacheLine / sizeof(float);
/// The results that pass through L1 on their way to the epilogue.
constexpr int64_t kOutputRows = kWinogradOutputs * kWinogradOutputs, kOutputColumns = 256;

/// Enough for a square of F(4, 3), and its centres.
using Offsets = std::array<int64_t, 36 + kCentres * kCentres>;

WinogradTransform transform_of(const Shape& filter) {
  const auto [y, x] = winograd_axes(filter);
  return {.taps = std::max(y.taps, x.taps), .is_square = !y.is_direct() && !x.is_direct()};
}

/// So that the rows of a tile fall into different cache sets.
int64_t odd_cache_lines(int64_t floats) { return round_up(floats, kFloatsPerLine) | kFloatsPerLine; }

/// Sorts them, and joins those that overlap or touch within a line.
std::vector<Range> merged(std::vector<Range> pixels, int64_t width) {
  std::ranges::sort(pixels, {}, &Range::begin);
  std::vector<Range> runs;
  for (const Range& next : pixels) {
    if (runs.empty() || next.begin > runs.back().end || next.begin / width != runs.back().begin / width) {
      runs.push_back(next);
    }
    runs.back().end = std::max(runs.back().end, next.end);
  }
  return runs;
}

}  // namespace

/// For one shape. The input tiles of a block are a *strip* for each group of rows of the filter. A strip runs along the
/// lines of tiles, each of which has a halo for the later groups of columns.
class WinogradConv::Run {
 public:
  Run(const WinogradConv& conv, const ConvShape& shape)
      : conv_(conv),
        s_(shape),
        y_{shape.y, conv.y_},
        x_{shape.x, conv.x_},
        is_large_(conv.filter_floats() * int64_t{sizeof(float)} > cpu_target().l2_bytes * 5 / 8),
        block_((is_large_      ? kLargeBlock
                : conv.filter_ ? kSquareBlock
                               : kLineBlock) *
               conv.gemm_.mr()),
        is_shared_(is_large_ && (conv.filter_ || tiles_ < kMinBlocksPerThread * ThreadLimit::current() * block_)),
        strip_(block_ + halo_ * (divide_up(block_ - 1, across_) + 1)),
        lda_(round_up(shape.input_channels, float_lanes())),
        input_stride_(odd_cache_lines(y_.groups * strip_ * lda_)),
        output_stride_(odd_cache_lines(block_ * conv.gemm_.n())),
        partition_({.rows = tiles_, .tile_rows = block_, .work = is_shared_ ? 0 : work()}),
        interior_(offsets_at(0, 0, std::numeric_limits<int64_t>::max(), std::numeric_limits<int64_t>::max())) {
    for (int64_t y = 0; y < y_.groups; ++y) {
      for (int64_t x = 0; x < x_.groups; ++x) {
        groups_.push_back(y * strip_ + x_.tiles_to(x));
        segments_.push_back(groups_.back() * lda_);
      }
    }
    for (int64_t i = 0; i < conv.points(); ++i) point_offsets_[i] = i * output_stride_;
  }

  /// The filter unless it is kept, a block for each thread that takes blocks, and a flag for each tile.
  size_t scratch_bytes() const { return scratch_floats() * sizeof(float) + tiles_ * sizeof(bool); }

  void operator()(const Call& call) const {
    auto* scratch = static_cast<float*>(call.scratch);
    if (!conv_.filter_) conv_.transform_filter(scratch);
    partition_.for_each([&](int64_t worker, const Partition::Task& task) {
      float* inputs = scratch + own_filter_floats() + worker * worker_floats();
      float* outputs = inputs + conv_.points() * input_stride_;
      compute(call, {.tiles = task.rows,
                     .inputs = inputs,
                     .outputs = outputs,
                     .bounds = reinterpret_cast<TileBounds*>(outputs + conv_.points() * output_stride_)});
    });
    if (const std::vector<Range> pixels = unsafe_pixels(call); !pixels.empty()) conv_.direct_.compute(call, s_, pixels);
  }

 private:
  struct Block {
    Range tiles;
    /// A matrix for each point.
    float *inputs, *outputs;
    /// For each input tile.
    TileBounds* bounds;
    /// Where each tile is in a strip.
    std::array<int64_t, kLargeBlock * kMaxMr> rows;
  };

  int64_t work() const {
    const Gemm& gemm = conv_.gemm_;
    return conv_.points() * (gemm.work(tiles_, conv_.k()) + tiles_ * (y_.groups * lda_ + gemm.n()) * kTransformWork);
  }
  int64_t own_filter_floats() const { return conv_.filter_ ? 0 : conv_.filter_floats(); }
  int64_t worker_floats() const {
    return conv_.points() * (input_stride_ + output_stride_) + round_up(y_.groups * strip_ * 2, kFloatsPerLine);
  }
  int64_t scratch_floats() const { return own_filter_floats() + partition_.workers() * worker_floats(); }
  bool* safe_flags(const Call& call) const {
    return static_cast<bool*>(call.scratch) + scratch_floats() * sizeof(float);
  }

  /// Calls `body` on parts of [0, count).
  template <class Body>
  void for_each(int64_t count, int64_t grain, const Body& body) const {
    if (!is_shared_) return body(Range{0, count});
    share_tasks(divide_up(count, grain), ThreadLimit::current(),
                [&](int64_t /*worker*/, int64_t i) { body(Range{i * grain, std::min((i + 1) * grain, count)}); });
  }

  void compute(const Call& call, Block block) const {
    const int64_t m = block.tiles.size(), first_line = block.tiles.begin / across_;
    for_each_piece(block.tiles, across_, [&](int64_t line, Range piece) {
      for (int64_t i = piece.begin; i < piece.end; ++i) {
        block.rows[i - block.tiles.begin] = i - block.tiles.begin + (line - first_line) * halo_;
      }
    });
    const int64_t tiles_per_pass = kOutputRows / (y_.outputs * x_.outputs);
    for_each(block.rows[m - 1] + 1 + halo_, tiles_per_pass, [&](Range part) { transform_inputs(call, block, part); });
    const Gemm& gemm = conv_.gemm_;
    const float* filter = conv_.filter_ ? floats_of(*conv_.filter_) : static_cast<const float*>(call.scratch);
    const int64_t panels = gemm.panels().end;
    for_each(conv_.points() * panels, conv_.filter_ ? panels : 1, [&](Range part) {
      for_each_piece(part, panels, [&](int64_t point, Range piece) {
        const Range own = {piece.begin - point * panels, piece.end - point * panels};
        gemm.multiply({.data = block.inputs + point * input_stride_,
                       .m = m,
                       .segment_size = s_.input_channels,
                       .lda = lda_,
                       .rows = block.rows.data(),
                       .segments = segments_.data(),
                       .segment_count = std::ssize(segments_)},
                      {filter + point * conv_.matrix_floats() + own.begin * conv_.k() * gemm.nr()}, own,
                      {reinterpret_cast<std::byte*>(block.outputs + point * output_stride_)}, gemm.n());
      });
    });
    for_each(m, tiles_per_pass, [&](Range part) {
      for_each_piece(part, tiles_per_pass, [&](int64_t, Range pass) { transform_outputs(call, block, pass); });
    });
  }

  /// Of the tile that begins at that pixel of an image of that size, and of its centres, from pixel 0 of the image.
  Offsets offsets_at(int64_t top, int64_t left, int64_t height, int64_t width) const {
    Offsets offsets{};
    int64_t* next = offsets.data();
    for (int64_t i = 0, y = top; i < y_.points(); ++i, y += y_.dilation) {
      for (int64_t j = 0, x = left; j < x_.points(); ++j, x += x_.dilation) {
        *next++ = y >= 0 && y < height && x >= 0 && x < width ? (y * x_.input + x) * s_.input_channels : -1;
      }
    }
    // In the place of a centre that is in the padding, the nearest pixel that is not.
    const auto centre = [](const TiledAxis& axis, int64_t first, int64_t size, int64_t number) {
      int64_t i = axis.is_direct() ? 0 : kFirstCentre + number;
      while (i + 1 < axis.points() && first + i * axis.dilation < 0) ++i;
      while (i > 0 && first + i * axis.dilation >= size) --i;
      return i;
    };
    for (int64_t i = 0; i < (y_.is_direct() ? 1 : kCentres); ++i) {
      for (int64_t j = 0; j < (x_.is_direct() ? 1 : kCentres); ++j) {
        *next++ = offsets[centre(y_, top, height, i) * x_.points() + centre(x_, left, width, j)];
      }
    }
    return offsets;
  }

  /// That part of each strip.
  void transform_inputs(const Call& call, const Block& block, Range part) const {
    const int64_t length = across_ + halo_, start = block.tiles.begin / across_ * length + block.tiles.begin % across_;
    const auto pixel_bytes = static_cast<int64_t>(s_.input_channels * size_of(conv_.direct_.gemm().epilogue().dtype()));
    const auto is_inside = [](const TiledAxis& axis, int64_t first) {
      return first >= 0 && first + (axis.points() - 1) * axis.dilation < axis.input;
    };
    for_each_piece({start + part.begin, start + part.end}, length, [&](int64_t line, Range piece) {
      const auto* image =
          static_cast<const std::byte*>(call.inputs[0]) + line / down_ * y_.input * x_.input * pixel_bytes;
      for (int64_t group = 0; group < y_.groups; ++group) {
        const int64_t top = y_.first_output(line % down_ + y_.tiles_to(group)) - y_.pad;
        for (int64_t i = piece.begin; i < piece.end; ++i) {
          const int64_t left = x_.first_output(i - line * length) - x_.pad, row = group * strip_ + i - start;
          const auto transform = [&](const std::byte* from, const Offsets& offsets) {
            conv_.input_transform_(TransformBuffers{.from = from,
                                                    .offsets = offsets.data(),
                                                    .to = block.inputs + row * lda_,
                                                    .bounds = block.bounds + row},
                                   TransformSizes{.channels = s_.input_channels, .to_stride = input_stride_});
          };
          is_inside(y_, top) && is_inside(x_, left)
              ? transform(image + (top * x_.input + left) * pixel_bytes, interior_)
              : transform(image, offsets_at(top, left, y_.input, x_.input));
        }
      }
    });
  }

  bool is_safe(const TileBounds* first) const {
    float peak = 0, floor = 0;
    for (const int64_t group : groups_) {
      if (!std::islessequal(first[group].peak, conv_.input_limit_)) return false;
      peak = std::max(peak, first[group].peak);
      floor = std::max(floor, first[group].floor);
    }
    return peak <= kMaxDynamicRange * floor;
  }

  /// Gives the pixel of the batch that each output of some tiles is, or -1 past an edge.
  int64_t* find_pixels(Range tiles, int64_t* to) const {
    for_each_piece(tiles, across_, [&](int64_t line, Range piece) {
      const int64_t top = y_.first_output(line % down_), image = line / down_ * s_.pixels();
      for (int64_t tile = piece.begin; tile < piece.end; ++tile) {
        const int64_t left = x_.first_output(tile - line * across_);
        for (int64_t y = top; y < top + y_.period(); y += y_.dilation) {
          for (int64_t x = left; x < left + x_.period(); x += x_.dilation) {
            *to++ = y < y_.output && x < x_.output ? image + y * x_.output + x : -1;
          }
        }
      }
    });
    return to;
  }

  /// Of some tiles of a block, which have at most `kOutputRows` outputs.
  void transform_outputs(const Call& call, const Block& block, Range pass) const {
    for (int64_t i = pass.begin; i < pass.end; ++i) {
      safe_flags(call)[block.tiles.begin + i] = is_safe(block.bounds + block.rows[i]);
    }
    std::array<int64_t, kOutputRows> pixels;
    int64_t* end = find_pixels({block.tiles.begin + pass.begin, block.tiles.begin + pass.end}, pixels.data());
    const int64_t n = s_.output_channels, area = y_.outputs * x_.outputs;
    const PackedGemm& direct = conv_.direct_.gemm();
    const Epilogue::Target c = direct.result(call, 0);
    alignas(kCacheLine) std::array<float, kOutputRows * kOutputColumns> results;
    for_each_piece({0, n}, kOutputColumns, [&](int64_t, Range columns) {
      const int64_t stride = round_up(columns.size(), kFloatsPerLine);
      for (int64_t i = pass.begin; i < pass.end; ++i) {
        conv_.output_transform_(TransformBuffers{.from = block.outputs + i * conv_.gemm_.n() + columns.begin,
                                                 .offsets = point_offsets_.data(),
                                                 .to = results.data() + (i - pass.begin) * area * stride},
                                TransformSizes{.channels = columns.size(), .to_stride = stride});
      }
      for (int64_t *first = pixels.data(), *last = first; first < end; first = last + 1) {
        last = std::find(first, end, -1);
        if (last == first) continue;
        direct.compiled_epilogue()({.data = results.data() + (first - pixels.data()) * stride,
                                    .m = last - first,
                                    .stride = stride,
                                    .c_rows = first,
                                    .columns = columns},
                                   c, n, kOutputRows / y_.outputs * n);
      }
    });
  }

  std::vector<Range> unsafe_pixels(const Call& call) const {
    std::vector<Range> all;
    const bool *flags = safe_flags(call), *end = flags + tiles_;
    for (const bool* flag = std::find(flags, end, false); flag != end; flag = std::find(flag + 1, end, false)) {
      std::array<int64_t, kOutputRows> pixels;
      for (const int64_t pixel :
           std::span(pixels.data(), find_pixels({flag - flags, flag - flags + 1}, pixels.data()))) {
        if (pixel >= 0) all.push_back({pixel, pixel + 1});
      }
    }
    return merged(std::move(all), x_.output > 1 ? x_.output : y_.output);
  }

  const WinogradConv& conv_;
  ConvShape s_;
  TiledAxis y_, x_;
  int64_t across_ = x_.tiles(), down_ = y_.tiles(), tiles_ = s_.batch * down_ * across_,
          halo_ = x_.tiles_to(x_.groups - 1);
  /// The filter does not fit in L2.
  bool is_large_;
  int64_t block_;
  /// The threads work on one block together, and each reads a part of the filter.
  bool is_shared_;
  /// The most tiles in a strip, and the floats from one to the next.
  int64_t strip_, lda_;
  /// From one point's matrix to the next.
  int64_t input_stride_, output_stride_;
  Partition partition_;
  Offsets interior_, point_offsets_{};
  /// From a tile to what each group of the filter reads, in tiles and in floats.
  Ints groups_, segments_;
};

bool WinogradConv::is_profitable(const Shape& filter, const ConvShape& shape) {
  const auto [rows, columns] = winograd_axes(filter);
  const TiledAxis y = {shape.y, rows}, x = {shape.x, columns};
  for (const TiledAxis& axis : {y, x}) {
    // No window may hold nothing but padding.
    if (axis.input < (axis.kernel > 1 ? axis.dilation : 1) || axis.pad >= axis.span(1) ||
        axis.output > axis.pad + axis.input) {
      return false;
    }
  }
  // The batch is ignored, so that it cannot change an image's result.
  const int64_t tiles = y.tiles() * x.tiles(), outputs = tiles * y.outputs * x.outputs;
  if (transform_of(filter).is_square) return tiles >= kMinSquareTiles && 2 * shape.pixels() >= outputs;
  const int64_t bytes = y.points() * x.points() * y.groups * x.groups * filter[0] * filter[1] * int64_t{sizeof(float)};
  return tiles >= kMinLineTiles && 4 * shape.pixels() >= 3 * outputs &&
         bytes <= std::min(tiles * kFilterBytesPerTile, kMaxFilterBytes);
}

Microkernels WinogradConv::microkernels(const Shape& filter, DType dtype) {
  const WinogradTransform transform = transform_of(filter);
  return {input_transform_microkernel(transform, dtype), filter_transform_microkernel(transform),
          output_transform_microkernel(transform)};
}

WinogradConv::WinogradConv(const DirectConv& direct, const Shape& filter, float input_limit)
    : direct_(direct),
      channels_(filter[1]),
      height_(filter.size() > 3 ? filter[2] : 1),
      width_(filter.back()),
      y_(winograd_axes(filter).first),
      x_(winograd_axes(filter).second),
      input_limit_(input_limit),
      gemm_(round_up(filter[0], float_lanes()), Epilogue::none()),
      input_transform_(input_transform_microkernel(transform_of(filter), direct.gemm().epilogue().dtype())),
      filter_transform_(filter_transform_microkernel(transform_of(filter))),
      output_transform_(output_transform_microkernel(transform_of(filter))) {
  if (!transform_of(filter).is_square) return;
  // Layers that share their panels share this too.
  static SharedByKey<Tensor> alive;
  filter_ = alive.find_or(fmt::format("{}", direct.gemm().panels_from(0).data), [&] {
    auto transformed = std::make_shared<Tensor>(DType::F32, Shape{filter_floats()});
    transform_filter(floats_of(*transformed));
    return transformed;
  });
}

void WinogradConv::transform_filter(float* to) const {
  // A tap of a panel is one run of floats.
  const int64_t run = channels_ * gemm_.nr(), groups = y_.groups * x_.groups;
  const auto transform = [&](int64_t /*worker*/, int64_t i) {
    Offsets offsets;
    int64_t* next = offsets.data();
    for (int64_t row = 0; row < y_.taps; ++row) {
      for (int64_t column = 0; column < x_.taps; ++column) {
        const int64_t y = y_.tap(i % groups / x_.groups, row, height_), x = x_.tap(i % x_.groups, column, width_);
        *next++ = y < 0 || x < 0 ? -1 : (y * width_ + x) * run;
      }
    }
    filter_transform_(
        TransformBuffers{
            .from = direct_.gemm().panels_from(i / groups).data, .offsets = offsets.data(), .to = to + i * run},
        TransformSizes{.channels = run, .to_stride = matrix_floats()});
  };
  share_tasks(gemm_.panels().end * groups, threads_for(filter_floats() * kTransformWork), transform);
}

Launch WinogradConv::prepare(const ConvShape& shape) const {
  const Run run(*this, shape);
  return {.run = run, .scratch_bytes = run.scratch_bytes()};
}

int64_t WinogradConv::matrix_floats() const { return odd_cache_lines(k() * gemm_.padded_n()); }

}  // namespace pirogue::jit
