#include "kernels/llvm/conv/tap_sums_microkernel.h"

#include "kernels/llvm/jit/kernel_builder.h"

namespace pirogue::jit {
namespace {

using Sizes = TapSumsSizes;

/// The pixels of a row of `dy` that are taken at once.
constexpr int64_t kTileWidth = 8;
/// Enough independent sums to hide the latency of a multiply-add.
constexpr int64_t kMinSums = 6;

class TapSumsBuilder {
 public:
  TapSumsBuilder(KernelBuilder& b, const TapSumsConfig& config) : b_(b), config_(config) {}

  void build() {
    b_.loop(b_.size(&Sizes::first_column), end_column_, kTileWidth, [&](Scalar column) {
      const Scalar x = column * config_.stride_x - b_.size(&Sizes::pad_left);
      const Scalar is_interior = (x >= 0) & (x + span_ <= x_width_) & (column + kTileWidth <= end_column_);
      b_.loop(b_.size(&Sizes::first_channel), b_.size(&Sizes::end_channel), b_.lanes(), [&](Scalar packed_channel) {
        const Scalar channel = config_.overlaps ? at_most(packed_channel, channels_ - b_.lanes()) : packed_channel;
        b_.loop(0, b_.size(&Sizes::kernel_height), 1, [&](Scalar line) {
          const Scalars sums = b_.branch(
              is_interior, [&] { return accumulate({column, x, channel, false}, line); },
              [&] { return accumulate({column, x, channel, true}, line); });
          add_to_totals(sums, line, packed_channel);
        });
      });
    });
  }

 private:
  struct Tile {
    /// Its first column in `dy`, and the first that it reads of `x`.
    Scalar column, x;
    Scalar channel;
    bool meets_edge;
  };

  /// Over the block's images, and those of its rows at which this line of the filter lies in the image.
  Scalars accumulate(const Tile& tile, Scalar line) {
    const Scalar first = at_least(b_.load(rows_inside_, line * 2), b_.size(&Sizes::first_row));
    const Scalar end = at_most(b_.load(rows_inside_, line * 2 + 1), b_.size(&Sizes::end_row));
    const Scalars zeros(copies_ * config_.kernel_width, b_.vector_of(0));
    return b_.fold(0, b_.size(&Sizes::images), 1, zeros, [&](Scalar image, const Scalars& so_far) {
      const Scalar dy_top = image * b_.size(&Sizes::dy_height);
      const Scalar x_top = image * b_.size(&Sizes::x_height) + line - b_.size(&Sizes::pad_top);
      return b_.fold(first, end, 1, so_far, [&](Scalar row, Scalars sums) {
        add_row(tile, (dy_top + row) * b_.size(&Sizes::dy_width), (x_top + row * b_.size(&Sizes::stride_y)) * x_width_,
                sums);
        return sums;
      });
    });
  }

  /// Loads each pixel of `x` once, and multiplies it by that of `dy` for every window that holds it.
  void add_row(const Tile& tile, Scalar dy_row, Scalar x_row, Scalars& sums) {
    Scalars dy;
    Scalar at = (dy_row + tile.column) * channels_ + tile.channel;
    for (int64_t i = 0; i < kTileWidth; ++i, at = at + channels_) {
      dy.push_back(load_pixel(dy_, at, tile, tile.column + i, end_column_));
    }
    at = (x_row + tile.x) * channels_ + tile.channel;
    for (int64_t dx = 0; dx < span_; ++dx, at = at + channels_) {
      const Scalar value = load_pixel(x_, at, tile, tile.x + dx, x_width_);
      for (int64_t i = 0; i < kTileWidth; ++i) {
        const int64_t tap = dx - i * config_.stride_x;
        if (tap < 0 || tap >= config_.kernel_width) continue;
        Scalar& sum = sums[i % copies_ * config_.kernel_width + tap];
        sum = fma(value, dy[i], sum);
      }
    }
  }

  /// Zeros, unless `column` is from 0 up to `end`.
  Scalar load_pixel(Value* buffer, Scalar at, const Tile& tile, Scalar column, Scalar end) {
    return tile.meets_edge ? b_.load_vector_if(column.cast(DType::U64) < end.cast(DType::U64), buffer, at, active_)
                           : b_.load_vector(buffer, at, active_);
  }

  void add_to_totals(const Scalars& sums, Scalar line, Scalar packed_channel) {
    for (int64_t tap = 0; tap < config_.kernel_width; ++tap) {
      const Scalar at = (line * config_.kernel_width + tap) * b_.size(&Sizes::padded_channels) + packed_channel;
      Scalar total = b_.load_vector(totals_, at);
      for (int64_t copy = 0; copy < copies_; ++copy) total = total + sums[copy * config_.kernel_width + tap];
      b_.store_vector(totals_, at, total);
    }
  }

  KernelBuilder& b_;
  TapSumsConfig config_;
  /// The pixels of a line of `x` that a tile reads.
  int64_t span_ = (kTileWidth - 1) * config_.stride_x + config_.kernel_width;
  /// Of the sum for each tap.
  int64_t copies_ = divide_up(kMinSums, config_.kernel_width);
  Value* dy_ = b_.buffer("dy", DType::F32);
  Value* x_ = b_.buffer("x", DType::F32);
  Value* rows_inside_ = b_.buffer("rows_inside", DType::I64);
  Value* totals_ = b_.buffer("totals", DType::F32);
  Scalar channels_ = b_.size(&Sizes::channels);
  Scalar x_width_ = b_.size(&Sizes::x_width);
  Scalar end_column_ = b_.size(&Sizes::end_column);
  ActiveLanes active_ = config_.overlaps ? ActiveLanes() : ActiveLanes(b_.mask(channels_));
};

}  // namespace

Microkernel tap_sums_microkernel(const TapSumsConfig& config) {
  return {.name = fmt::format("tap_sums_{}_stride_{}", config.kernel_width, config.stride_x),
          .key = fmt::format("{}", config.overlaps),
          .build = [=](KernelBuilder& b) { TapSumsBuilder(b, config).build(); }};
}

}  // namespace pirogue::jit
