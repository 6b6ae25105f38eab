#include "kernels/llvm/gemm/gemm.h"

#include <cmath>
#include <utility>

#include "support/halves.h"
#include "support/target.h"

namespace pirogue::jit {

namespace {

/// With a longer K, a panel would not stay in an L2 of 1 MiB, so K is split into blocks of KC. Rounding is least at the
/// square root of K.
constexpr int64_t kMaxWholeK = 3072, kMinKc = 1024, kMaxKc = 4096;
/// With a short K, up to so many tiles share one call of the microkernel and of the epilogue.
constexpr int64_t kMaxTilesPerCall = 3, kMinKPerCall = 384;
constexpr int64_t kPrefetchRows = 24;

}  // namespace

/// Multiplies a block of A by one panel after another.
class Gemm::PanelRun {
 public:
  PanelRun(const Gemm& gemm, const ABlock& a, const Panels& b, const Epilogue::Target& c, int64_t ldc)
      : gemm_(gemm), a_(a), b_(b), c_(c), ldc_(ldc) {
    for (int64_t i = 0; i < a.m; ++i) rows_[i] = a.rows[i] * a.lda;
    // A partial tile reads the first row again.
    std::fill_n(rows_.begin() + a.m, kMaxMr, a.rows[0] * a.lda);
  }

  void operator()(Range panels) {
    const int64_t panel_bytes = (b_.rows > 0 ? b_.rows : k_) * nr_ * b_.element_size;
    const int64_t rows_read = b_.widen || b_.rows == 0 ? k_ : b_.rows;
    const bool splits_k = gemm_.is_of_floats_ && k_ > 0 && (k_ > kMaxWholeK || b_.segment_rows);
    const std::byte *panel = static_cast<const std::byte*>(b_.data), *terms = b_.column_terms;
    const GemmSizes sizes = {.segment_count = a_.segment_count,
                             .segment_size = a_.segment_size,
                             .ldc = nr_,
                             .next_b_step = prefetch_step(panel_bytes, rows_read),
                             .panel_rows = rows_read};
    for (int64_t i = panels.begin; i < panels.end; ++i, panel += panel_bytes, terms += b_.terms_bytes) {
      const GemmBuffers buffers = {.a = a_.data,
                                   .a_rows = rows_.data(),
                                   .segments = a_.segments,
                                   .b = b_.widen ? static_cast<const void*>(b_.widen(panel, terms)) : panel,
                                   .next_b = panel + panel_bytes,
                                   .row_terms = a_.row_terms,
                                   .column_terms = terms,
                                   .c = accumulators_.data()};
      const Range columns = {i * nr_, std::min((i + 1) * nr_, gemm_.n_)};
      splits_k ? by_blocks_of_k(buffers, columns) : by_tiles(buffers, sizes, columns);
    }
  }

 private:
  /// So that all the tiles together prefetch so many bytes.
  int64_t prefetch_step(int64_t bytes, int64_t rows) const {
    return divide_up(bytes, std::max<int64_t>(rows * tiles_, 1));
  }

  void by_tiles(const GemmBuffers& buffers, GemmSizes sizes, Range columns) const {
    if (gemm_.epilogue().is_none() && columns.size() == nr_ && a_.c_rows == kIota.data()) {
      // Whole tiles need no copy.
      GemmBuffers direct = buffers;
      direct.c = reinterpret_cast<float*>(c_.result) + columns.begin;
      sizes.end = a_.m / gemm_.mr() * gemm_.mr();
      sizes.ldc = ldc_;
      gemm_.microkernel_(direct, sizes);
      sizes.ldc = nr_;
    }
    while (sizes.end < a_.m) {
      sizes.begin = std::exchange(sizes.end, std::min(sizes.end + rows_per_call_, a_.m));
      gemm_.microkernel_(buffers, sizes);
      finish({sizes.begin, sizes.end}, accumulators_.data(), columns);
    }
  }

  void by_blocks_of_k(const GemmBuffers& whole, Range columns) const {
    const int64_t kc = std::clamp<int64_t>(std::lround(std::sqrt(k_)), kMinKc, kMaxKc), size = a_.segment_size;
    const int64_t count = b_.segment_rows ? 1 : std::max<int64_t>(kc / size, 1),
                  piece = divide_up(size, divide_up(size, kc));
    const int64_t row_bytes = nr_ * (b_.widen ? int64_t{sizeof(float)} : b_.element_size);
    for (int64_t segment = 0; segment < a_.segment_count; segment += count) {
      for (int64_t k = 0; k < size; k += piece) {
        GemmSizes sizes = {.end = a_.m,
                           .segment_count = std::min(count, a_.segment_count - segment),
                           .segment_size = std::min(piece, size - k),
                           .ldc = nr_,
                           .accumulates = segment + k};
        sizes.panel_rows = sizes.segment_count * sizes.segment_size;
        sizes.next_b_step = prefetch_step(row_bytes, 1);
        const int64_t row = (b_.segment_rows ? b_.segment_rows[segment] : segment * size) + k;
        GemmBuffers block = whole;
        block.a = static_cast<const float*>(whole.a) + k;
        block.segments += segment;
        block.b = static_cast<const std::byte*>(whole.b) + row * row_bytes;
        block.next_b = static_cast<const std::byte*>(block.b) + sizes.panel_rows * row_bytes;
        gemm_.microkernel_(block, sizes);
      }
    }
    for_each_piece({0, a_.m}, kPrefetchRows,
                   [&](int64_t, Range rows) { finish(rows, accumulators_.data() + rows.begin * nr_, columns); });
  }

  void finish(Range rows, const float* accumulators, Range columns) const {
    // Later rows are prefetched, or with few rows the next panel's.
    gemm_.epilogue_(
        {.data = accumulators, .m = rows.size(), .stride = nr_, .c_rows = a_.c_rows + rows.begin, .columns = columns},
        c_, ldc_, a_.m < 2 * kPrefetchRows ? nr_ : kPrefetchRows * ldc_, b_.first_channel);
  }

  alignas(kCacheLine) std::array<float, (kMaxBlockRows + kMaxMr) * kMaxNr> accumulators_;
  std::array<int64_t, kMaxBlockRows + kMaxMr> rows_;
  const Gemm& gemm_;
  const ABlock& a_;
  const Panels& b_;
  const Epilogue::Target& c_;
  int64_t ldc_, nr_ = gemm_.nr_, k_ = a_.segment_count * a_.segment_size, tiles_ = divide_up(a_.m, gemm_.mr());
  int64_t rows_per_call_ =
      gemm_.mr() * std::clamp<int64_t>(kMinKPerCall / std::max<int64_t>(k_, 1), 1, kMaxTilesPerCall);
};

Gemm::Gemm(int64_t n, RegisterTile tile, Epilogue epilogue, const Microkernel& microkernel)
    : epilogue_(std::move(epilogue), n),
      n_(n),
      tile_(tile),
      nr_(tile_.vectors * float_lanes()),
      microkernel_(microkernel) {}

int64_t Gemm::work(int64_t m, int64_t k) const {
  // With few rows the time is that of loading B, and a store takes as long as several multiply-adds.
  constexpr int64_t kMinRows = 4, kStepsPerStore = 12, kWorkPerVector = 8;
  return std::max(m, kMinRows) * (k + kStepsPerStore) * (padded_n() / float_lanes()) * kWorkPerVector;
}

int64_t Gemm::rows_in_l2(int64_t k) {
  return std::min<int64_t>(cpu_target().l2_bytes * 3 / 16 / sizeof(float) / k, kMaxBlockRows);
}

void Gemm::multiply(const ABlock& a, const Panels& b, Range panels, const Epilogue::Target& c, int64_t ldc) const {
  PanelRun(*this, a, b, c, ldc)(panels);
}

Microkernels gemm_microkernels(const Dim& n, const Epilogue& epilogue, PanelStream b) {
  if (n.is_constant()) return {gemm_microkernel(register_tile_for(n.value()), b), epilogue_microkernel(epilogue)};
  // Each tile is the best for its own width.
  Microkernels all;
  for (int64_t nr = float_lanes(); nr <= kMaxNr; nr += float_lanes()) {
    all.push_back(gemm_microkernel(register_tile_for(nr), b));
  }
  all.push_back(epilogue_microkernel(epilogue));
  return all;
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

Partition Gemm::partition(int64_t m, int64_t k, int64_t repeats) const {
  // Each block reads all of its panels, so a very small one would wait for memory.
  constexpr int64_t kMinBlockTiles = 8;
  return Partition({.rows = m,
                    .tile_rows = mr(),
                    .max_block_rows = is_of_floats_ && k > kMaxWholeK ? kMaxBlockRows
                                                                      : std::max(rows_in_l2(k), kMinBlockTiles * mr()),
                    .panels = panels().end,
                    .work = repeats * work(m, k),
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

Panels PackedGemm::panels_from(int64_t first, int64_t matrix) const {
  const auto element_size = static_cast<int64_t>(size_of(packed_.dtype()));
  return {.data = packed_.data() + (matrix * padded_n() + first * nr()) * k_ * element_size,
          .rows = k_,
          .element_size = element_size};
}

void PackedGemm::operator()(const ABlock& a, Range panels, const Epilogue::Target& c, int64_t matrix,
                            void* scratch) const {
  Panels b = panels_from(panels.begin, matrix);
  if (widened_floats_ > 0) {
    b.widen = [this, widened = static_cast<float*>(scratch)](const std::byte* panel, const std::byte* /*terms*/) {
      copy_to_floats(packed_.dtype(), panel, 0, widened_floats_, widened);
      return widened;
    };
  }
  multiply(a, b, panels, c, n());
}

}  // namespace pirogue::jit
