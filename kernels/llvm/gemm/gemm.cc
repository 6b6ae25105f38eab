#include "kernels/llvm/gemm/gemm.h"

#include <utility>

#include "support/halves.h"
#include "support/target.h"

namespace pirogue::jit {

Gemm::Gemm(int64_t n, RegisterTile tile, Epilogue epilogue, const Microkernel& microkernel)
    : epilogue_(std::move(epilogue)),
      n_(n),
      tile_(tile),
      nr_(tile_.vectors * float_lanes()),
      parameters_(pack_parameters(epilogue_, n)),
      microkernel_(microkernel) {}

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
  if (!epilogue_.variables().empty() && parameters_.shared_data().use_count() > 1) {
    parameters_ = Tensor::copy_of(DType::F32, parameters_.shape(), parameters_.data());
  }
  for (const auto& [parameter, input, is_scalar] : epilogue_.variables()) {
    const auto* from = static_cast<const float*>(call.inputs[input]);
    for (int64_t first = 0; first < n_; first += lanes) {
      float* to = floats_of(parameters_) + first * count + parameter * lanes;
      is_scalar ? std::fill_n(to, lanes, *from) : std::copy_n(from + first, std::min(lanes, n_ - first), to);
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
  const int64_t k = a.segment_count * a.segment_size, panel_bytes = (b.rows > 0 ? b.rows : k) * nr_ * b.element_size;
  const int64_t rows_read = b.widen || b.rows == 0 ? k : b.rows;
  const int64_t next_b_step = divide_up(panel_bytes, std::max<int64_t>(rows_read * divide_up(a.m, tile_.mr), 1));
  const std::byte *panel = static_cast<const std::byte*>(b.data), *terms = b.column_terms;
  for (int64_t column = panels.begin * nr_; column < panels.end * nr_;
       column += nr_, panel += panel_bytes, terms += b.terms_bytes) {
    const float* parameters = floats_of(parameters_) + column * std::ssize(epilogue_.parameters());
    microkernel_(GemmBuffers{.a = a.data,
                             .a_rows = rows.data(),
                             .segments = a.segments,
                             .c_rows = a.c_rows,
                             .b = b.widen ? static_cast<const void*>(b.widen(panel, terms)) : panel,
                             .next_b = panel + panel_bytes,
                             .row_terms = a.row_terms,
                             .column_terms = terms,
                             .c = {parameters, epilogue_.advanced(c, column)}},
                 GemmSizes{.m = a.m,
                           .n = std::min(nr_, n_ - column),
                           .segment_count = a.segment_count,
                           .segment_size = a.segment_size,
                           .ldc = ldc,
                           .prefetch_distance = distance,
                           .next_b_step = next_b_step,
                           .panel_rows = rows_read});
  }
}

PanelLayout with_nr(PanelLayout layout) {
  layout.nr = register_tile_for(layout.n).vectors * float_lanes();
  return layout;
}

PanelStream stream_of(DType dtype, size_t bytes) { return {dtype, std::cmp_greater(bytes, cpu_target().l2_bytes / 2)}; }

PackedGemm::PackedGemm(const Weight& b, const PanelLayout& layout, const Epilogue& epilogue, bool pads_n)
    : Gemm(pads_n ? round_up(layout.n, float_lanes()) : layout.n, register_tile_for(layout.n), epilogue),
      k_(layout.k),
      packed_(pack_weight(b, with_nr(layout))) {}

PackedGemm::PackedGemm(Tensor panels, int64_t n, const Epilogue& epilogue, bool widens_panels)
    : Gemm(n, epilogue, stream_of(widens_panels ? DType::F32 : panels.dtype(), panels.byte_size())),
      k_(panels.shape()[2]),
      packed_(std::move(panels)),
      widened_floats_(widens_panels ? k_ * nr() : 0) {}

Partition Gemm::partition(int64_t m, int64_t k) const {
  // Each block reads all of its panels, so a very small one would wait for memory.
  constexpr int64_t kMinBlockTiles = 8;
  return Partition({.rows = m,
                    .tile_rows = mr(),
                    .max_block_rows = std::max(rows_in_l2(k), kMinBlockTiles * mr()),
                    .panels = panels().end,
                    .work = work(m, k),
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
  Panels b = {.data = first, .element_size = static_cast<int64_t>(size_of(packed_.dtype()))};
  if (widened_floats_ > 0) {
    b.widen = [this, widened = static_cast<float*>(scratch)](const std::byte* panel, const std::byte* /*terms*/) {
      copy_to_floats(packed_.dtype(), panel, 0, widened_floats_, widened);
      return widened;
    };
  }
  multiply(a, b, panels, c, n());
}

}  // namespace pirogue::jit
