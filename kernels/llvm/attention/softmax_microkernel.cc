#include "kernels/llvm/attention/softmax_microkernel.h"

#include <cmath>

#include "dialects/expr/approximations.h"
#include "kernels/llvm/jit/kernel_builder.h"

namespace pirogue::jit {
namespace {

/// A long row is summed in blocks of so many vectors, which limits rounding.
constexpr int64_t kVectorsPerBlock = 512;

class SoftmaxBuilder {
 public:
  SoftmaxBuilder(KernelBuilder& b, const SoftmaxConfig& config) : b_(b), config_(config) {
    if (config.drops) dropout_.emplace(b);
  }

  // Each pass goes over all rows, so that the latency of one row's reduction overlaps the work on the next.
  void build() {
    b_.loop(0, b_.size(&SoftmaxSizes::rows), 1, [&](Scalar row) {
      // The maximum ignores a NaN, which then makes the sum NaN.
      const Scalar highest =
          reduce(row, -INFINITY, expr::at_least, [](Scalar x, Scalar, const ActiveLanes&) { return x; });
      const Scalar maximum = b_.reduce(expr::kMaximumOp, highest);
      b_.store(maxima_, row, select(maximum == -INFINITY, 0, maximum));
    });
    b_.loop(0, b_.size(&SoftmaxSizes::rows), 1, [&](Scalar row) {
      const Scalar highest = b_.splat(b_.load(maxima_, row));
      const Scalar to_index =
          dropout_ ? field(row, offsetof(SoftmaxRow, index)) - field(row, offsetof(SoftmaxRow, scores)) : 0;
      const Scalar total = reduce(row, 0, expr::operator+, [&](Scalar x, Scalar at, const ActiveLanes& active) {
        const Scalar weight = expr::scaled_exp(x - highest, kGainBits);
        b_.store_vector(scores_, at, dropout_ ? weight * dropout_->factors(at + to_index) : weight, active);
        return weight;
      });
      b_.store(totals_, row, b_.reduce(expr::kAddOp, total));
    });
  }

 private:
  /// Of a vector of biased scores, and where they are.
  using Map = std::function<Scalar(Scalar x, Scalar at, const ActiveLanes&)>;

  Scalar biased(Scalar score, Scalar bias_at, Scalar column, const ActiveLanes& active) const {
    using enum SoftmaxConfig::Bias;
    // A bare product would be contracted with the subtraction of the maximum, which would then miss by its rounding.
    if (config_.bias == None) return fma(score, scale_, 0);
    const Scalar bias =
        config_.bias == PerKey ? b_.load_vector(bias_, bias_at + column, active) : b_.splat(b_.load(bias_, bias_at));
    const Scalar sum = fma(score, scale_, bias);
    return config_.bias_fills ? select(bias < 0, bias, sum) : sum;
  }

  Scalar field(Scalar row, size_t offset) const { return load_field<SoftmaxRow>(b_, rows_, row, offset); }

  /// Lane by lane.
  Scalar reduce(Scalar row, double identity, Scalar (*combine)(Scalar, Scalar), const Map& map) const {
    const Scalar first = field(row, offsetof(SoftmaxRow, scores)), bias_at = field(row, offsetof(SoftmaxRow, bias)),
                 count = field(row, offsetof(SoftmaxRow, count));
    const auto step = [&](Scalar column, const ActiveLanes& active, const Scalars& total) {
      const Scalar at = first + column,
                   x = map(biased(b_.load_vector(scores_, at, active), bias_at, column, active), at, active);
      return Scalars{combine(total[0], active ? select(*active, x, identity) : x)};
    };
    const Scalars start = {b_.vector_of(identity)};
    const Scalar whole = count & -b_.lanes();
    const int64_t block = kVectorsPerBlock * b_.lanes();
    const Scalars of_whole = b_.fold(0, whole, block, start, [&](Scalar begin, const Scalars& total) {
      const auto trip = [&](Scalar column, const Scalars& partial) { return step(column, {}, partial); };
      return Scalars{combine(total[0], b_.fold(begin, at_most(begin + block, whole), b_.lanes(), start, trip)[0])};
    });
    return b_.branch(
        whole == count, [&] { return Scalars(of_whole); },
        [&] { return step(whole, b_.mask(count - whole), of_whole); })[0];
  }

  KernelBuilder& b_;
  SoftmaxConfig config_;
  Value* scores_ = b_.buffer("scores", DType::F32);
  Value* bias_ = b_.buffer("bias", DType::F32);
  Value* rows_ = b_.buffer("rows", DType::I64);
  Scalar scale_ = b_.splat(b_.load(b_.buffer("scale", DType::F32), 0));
  Value* totals_ = b_.buffer("totals", DType::F32);
  Value* maxima_ = b_.buffer("maxima", DType::F32);
  std::optional<DropoutWriter> dropout_;
};

}  // namespace

Microkernel softmax_microkernel(const SoftmaxConfig& config) {
  return {.name = "softmax",
          .key = fmt::format("{} {} {}", static_cast<int>(config.bias), config.bias_fills, config.drops),
          .build = [=](KernelBuilder& b) { SoftmaxBuilder(b, config).build(); }};
}

}  // namespace pirogue::jit
