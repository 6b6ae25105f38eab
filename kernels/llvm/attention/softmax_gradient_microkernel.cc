#include "kernels/llvm/attention/softmax_gradient_microkernel.h"

#include <cmath>

#include "dialects/expr/transforms/legalize.h"

namespace pirogue::jit {
namespace {

using Sizes = SoftmaxGradientSizes;

/// A weight below 2^-100 counts as 0, since its products would be subnormal, and slow.
constexpr double kLeastLogWeight = -69;

class SoftmaxGradientBuilder {
 public:
  SoftmaxGradientBuilder(KernelBuilder& b, const SoftmaxConfig& config) : b_(b), config_(config) {
    if (config.drops) dropout_.emplace(b);
  }

  void build() {
    b_.loop(0, b_.size(&Sizes::rows), 1, [&](Scalar index) {
      const auto field = [&](size_t offset) { return load_field<SoftmaxGradientRow>(b_, rows_, index, offset); };
      const Row row = {.first = index * b_.size(&Sizes::ld),
                       .bias = field(offsetof(SoftmaxGradientRow, bias)),
                       .index = field(offsetof(SoftmaxGradientRow, index)),
                       .end = field(offsetof(SoftmaxGradientRow, end)),
                       .log_sum = b_.splat(b_.load(log_sums_, index)),
                       .product = b_.splat(b_.load(products_, index))};
      dropout_ ? differentiate_with_dropout(row) : differentiate(row);
    });
  }

 private:
  struct Row {
    Scalar first, bias, index, end, log_sum, product;
  };

  /// Zeros after the last column, unless the row is NaN.
  Scalar weights(const Row& row, Scalar column) const {
    using enum SoftmaxConfig::Bias;
    const Scalar bias = config_.bias == None ? b_.vector_of(0)
                        : config_.bias == Uniform
                            ? b_.splat(b_.load(bias_, row.bias))
                            : b_.load_vector(bias_, row.bias + column, b_.mask(columns_ - column));
    const Scalar score = fma(b_.load_vector(scores_, row.first + column), scale_, bias);
    const Scalar x = select(b_.mask(at_least(row.end - column, 0)), score, -INFINITY) - row.log_sum;
    return select(x < kLeastLogWeight, 0, exp(at_least(x, kLeastLogWeight)));
  }

  void differentiate(const Row& row) const {
    b_.loop(0, columns_, b_.lanes(), [&](Scalar column) {
      const Scalar at = row.first + column, weight = weights(row, column);
      b_.store_vector(scores_, at, weight);
      b_.store_vector(gradients_, at, weight * (b_.load_vector(gradients_, at) - row.product) * scale_);
    });
  }

  void differentiate_with_dropout(const Row& row) const {
    const auto add = [&](Scalar column, const Scalars& total) {
      const Scalar weight = weights(row, column);
      b_.store_vector(scores_, row.first + column, weight);
      return Scalars{total[0] + weight};
    };
    const Scalar total = b_.reduce(expr::kAddOp, b_.fold(0, columns_, b_.lanes(), {b_.vector_of(0)}, add)[0]);
    const Scalar reciprocal = b_.splat(1 / select(total == 0, 1, total));
    b_.loop(0, columns_, b_.lanes(), [&](Scalar column) {
      const Scalar at = row.first + column, weight = b_.load_vector(scores_, at) * reciprocal;
      const Scalar factor = dropout_.value().factors(row.index + column);
      b_.store_vector(scores_, at, weight * factor);
      b_.store_vector(gradients_, at, weight * (b_.load_vector(gradients_, at) * factor - row.product) * scale_);
    });
  }

  KernelBuilder& b_;
  SoftmaxConfig config_;
  Value* scores_ = b_.buffer("scores", DType::F32);
  Value* gradients_ = b_.buffer("gradients", DType::F32);
  Value* bias_ = b_.buffer("bias", DType::F32);
  Value* rows_ = b_.buffer("rows", DType::I64);
  Scalar scale_ = b_.splat(b_.load(b_.buffer("scale", DType::F32), 0));
  Value* log_sums_ = b_.buffer("log_sums", DType::F32);
  Value* products_ = b_.buffer("products", DType::F32);
  std::optional<DropoutWriter> dropout_;
  Scalar columns_ = b_.size(&Sizes::columns);
};

}  // namespace

Microkernel softmax_gradient_microkernel(const SoftmaxConfig& config) {
  return {.name = "softmax_gradient",
          .key = fmt::format("{} {}", static_cast<int>(config.bias), config.drops),
          .build = [=](KernelBuilder& b) { SoftmaxGradientBuilder(b, config).build(); },
          .optimize = [](Block& body) { expr::legalize(body); }};
}

}  // namespace pirogue::jit
