#include "kernels/llvm/gemm/gemm.h"

#include <utility>

#include "support/halves.h"
#include "support/target.h"

namespace pirogue::jit {

Gemm::Gemm(int64_t n, RegisterTile tile, Epilogue epilogue, PanelStream b)
    : epilogue_(std::move(epilogue)),
      n_(n),
      tile_(tile),
      nr_(tile_.vectors * float_lanes()),
      parameters_(pack_parameters(epilogue_, n)),
      microkernel_(gemm_microkernel(tile_, epilogue_, b)) {}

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

void Gemm::multiply(const ABlock& a, const Panels& b, Range panels, const Epilogue::Target& c, int64_t ldc) const {
  // The hardware prefetcher misses strided stores, so prefetch C: later rows, or with few rows the next panel.
  constexpr int64_t kPrefetchRows = 24;
  const int64_t distance = a.m < 2 * kPrefetchRows ? nr_ : kPrefetchRows * ldc;
  std::array<int64_t, kMaxBlockRows + kMaxMr> rows;
  for (int64_t i = 0; i < a.m; ++i) rows[i] = a.rows[i] * a.lda;
  // A partial tile reads the first row again.
  std::fill_n(rows.begin() + a.m, kMaxMr, a.rows[0] * a.lda);
  const int64_t count = nr_ * a.segment_count * a.segment_size, element_size = is_half(b.dtype) ? 2 : 4;
  const int64_t next_b_step = divide_up(nr_ * element_size, divide_up(a.m, tile_.mr));
  const auto* panel = static_cast<const std::byte*>(b.data);
  for (int64_t column = panels.begin * nr_; column < panels.end * nr_; column += nr_, panel += count * element_size) {
    if (b.widened) copy_to_floats(b.dtype, panel, 0, count, b.widened);
    const float* parameters = floats_of(parameters_) + column * std::ssize(epilogue_.parameters());
    microkernel_(GemmBuffers{.a = a.data,
                             .a_rows = rows.data(),
                             .segments = a.segments,
                             .c_rows = a.c_rows,
                             .b = b.widened ? static_cast<const void*>(b.widened) : panel,
                             .next_b = panel + count * element_size,
                             .c = {parameters, epilogue_.advanced(c, column)}},
                 GemmSizes{.m = a.m,
                           .n = std::min(nr_, n_ - column),
                           .segment_count = a.segment_count,
                           .segment_size = a.segment_size,
                           .ldc = ldc,
                           .prefetch_distance = distance,
                           .next_b_step = next_b_step});
  }
}

PanelLayout with_nr(PanelLayout layout) {
  layout.nr = register_tile_for(layout.n).vectors * float_lanes();
  return layout;
}

PanelStream stream_of(DType dtype, size_t bytes) { return {dtype, std::cmp_greater(bytes, cpu_target().l2_bytes / 2)}; }

PackedGemm::PackedGemm(const Weight& b, const PanelLayout& layout, Epilogue epilogue, bool pads_n)
    : Gemm(pads_n ? round_up(layout.n, float_lanes()) : layout.n, register_tile_for(layout.n), std::move(epilogue)),
      k_(layout.k),
      packed_(pack_weight(b, with_nr(layout))) {}

PackedGemm::PackedGemm(Tensor panels, int64_t n, Epilogue epilogue, bool widens_panels)
    : Gemm(n, std::move(epilogue), stream_of(widens_panels ? DType::F32 : panels.dtype(), panels.byte_size())),
      k_(panels.shape()[2]),
      packed_(std::move(panels)),
      widened_floats_(widens_panels ? k_ * nr() : 0) {}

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
  float* widened = static_cast<float*>(scratch) + widened_floats_;
  if (is_half(dtype)) copy_to_floats(dtype, a, rows.begin * k_, rows.size() * k_, widened);
  return {.data = is_half(dtype) ? widened : static_cast<const float*>(a) + rows.begin * k_,
          .m = rows.size(),
          .segment_size = k_,
          .lda = k_};
}

size_t PackedGemm::dense_scratch_bytes(const Partition& partition) const {
  return (widened_floats_ + (is_half(epilogue().dtype()) ? partition.block_rows() * k_ : 0)) * sizeof(float);
}

void PackedGemm::operator()(const ABlock& a, Range panels, const Epilogue::Target& c, int64_t matrix,
                            void* scratch) const {
  const std::byte* first = packed_.data() + (matrix * padded_n() + panels.begin * nr()) * k_ * size_of(packed_.dtype());
  multiply(a, {first, packed_.dtype(), widened_floats_ > 0 ? static_cast<float*>(scratch) : nullptr}, panels, c, n());
}

}  // namespace pirogue::jit
