#include "kernels/llvm/gemm/epilogue_writer.h"

#include "support/halves.h"
#include "support/target.h"

namespace pirogue::jit {

Tensor pack_parameters(const Epilogue& epilogue, int64_t channels) {
  const Tensor packed(DType::F32, {std::ssize(epilogue.parameters()) * channels + float_lanes()});
  float* to = floats_of(packed);
  for (const Floats& parameter : epilogue.parameters()) {
    for (int64_t i = 0; i < channels; ++i) *to++ = static_cast<float>(parameter[i % parameter.size()]);
  }
  std::fill_n(to, float_lanes(), 0);
  return packed;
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

Scalars EpilogueWriter::load_parameters(Scalar channel, Scalar channels) const {
  Scalars parameters;
  for (size_t i = 0; i < epilogue_.parameters().size(); ++i, channel = channel + channels) {
    parameters.push_back(b_.load_vector(parameters_, channel));
  }
  return parameters;
}

void EpilogueWriter::store(Scalar accumulator, Scalars parameters, Scalar at, const ActiveLanes& active) const {
  Scalars arguments = std::move(parameters);
  arguments.insert(arguments.begin(), accumulator);
  for (Value* residual : residuals_) arguments.push_back(b_.load_vector(residual, at, active));
  b_.store_vector(result_, at, b_.apply(epilogue_.formula(), arguments), active);
}

void EpilogueWriter::prefetch(Scalar at) const {
  for (Value* residual : residuals_) b_.prefetch(residual, at, 1);
  b_.prefetch(result_, at, 1);
}

}  // namespace pirogue::jit
