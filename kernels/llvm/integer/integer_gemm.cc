// An integer convolution without groups, as an implicit GEMM. A matmul is one with a window of one pixel.

#include "dialects/tensor/quantization.h"
#include "kernels/llvm/algorithms.h"
#include "kernels/llvm/conv/windows.h"
#include "kernels/llvm/integer/integer_weights.h"
#include "support/magnitude.h"

namespace pirogue::jit {
namespace {

ConvShape shape_of(const Operation& layer, const IntegerWeights& weights, const Signature& s) {
  if (layer.is(tensor::kIntegerMatmulOp)) {
    const int64_t m = element_count(s.input_shape(0)) / weights.channels;
    return {
        .batch = 1, .input_channels = weights.channels, .output_channels = weights.n, .y = {.input = m, .output = m}};
  }
  return upright(conv_shape(layer, s));
}

class IntegerGemm {
 public:
  IntegerGemm(std::shared_ptr<const IntegerWeights> weights, Gemm gemm, const ConvShape& shape, int64_t zero_count)
      : weights_(std::move(weights)),
        gemm_(std::move(gemm)),
        partition_(gemm_.partition(shape.batch * shape.pixels(), weights_->words)),
        windows_(DType::U8, shape, false, partition_.block_rows()),
        zero_step_(zero_count > 1) {}

  size_t scratch_bytes() const { return partition_.workers() * whole_cache_lines(windows_.scratch_bytes()); }

  void operator()(const Call& call) {
    gemm_.read_variables(call);
    partition_.for_each([&](int64_t worker, const Partition::Task& task) {
      Call own = call;
      own.scratch = static_cast<std::byte*>(call.scratch) + worker * whole_cache_lines(windows_.scratch_bytes());
      for_each_piece(task.rows, windows_.pixels_per_image(),
                     [&](int64_t image, Range pixels) { multiply(own, image, pixels, task.panels); });
    });
  }

 private:
  using RowTerms = std::array<uint32_t, (kMaxBlockRows + kMaxMr) * kRowTerms>;

  void multiply(const Call& call, int64_t image, Range pixels, Range panels) const {
    const auto* zeros = static_cast<const uint32_t*>(call.inputs[tensor::kActivationZero]) + pixels.begin * zero_step_;
    const int64_t first = image * windows_.pixels_per_image();
    std::array<int64_t, kMaxBlockRows> rows;
    ABlock a = windows_.block(call, image, {pixels.begin - first, pixels.end - first}, rows.data(), *zeros);
    RowTerms terms;
    if (weights_->config.has_row_zeros || weights_->config.has_column_zeros) find_row_terms(a, zeros, terms);
    a.row_terms = terms.data();
    const int64_t terms_bytes = gemm_.nr() * kColumnTerms * kBytesPerWord;
    gemm_.multiply(a,
                   {.data = weights_->panels.data() + panels.begin * weights_->words * gemm_.nr() * kBytesPerWord,
                    .column_terms = weights_->column_terms.data() + panels.begin * terms_bytes,
                    .terms_bytes = terms_bytes},
                   panels, gemm_.result(call, pixels.begin * gemm_.n()), gemm_.n());
  }

  /// In unsigned arithmetic, which wraps as the sums do.
  void find_row_terms(const ABlock& a, const uint32_t* zeros, RowTerms& terms) const {
    const uint32_t levels = weights_->taps * weights_->channels, padding = weights_->words * kBytesPerWord - levels;
    std::fill_n(terms.begin() + a.m * kRowTerms, kMaxMr * kRowTerms, 0);
    for (int64_t row = 0; row < a.m; ++row) {
      const uint32_t zero = zeros[row * zero_step_];
      uint32_t sum = -levels * zero - padding * static_cast<uint8_t>(*zeros);
      for (int64_t i = 0; weights_->config.has_column_zeros && i < a.segment_count; ++i) {
        sum += sum_of_bytes(static_cast<const uint8_t*>(a.data) + (a.rows[row] + a.segments[i]) * kBytesPerWord,
                            a.segment_size * kBytesPerWord);
      }
      terms[row * kRowTerms + kRowZero] = zero;
      terms[row * kRowTerms + kRowSum] = sum;
    }
  }

  std::shared_ptr<const IntegerWeights> weights_;
  Gemm gemm_;
  Partition partition_;
  Windows windows_;
  /// 1 if each row of A has its own zero point.
  int64_t zero_step_;
};

Kernel compile(const Site& site) {
  const Operation& layer = site.root();
  const auto weights = std::make_shared<IntegerWeights>(layer);
  const Gemm gemm(weights->n, weights->config.tile, Epilogue(site, layer), integer_microkernel(weights->config));
  return [=, &layer](const Signature& s) -> Launch {
    IntegerGemm prepared(weights, gemm, shape_of(layer, *weights, s),
                         element_count(s.input_shape(tensor::kActivationZero)));
    const size_t scratch_bytes = prepared.scratch_bytes();
    return {.run = std::move(prepared), .scratch_bytes = scratch_bytes};
  };
}

Microkernels microkernels(const Site& site) {
  return {integer_microkernel(IntegerWeights(site.root()).config), epilogue_microkernel(Epilogue(site, site.root()))};
}

}  // namespace

const Algorithm kIntegerGemm = {
    .compile = compile, .microkernels = microkernels, .packed_operands = {tensor::kWeights}};

}  // namespace pirogue::jit
