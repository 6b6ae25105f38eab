// The interpolation points are 0, ±p, ±q and infinity. Points on either side of 1 lose fewer digits than 1 and 2. Each
// 2-D transform is a pass down the columns, onto the stack, and then a pass along the rows.

#include "kernels/llvm/conv/winograd_transforms.h"

namespace pirogue::jit {
namespace {

// Their products are exact in f32.
constexpr double kP = 0.625, kQ = 1.5;

/// Bᵀ d, for six pixels in a line.
Scalars transform_input(const Scalars& d) {
  const auto at_end = [&](size_t i) {
    return fma(d[i], kP * kP * kQ * kQ, fma(d[i + 2], -kP * kP - kQ * kQ, d[i + 4]));
  };
  Scalars transformed = {at_end(0)};
  for (const auto& [own, other] : {std::pair{kP, kQ}, {kQ, kP}}) {
    const Scalar even = fma(d[2], -other * other, d[4]), odd = fma(d[1], -other * other, d[3]);
    transformed.insert(transformed.end(), {fma(odd, own, even), fma(odd, -own, even)});
  }
  transformed.push_back(at_end(1));
  return transformed;
}

/// Aᵀ m: four results from six products.
Scalars transform_output(const Scalars& m) {
  const Scalar p_even = m[1] + m[2], p_odd = m[1] - m[2], q_even = m[3] + m[4], q_odd = m[3] - m[4];
  return {m[0] + p_even + q_even, fma(q_odd, kQ, p_odd * kP), fma(q_even, kQ * kQ, p_even * (kP * kP)),
          fma(q_odd, kQ * kQ * kQ, fma(p_odd, kP * kP * kP, m[5]))};
}

Scalars six(const std::function<Scalar(int64_t)>& make) {
  Scalars vectors;
  for (int64_t i = 0; i < kInputTileSide; ++i) vectors.push_back(make(i));
  return vectors;
}

/// Holds a tile between the two passes.
class StackTile {
 public:
  explicit StackTile(KernelBuilder& b) : b_(b), stack_(b.stack_vectors(kInputTileArea)) {}

  void store_column(Scalar x, const Scalars& column) const {
    for (int64_t y = 0; y < std::ssize(column); ++y) {
      b_.store_vector(stack_, (x + y * kInputTileSide) * b_.lanes(), column[y]);
    }
  }
  Scalars row(Scalar y) const {
    return six([&](int64_t x) { return b_.load_vector(stack_, (y * kInputTileSide + x) * b_.lanes()); });
  }

 private:
  KernelBuilder& b_;
  Value* stack_;
};

/// The largest magnitude in each lane, as i32 bits, in which NaN is above infinity.
Scalar raise_peak(Scalar peak, const Scalars& vectors) {
  std::optional<Scalar> largest;
  for (const Scalar& x : vectors) {
    const Scalar bits = x.bitcast(DType::I32) & INT32_MAX;
    largest = largest ? at_least(*largest, bits) : bits;
  }
  return at_least(*largest, peak);
}

void build_input_transform(KernelBuilder& b, DType dtype) {
  Value *images = b.buffer("images", dtype), *offsets = b.buffer("offsets", DType::I64),
        *limit = b.buffer("limit", DType::F32), *transformed = b.buffer("transformed", DType::F32),
        *is_safe = b.buffer("is_safe", DType::Bool);
  const StackTile tile(b);
  const Scalar channels = b.size(&InputTransformSizes::channels),
               stride = b.size(&InputTransformSizes::transformed_stride);
  // The carries are the peak of each centre pixel, then that of the tile.
  const auto transform_vector = [&](Scalar channel, const Scalars& before) {
    Scalars after = b.whole_or_masked(channels - channel, [&](const ActiveLanes& active) {
      const auto load = [&](Scalar pixel) {
        const Scalar offset = b.load(offsets, pixel);
        return b.load_vector_if(offset >= 0, images, offset + channel, active);
      };
      Scalars peaks = before;
      peaks.back() = b.fold(0, kInputTileSide, 1, {peaks.back()}, [&](Scalar x, const Scalars& peak) {
        const Scalars column = six([&](int64_t y) { return load(x + y * kInputTileSide); });
        tile.store_column(x, transform_input(column));
        return Scalars{raise_peak(peak[0], column)};
      })[0];
      for (int64_t i = 0; i < kCentrePixels; ++i) peaks[i] = raise_peak(peaks[i], {load(kInputTileArea + i)});
      return peaks;
    });
    b.loop(0, kInputTileSide, 1, [&](Scalar y) {
      const Scalars row = transform_input(tile.row(y));
      for (int64_t x = 0; x < kInputTileSide; ++x) {
        b.store_vector(transformed, (y * kInputTileSide + x) * stride + channel, row[x]);
      }
    });
    return after;
  };
  const Scalars peaks =
      b.fold(0, channels, b.lanes(), Scalars(kCentrePixels + 1, b.vector_of(0, DType::I32)), transform_vector);
  const Scalar largest = b.reduce(expr::kMaximumOp, peaks.back()).bitcast(DType::F32);
  Scalar holds = largest <= b.load(limit, 0);
  for (int64_t i = 0; i < kCentrePixels; ++i) {
    holds = holds & b.reduce(expr::kMaximumOp, peaks[i].bitcast(DType::F32) * kMaxDynamicRange >= b.splat(largest));
  }
  b.store(is_safe, 0, holds);
}

void build_output_transform(KernelBuilder& b, const Epilogue& epilogue) {
  using Sizes = OutputTransformSizes;
  Value* transformed = b.buffer("transformed", DType::F32);
  const EpilogueWriter writer(b, epilogue, epilogue.dtype());
  const StackTile tile(b);
  // So that the epilogue is not unrolled.
  Value* results = b.stack_vectors(kOutputTileSide);
  const Scalar channels = b.size(&Sizes::channels), stride = b.size(&Sizes::transformed_stride);
  b.loop(0, channels, b.lanes(), [&](Scalar channel) {
    b.loop(0, kInputTileSide, 1, [&](Scalar x) {
      const auto load = [&](int64_t y) {
        return b.load_vector(transformed, (x + y * kInputTileSide) * stride + channel);
      };
      tile.store_column(x, transform_output(six(load)));
    });
    const Scalars parameters = writer.load_parameters(channel);
    b.loop(0, b.size(&Sizes::rows), 1, [&](Scalar y) {
      const Scalars row = transform_output(tile.row(y));
      for (int64_t x = 0; x < kOutputTileSide; ++x) b.store_vector(results, x * b.lanes(), row[x]);
      const Scalar first = y * b.size(&Sizes::row_stride) + channel;
      b.whole_or_masked(channels - channel, [&](const ActiveLanes& active) {
        b.loop(0, b.size(&Sizes::columns), 1, [&](Scalar x) {
          writer.store(b.load_vector(results, x * b.lanes()), parameters, first + x * channels, active);
        });
        return Scalars();
      });
    });
  });
}

}  // namespace

Microkernel input_transform_microkernel(DType dtype) {
  return {.name = "winograd_input", .key = fmt::format("{}", dtype), .build = [=](KernelBuilder& b) {
            build_input_transform(b, dtype);
          }};
}

Microkernel output_transform_microkernel(const Epilogue& epilogue) {
  return {.name = "winograd_output", .key = epilogue.key(), .build = [=](KernelBuilder& b) {
            build_output_transform(b, epilogue);
          }};
}

std::array<double, kInputTileSide> transform_taps(double a, double b, double c) {
  const auto at = [&](double own, double other) {
    return (a + (b + c * own) * own) / (2 * own * own * (own * own - other * other));
  };
  return {a / (kP * kP * kQ * kQ), at(kP, kQ), at(-kP, kQ), at(kQ, kP), at(-kQ, kP), c};
}

}  // namespace pirogue::jit
