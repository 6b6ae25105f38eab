#include "kernels/llvm/gemm/gemm.h"

#include "support/halves.h"
#include "support/target.h"

namespace pirogue::jit {

Gemm::Gemm(int64_t n, Epilogue epilogue)
    : epilogue_(std::move(epilogue)),
      n_(n),
      tile_(register_tile_for(n)),
      nr_(tile_.vectors * float_lanes()),
      parameters_(pack_parameters(epilogue_, n)),
      microkernel_(gemm_microkernel(tile_, epilogue_)) {}

int64_t Gemm::work(int64_t m, int64_t k) const {
  // With few rows the time is that of loading B, and a store takes as long as several multiply-adds.
  constexpr int64_t kMinRows = 4, kStepsPerStore = 12, kWorkPerVector = 8;
  return std::max(m, kMinRows) * (k + kStepsPerStore) * (padded_n() / float_lanes()) * kWorkPerVector;
}

int64_t Gemm::rows_in_l2(int64_t k) {
  return std::min<int64_t>(cpu_target().l2_bytes * 3 / 16 / sizeof(float) / k, kMaxBlockRows);
}

void Gemm::read_variables(const Call& call) {
  const int64_t lanes = float_lanes(), count = std::ssize(epilogue_.parameters());
  for (const auto& [parameter, input] : epilogue_.variables()) {
    const auto* from = static_cast<const float*>(call.inputs[input]);
    for (int64_t first = 0; first < n_; first += lanes) {
      std::copy_n(from + first, std::min(lanes, n_ - first),
                  floats_of(parameters_) + first * count + parameter * lanes);
    }
  }
}

void Gemm::multiply(const ABlock& a, const float* b, Range panels, const Epilogue::Target& c, int64_t ldc) const {
  // The hardware prefetcher misses strided stores, so prefetch C: later rows, or with few rows the next panel.
  constexpr int64_t kPrefetchRows = 24;
  const int64_t distance = a.m < 2 * kPrefetchRows ? nr_ : kPrefetchRows * ldc;
  std::array<int64_t, kMaxBlockRows + kMaxMr> rows;
  for (int64_t i = 0; i < a.m; ++i) rows[i] = a.rows[i] * a.lda;
  // A partial tile reads the first row again.
  std::fill_n(rows.begin() + a.m, kMaxMr, a.rows[0] * a.lda);
  for (int64_t column = panels.begin * nr_; column < panels.end * nr_; column += nr_) {
    const float* parameters = floats_of(parameters_) + column * std::ssize(epilogue_.parameters());
    microkernel_(GemmBuffers{.a = a.data,
                             .a_rows = rows.data(),
                             .segments = a.segments,
                             .c_rows = a.c_rows,
                             .b = b,
                             .c = {parameters, epilogue_.advanced(c, column)}},
                 GemmSizes{.m = a.m,
                           .n = std::min(nr_, n_ - column),
                           .segment_count = a.segment_count,
                           .segment_size = a.segment_size,
                           .ldc = ldc,
                           .prefetch_distance = distance});
    b += nr_ * a.segment_count * a.segment_size;
  }
}

PackedGemm::PackedGemm(const Weight& b, PanelLayout layout, Epilogue epilogue, bool pads_n)
    : Gemm(pads_n ? round_up(layout.n, float_lanes()) : layout.n, std::move(epilogue)), k_(layout.k) {
  layout.nr = nr();
  packed_ = pack_weight(b, layout);
}

Partition PackedGemm::partition(int64_t m) const {
  // Each block reads all of its panels, so a very small one would wait for memory.
  constexpr int64_t kMinBlockTiles = 8;
  return Partition({.rows = m,
                    .tile_rows = mr(),
                    .max_block_rows = std::max(rows_in_l2(k_), kMinBlockTiles * mr()),
                    .panels = panels().end,
                    .work = work(m, k_),
                    .prefers_splitting_panels = n() > 2 * m});
}

ABlock PackedGemm::dense_block(const void* a, Range rows, void* scratch) const {
  const DType dtype = epilogue().dtype();
  auto* widened = static_cast<float*>(scratch);
  if (is_half(dtype)) copy_to_floats(dtype, a, rows.begin * k_, rows.size() * k_, widened);
  return {.data = is_half(dtype) ? widened : static_cast<const float*>(a) + rows.begin * k_,
          .m = rows.size(),
          .segment_size = k_,
          .lda = k_};
}

size_t PackedGemm::dense_scratch_bytes(const Partition& partition) const {
  return is_half(epilogue().dtype()) ? partition.block_rows() * k_ * sizeof(float) : 0;
}

void PackedGemm::operator()(const ABlock& a, Range panels, const Epilogue::Target& c, int64_t matrix) const {
  multiply(a, floats_of(packed_) + (matrix * padded_n() + panels.begin * nr()) * k_, panels, c, n());
}

}  // namespace pirogue::jit
