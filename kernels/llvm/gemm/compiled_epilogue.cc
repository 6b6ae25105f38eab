#include "kernels/llvm/gemm/compiled_epilogue.h"

#include <utility>

#include "kernels/llvm/gemm/epilogue_writer.h"
#include "support/halves.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

struct Buffers {
  const float* accumulators;
  const int64_t* c_rows;
  EpilogueBuffers c;
};

struct Sizes {
  int64_t m, stride, begin, end, channels, ldc, prefetch_distance;
};

// Rows are the inner loop, so that the parameters stay in registers.
void build(KernelBuilder& b, const Epilogue& epilogue) {
  Value *accumulators = b.buffer("accumulators", DType::F32), *c_rows = b.buffer("c_rows", DType::I64);
  // An i32 result has no ops, and passes through as bits.
  const EpilogueWriter writer(b, epilogue, is_float(epilogue.dtype()) ? epilogue.result_dtype() : DType::F32);
  const Scalar m = b.size(&Sizes::m), stride = b.size(&Sizes::stride), ldc = b.size(&Sizes::ldc);
  const Scalar begin = b.size(&Sizes::begin), end = b.size(&Sizes::end), distance = b.size(&Sizes::prefetch_distance);
  b.loop(begin, end, b.lanes(), [&](Scalar column) {
    const Scalars parameters = writer.load_parameters(column, b.size(&Sizes::channels));
    const auto store_column = [&](const ActiveLanes& active) {
      b.fold(0, m, 1, {column - begin}, [&](Scalar row, const Scalars& from) {
        const Scalar at = b.load(c_rows, row) * ldc + column;
        writer.prefetch(at + distance);
        writer.store(b.load_vector(accumulators, from[0]), parameters, at, active);
        return Scalars{from[0] + stride};
      });
      return Scalars();
    };
    // Mask registers cost nothing.
    cpu_isa() >= Isa::Avx512 ? store_column(b.mask(end - column)) : b.whole_or_masked(end - column, store_column);
  });
}

int64_t channels_of(const Epilogue& epilogue, int64_t n) {
  for (const Floats& parameter : epilogue.parameters()) n = std::max<int64_t>(n, std::ssize(parameter));
  return n;
}

}  // namespace

Microkernel epilogue_microkernel(const Epilogue& epilogue) {
  return {.name = "epilogue", .key = epilogue.key(), .build = [=](KernelBuilder& b) { build(b, epilogue); }};
}

CompiledEpilogue::CompiledEpilogue(Epilogue epilogue, int64_t n)
    : epilogue_(std::move(epilogue)),
      channels_(channels_of(epilogue_, n)),
      parameters_(pack_parameters(epilogue_, channels_)),
      microkernel_(epilogue_microkernel(epilogue_)) {}

void CompiledEpilogue::read_variables(const Call& call) {
  if (!epilogue_.variables().empty() && parameters_.shared_data().use_count() > 1) {
    parameters_ = Tensor::copy_of(DType::F32, parameters_.shape(), parameters_.data());
  }
  for (const auto& [parameter, input, is_scalar] : epilogue_.variables()) {
    const auto* from = static_cast<const float*>(call.inputs[input]);
    float* to = floats_of(parameters_) + parameter * channels_;
    is_scalar ? std::fill_n(to, channels_, *from) : std::copy_n(from, channels_, to);
  }
}

void CompiledEpilogue::operator()(const Accumulators& from, const Epilogue::Target& c, int64_t ldc,
                                  int64_t prefetch_distance, int64_t first_channel) const {
  // Groups share parameters that are all scalars.
  const float* parameters = floats_of(parameters_) + (first_channel < channels_ ? first_channel : 0);
  microkernel_(Buffers{.accumulators = from.data, .c_rows = from.c_rows, .c = {parameters, c}},
               Sizes{.m = from.m,
                     .stride = from.stride,
                     .begin = from.columns.begin,
                     .end = from.columns.end,
                     .channels = channels_,
                     .ldc = ldc,
                     .prefetch_distance = prefetch_distance});
}

}  // namespace pirogue::jit
