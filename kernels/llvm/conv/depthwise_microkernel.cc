#include "kernels/llvm/conv/depthwise_microkernel.h"

namespace pirogue::jit {
namespace {

using Sizes = DepthwiseSizes;

class DepthwiseBuilder {
 public:
  DepthwiseBuilder(KernelBuilder& b, const DepthwiseConfig& config, const Epilogue& epilogue)
      : b_(b),
        config_(config),
        image_(b.buffer("image", config.image_dtype)),
        filter_(b.buffer("filter", DType::F32)),
        epilogue_(b, epilogue, config.result_dtype) {}

  // Rows are the inner loop, so that the lines which neighbouring windows share are still in L1.
  void build() {
    const Scalar is_interior = (x_ >= 0) & (x_ + span_ <= width_);
    const Scalar top = b_.size(&Sizes::y) - b_.size(&Sizes::pad_top);
    b_.loop(0, channels_, b_.lanes(), [&](Scalar packed_channel) {
      const Scalar channel = config_.overlaps ? at_most(packed_channel, channels_ - b_.lanes()) : packed_channel;
      const Scalar taps = packed_channel * kernel_height_ * config_.kernel_width;
      b_.loop(0, b_.size(&Sizes::rows), 1, [&](Scalar row) {
        const Scalar y = top + row * b_.size(&Sizes::stride_y);
        const Scalars accumulators = b_.branch(
            is_interior, [&] { return accumulate(channel, taps, y, false); },
            [&] { return accumulate(channel, taps, y, true); });
        store(accumulators, channel, row * b_.size(&Sizes::row_stride) + channel);
      });
    });
  }

 private:
  /// Over the lines of the window that lie in the image.
  Scalars accumulate(Scalar channel, Scalar taps, Scalar y, bool meets_edge) {
    const Scalar first = at_least(-y, 0), last = at_most(b_.size(&Sizes::image_height) - y, kernel_height_);
    return b_.fold(first, last, 1, Scalars(kDepthwiseTileWidth, b_.vector_of(0)), [&](Scalar line, Scalars sums) {
      add_line(((y + line) * width_ + x_) * channels_ + channel, taps + line * (config_.kernel_width * b_.lanes()),
               meets_edge, sums);
      return sums;
    });
  }

  /// Loads each pixel of a line once, and adds it to every window that holds it.
  void add_line(Scalar pixel, Scalar first_tap, bool meets_edge, Scalars& accumulators) {
    Scalars taps;
    for (int64_t i = 0; i < config_.kernel_width; ++i) {
      taps.push_back(b_.load_vector(filter_, first_tap + i * b_.lanes()));
    }
    for (int64_t dx = 0; dx < span_; ++dx, pixel = pixel + channels_) {
      const Scalar value = load_pixel(
          pixel, meets_edge ? std::optional((x_ + dx).cast(DType::U64) < width_.cast(DType::U64)) : std::nullopt);
      for (int64_t column = 0; column < kDepthwiseTileWidth; ++column) {
        const int64_t tap = dx - column * config_.stride_x;
        if (tap >= 0 && tap < config_.kernel_width) accumulators[column] = fma(value, taps[tap], accumulators[column]);
      }
    }
  }

  /// Padding gives zeros.
  Scalar load_pixel(Scalar at, const std::optional<Scalar>& is_inside) {
    const Scalar stored =
        is_inside ? b_.load_vector_if(*is_inside, image_, at, active_) : b_.load_vector(image_, at, active_);
    if (!zero_point_) return stored;
    const Scalar centred = (stored.cast(DType::I32) - *zero_point_).cast(DType::F32);
    return is_inside ? centred * b_.splat(is_inside->cast(DType::I32).cast(DType::F32)) : centred;
  }

  void store(const Scalars& accumulators, Scalar channel, Scalar first) {
    const Scalars parameters = epilogue_.load_parameters(channel, channels_);
    const std::function<void(int64_t, Scalar)> store_from = [&](int64_t column, Scalar at) {
      epilogue_.store(accumulators[column], parameters, at, active_);
      if (column + 1 < kDepthwiseTileWidth) {
        b_.when(columns_ > column + 1, [&] { store_from(column + 1, at + b_.size(&Sizes::column_stride)); });
      }
    };
    store_from(0, first);
  }

  KernelBuilder& b_;
  DepthwiseConfig config_;
  Value *image_, *filter_;
  EpilogueWriter epilogue_;
  /// The pixels of a line that a tile reads.
  int64_t span_ = (kDepthwiseTileWidth - 1) * config_.stride_x + config_.kernel_width;
  Scalar channels_ = b_.size(&Sizes::channels);
  Scalar width_ = b_.size(&Sizes::image_width);
  Scalar kernel_height_ = b_.size(&Sizes::kernel_height);
  Scalar columns_ = b_.size(&Sizes::columns);
  Scalar x_ = b_.size(&Sizes::x) - b_.size(&Sizes::pad_left);
  std::optional<Scalar> zero_point_ = is_float(config_.image_dtype)
                                          ? std::nullopt
                                          : std::optional(b_.splat(b_.size(&Sizes::zero_point).cast(DType::I32)));
  ActiveLanes active_ = config_.overlaps ? ActiveLanes() : ActiveLanes(b_.mask(channels_));
};

}  // namespace

Microkernel depthwise_microkernel(const DepthwiseConfig& config, const Epilogue& epilogue) {
  return {.name = fmt::format("depthwise_{}_stride_{}", config.kernel_width, config.stride_x),
          .key = fmt::format("{} {} {} {}", config.image_dtype, config.result_dtype, config.overlaps, epilogue.key()),
          .build = [=](KernelBuilder& b) { DepthwiseBuilder(b, config, epilogue).build(); }};
}

}  // namespace pirogue::jit
