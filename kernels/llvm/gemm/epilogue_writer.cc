#include "kernels/llvm/gemm/epilogue_writer.h"

#include "kernels/llvm/gemm/packing.h"
#include "support/halves.h"
#include "support/target.h"

namespace pirogue::jit {

Tensor pack_parameters(const Epilogue& epilogue, int64_t channels, bool overlaps) {
  const int64_t count = std::ssize(epilogue.parameters());
  const Tensor matrix(DType::F32, {count, channels});
  float* to = floats_of(matrix);
  for (const Floats& parameter : epilogue.parameters()) {
    for (int64_t i = 0; i < channels; ++i) *to++ = static_cast<float>(parameter[i % parameter.size()]);
  }
  return pack(matrix, {.k = count, .n = channels, .nr = float_lanes(), .overlaps = overlaps});
}

EpilogueWriter::EpilogueWriter(KernelBuilder& b, const Epilogue& epilogue, DType result_dtype)
    : b_(b),
      epilogue_(epilogue),
      parameters_(b.buffer("parameters", DType::F32)),
      result_(b.buffer("result", result_dtype)) {
  for (size_t i = 0; i < epilogue.residual_count(); ++i) {
    residuals_.push_back(b.buffer(fmt::format("residual_{}", i), epilogue.residual_dtype(i)));
  }
}

Scalars EpilogueWriter::load_parameters(Scalar channel) const {
  const int64_t count = std::ssize(epilogue_.parameters());
  const Scalar first = b_.index(channel) * count;
  Scalars parameters;
  for (int64_t i = 0; i < count; ++i) parameters.push_back(b_.load_vector(parameters_, first + i * b_.lanes()));
  return parameters;
}

void EpilogueWriter::store(Scalar accumulator, Scalars parameters, Scalar at, const ActiveLanes& active) const {
  Scalars arguments = std::move(parameters);
  arguments.insert(arguments.begin(), accumulator);
  for (Value* residual : residuals_) arguments.push_back(b_.load_vector(residual, at, active));
  b_.store_vector(result_, at, b_.apply(epilogue_.formula(), arguments), active);
}

void EpilogueWriter::prefetch(Scalar at, int64_t count) const {
  for (Value* residual : residuals_) b_.prefetch(residual, at, count);
  b_.prefetch(result_, at, count);
}

}  // namespace pirogue::jit
