#pragma once

#include "kernels/llvm/attention/dropout_writer.h"
#include "kernels/llvm/jit/microkernel.h"

/// Replaces some scores in each row by `exp(x - max(x)) * 2^kGainBits`, where `x` is the scaled and biased score, and
/// gives their sum. The gain keeps the least from being subnormal, which would slow the multiply-adds that read them.
namespace pirogue::jit {

inline constexpr int kGainBits = 40;

struct SoftmaxConfig {
  /// A bias may be the same for all keys.
  enum class Bias : uint8_t { None, Uniform, PerKey } bias;
  bool bias_fills;
  /// The sums are of the weights before dropout.
  bool drops = false;
};

struct SoftmaxRow {
  /// Where its first score and the bias of that are, and how many there are.
  int64_t scores, bias, count;
  /// Of its first score among all the op's, for dropout.
  int64_t index;
};

struct SoftmaxBuffers {
  float* scores;
  const float* bias;
  const SoftmaxRow* rows;
  const float* scale;
  /// A row of -infinity has a maximum and a total of 0.
  float *totals, *maxima;
  DropoutBuffers dropout;
};

struct SoftmaxSizes {
  int64_t rows;
};

Microkernel softmax_microkernel(const SoftmaxConfig& config);

/// Loads the member at `offset` of `rows[index]`. A `Row` holds only int64_t.
template <class Row>
Scalar load_field(KernelBuilder& b, Value* rows, Scalar index, size_t offset) {
  const size_t fields = sizeof(Row) / sizeof(int64_t), number = offset / sizeof(int64_t);
  return b.load(rows, index * fields + number);
}

}  // namespace pirogue::jit
