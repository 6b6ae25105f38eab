// Toom and Cook's construction. The interpolation points are pairs ±p, infinity, and 0 if their number is even. A
// square takes a pass down its columns, onto the stack, and then a pass along its rows.

#include "kernels/llvm/conv/winograd_transforms.h"

#include <cmath>

#include "kernels/llvm/jit/kernel_builder.h"
#include "support/text.h"

namespace pirogue::jit {
namespace {

/// Σ weights[i] · x[first + i].
Scalar combine(const Floats& weights, const Scalars& x, size_t first = 0) {
  std::optional<Scalar> sum;
  for (size_t i = weights.size(); i-- > 0;) {
    if (weights[i] == 0) continue;
    const Scalar& term = x[first + i];
    sum = sum               ? weights[i] == 1 ? *sum + term : fma(term, weights[i], *sum)
                        : weights[i] == 1 ? term
                            : term * weights[i];
  }
  return *sum;
}

/// The three transforms of one line. The points are in the order 0, p, -p, q, -q, ..., infinity.
class ToomCook {
 public:
  explicit ToomCook(int64_t taps) : has_zero_(taps % 2 == 1) {
    // Points on either side of 1 lose the fewest digits. Their products are exact in f32.
    pairs_ = taps == 3 ? Floats{0.625, 1.5} : Floats{0.5, 1, 2};
  }

  /// Bᵀ d. The row of a point holds the polynomial whose roots are all the others.
  Scalars input(const Scalars& d) const {
    Scalars rows;
    if (has_zero_) rows.push_back(combine(without(0), d));
    for (const double p : pairs_) {
      const Scalar odd = combine(without(p), d, has_zero_), even = combine(without(p), d, has_zero_ + 1);
      rows.insert(rows.end(), {fma(odd, p, even), fma(odd, -p, even)});
    }
    rows.push_back(combine(without(0), d, has_zero_));
    return rows;
  }

  /// G g: the filter's value at each point, over that of the point's polynomial.
  Scalars filter(const Scalars& g) const {
    Scalars rows;
    if (has_zero_) rows.push_back(g[0] * (1 / without(0)[0]));
    for (const double p : pairs_) {
      double value = 2 * p * (has_zero_ ? p : 1);
      for (const double q : pairs_) value *= q == p ? 1 : p * p - q * q;
      std::array<Floats, 2> weights = {Floats(g.size()), Floats(g.size())};
      for (size_t i = 0; i < g.size(); ++i) weights[i % 2][i] = std::pow(p, i) / value;
      const Scalar even = combine(weights[0], g), odd = combine(weights[1], g);
      rows.insert(rows.end(), {even + odd, has_zero_ ? even - odd : odd - even});
    }
    rows.push_back(g.back());
    return rows;
  }

  /// Aᵀ m.
  Scalars output(const Scalars& m) const {
    std::array<Scalars, 2> by_parity;
    for (size_t i = has_zero_; i + 1 < m.size(); i += 2) {
      by_parity[0].push_back(m[i] + m[i + 1]);
      by_parity[1].push_back(m[i] - m[i + 1]);
    }
    Scalars results;
    for (int64_t i = 0; i < kWinogradOutputs; ++i) {
      Scalars terms = by_parity[i % 2];
      Floats weights;
      for (const double p : pairs_) weights.push_back(std::pow(p, i));
      if (i == kWinogradOutputs - 1 || (i == 0 && has_zero_)) {
        terms.push_back(i == 0 ? m.front() : m.back());
        weights.push_back(1);
      }
      results.push_back(combine(weights, terms));
    }
    return results;
  }

 private:
  /// The coefficients of the product of x² - q² over each pair but `p`, from the constant term up.
  Floats without(double p) const {
    Floats product = {1};
    for (const double q : pairs_) {
      if (q == p) continue;
      product.insert(product.begin(), 2, 0);
      for (size_t i = 0; i + 2 < product.size(); ++i) product[i] -= q * q * product[i + 2];
    }
    return product;
  }

  bool has_zero_;
  Floats pairs_;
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

class TransformBuilder {
 public:
  using Line = Scalars (ToomCook::*)(const Scalars&) const;

  /// `line` takes `side` vectors.
  TransformBuilder(KernelBuilder& b, WinogradTransform transform, Line line, int64_t side, DType dtype = DType::F32)
      : b_(b),
        toom_cook_(transform.taps),
        is_square_(transform.is_square),
        line_(line),
        side_(side),
        from_(b.buffer("from", dtype)),
        offsets_(b.buffer("offsets", DType::I64)),
        to_(b.buffer("to", DType::F32)),
        bounds_(b.buffer("bounds", DType::I32)),
        stack_(is_square_ ? b.stack_vectors(kMaxWinogradPoints * side) : nullptr) {}

  /// For rows of whole vectors.
  void build() {
    b_.loop(0, channels_, b_.lanes(), [&](Scalar channel) { transform(channel, {}, {}); });
  }

  // The carries are the peak of the tile, then that of each centre pixel.
  void build_with_bounds() {
    const int64_t area = is_square_ ? side_ * side_ : side_, centres = is_square_ ? kCentres * kCentres : kCentres;
    const Scalars zeros(1 + centres, b_.vector_of(0, DType::I32));
    const Scalars peaks = b_.fold(0, channels_, b_.lanes(), zeros, [&](Scalar channel, const Scalars& before) {
      return b_.whole_or_masked(channels_ - channel, [&](const ActiveLanes& active) {
        Scalars after = transform(channel, active, {before[0]});
        for (int64_t i = 0; i < centres; ++i) {
          after.push_back(raise_peak(before[1 + i], {load(b_.index(area + i), channel, active)}));
        }
        return after;
      });
    });
    Scalar floor = b_.reduce(expr::kMaximumOp, peaks[1]);
    for (int64_t i = 1; i < centres; ++i) floor = at_most(floor, b_.reduce(expr::kMaximumOp, peaks[1 + i]));
    b_.store(bounds_, 0, b_.reduce(expr::kMaximumOp, peaks[0]));
    b_.store(bounds_, 1, floor);
  }

 private:
  Scalar load(Scalar element, Scalar channel, const ActiveLanes& active) const {
    const Scalar offset = b_.load(offsets_, element);
    return b_.load_vector_if(offset >= 0, from_, offset + channel, active);
  }

  /// Transforms one vector of channels. If there is a peak, it raises that.
  Scalars transform(Scalar channel, const ActiveLanes& active, const Scalars& peak) const {
    Scalars results;
    const auto read_line = [&](Scalar first, int64_t step, Scalars carried) {
      Scalars line;
      for (int64_t i = 0; i < side_; ++i) line.push_back(load(first + i * step, channel, active));
      for (Scalar& each : carried) each = raise_peak(each, line);
      results = (toom_cook_.*line_)(line);
      return carried;
    };
    const auto store_line = [&](Scalar at) {
      for (const Scalar& result : results) b_.store_vector(to_, std::exchange(at, at + stride_), result);
    };
    if (!is_square_) {
      Scalars raised = read_line(b_.index(0), 1, peak);
      store_line(channel);
      return raised;
    }
    Scalars raised = b_.fold(0, side_, 1, peak, [&](Scalar x, const Scalars& before) {
      Scalars after = read_line(x, side_, before);
      for (int64_t y = 0; y < std::ssize(results); ++y) {
        b_.store_vector(stack_, (x + y * side_) * b_.lanes(), results[y]);
      }
      return after;
    });
    const int64_t count = std::ssize(results);
    b_.loop(0, count, 1, [&](Scalar y) {
      Scalars row;
      for (int64_t x = 0; x < side_; ++x) row.push_back(b_.load_vector(stack_, (y * side_ + x) * b_.lanes()));
      results = (toom_cook_.*line_)(row);
      store_line(y * count * stride_ + channel);
    });
    return raised;
  }

  KernelBuilder& b_;
  ToomCook toom_cook_;
  bool is_square_;
  Line line_;
  int64_t side_;
  Value *from_, *offsets_, *to_, *bounds_, *stack_;
  Scalar channels_ = b_.size(&TransformSizes::channels), stride_ = b_.size(&TransformSizes::to_stride);
};

std::string name_of(std::string_view role, WinogradTransform transform) {
  return fmt::format("winograd_{}_{}x{}", role, transform.is_square ? transform.taps : 1, transform.taps);
}

int64_t points_of(WinogradTransform transform) { return kWinogradOutputs + transform.taps - 1; }

}  // namespace

Microkernel input_transform_microkernel(WinogradTransform transform, DType dtype) {
  return {.name = name_of("input", transform), .key = fmt::format("{}", dtype), .build = [=](KernelBuilder& b) {
            TransformBuilder(b, transform, &ToomCook::input, points_of(transform), dtype).build_with_bounds();
          }};
}

Microkernel filter_transform_microkernel(WinogradTransform transform) {
  return {.name = name_of("filter", transform), .build = [=](KernelBuilder& b) {
            TransformBuilder(b, transform, &ToomCook::filter, transform.taps).build();
          }};
}

Microkernel output_transform_microkernel(WinogradTransform transform) {
  return {.name = name_of("output", transform), .build = [=](KernelBuilder& b) {
            TransformBuilder(b, transform, &ToomCook::output, points_of(transform)).build();
          }};
}

}  // namespace pirogue::jit
