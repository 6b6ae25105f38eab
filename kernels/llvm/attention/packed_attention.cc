// A task packs the keys and values of one head, and takes some of its queries a block at a time. The scores of a block
// stay in the cache, so memory grows with the length of a sequence and not with its square.

#include <cmath>

#include "kernels/llvm/attention/heads.h"
#include "kernels/llvm/gemm/gemm.h"
#include "support/halves.h"
#include "support/magnitude.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

constexpr int64_t kMaxBlockSteps = kMaxQueryBlock / kBlockStep;
/// A run is interrupted only between tasks.
constexpr int64_t kMaxWorkPerTask = int64_t{1} << 31;
/// Larger values could overflow a sum whose weights are not normalised.
constexpr float kMaxUnnormalizedValue = 0x1p56;

/// It stores whole panels, so it serves any N up to `max_n`.
Gemm gemm_of_whole_panels(int64_t max_n, RegisterTile tile) {
  return {round_up(max_n, tile.vectors * float_lanes()), tile, Epilogue::none()};
}

class PackedAttention {
 public:
  explicit PackedAttention(const Heads& heads)
      : heads_(heads),
        length_(heads.views[Heads::kValues].shape.rbegin()[1]),
        // The scores of a block take a third of L1.
        block_(
            std::clamp<int64_t>(cpu_target().l1_bytes / 3 / sizeof(float) / length_ / kBlockStep, 1, kMaxBlockSteps) *
            kBlockStep),
        qk_(gemm_of_whole_panels(heads.max_keys, register_tile_for(length_))),
        pv_(heads.values.width, Epilogue::none()) {}

  /// The rows are the blocks of each member of the group in turn.
  Partition partition() const {
    const int64_t work_per_query = length_ * (heads_.keys.width + pv_.n());
    return Partition({.batch = heads_.count(),
                      .rows = heads_.group * round_up(heads_.queries, block_),
                      .tile_rows = block_,
                      .max_block_rows = kMaxWorkPerTask / work_per_query,
                      .work = heads_.count() * heads_.group * heads_.queries * work_per_query,
                      .packs_in_each_task = true});
  }

  /// The packed keys and values, and the scores of a block, whose place first serves to widen a half type.
  size_t scratch_bytes() const {
    const int64_t widened = is_half(heads_.keys.dtype) ? std::max(heads_.keys.width, pv_.n()) : 0;
    return (heads_.keys.width + pv_.padded_n() + std::max(block_, widened)) * qk_.n() * sizeof(float);
  }

  void operator()(const Call& call, const Partition::Task& task) const {
    const Head head(heads_, call, task.item);
    const Packed packed = pack(head, static_cast<float*>(call.scratch));
    const int64_t blocks = divide_up(heads_.queries, block_);
    for_each_piece(task.rows, block_, [&](int64_t i, Range) {
      const int64_t first = i % blocks * block_;
      attend(head, packed, i / blocks, {first, std::min(first + block_, heads_.queries)});
    });
  }

 private:
  /// The keys and values that a head sees, counted from the first of them.
  struct Packed {
    float *keys, *values, *scores;
    int64_t padded_count;
    bool normalizes;
    /// A weight of zero passes on a value that is not finite, so no key can be skipped then.
    bool are_values_finite;
    /// No score exceeds this times its query's largest element. Only for a bias.
    float score_bound;
  };

  static Matrix as_floats(const CacheRows& rows, const std::byte* first, int64_t count, float* scratch) {
    if (!is_half(rows.dtype)) return {reinterpret_cast<const float*>(first), count, rows.width, rows.stride};
    for (int64_t i = 0; i < count; ++i) {
      copy_to_floats(rows.dtype, first, i * rows.stride, rows.width, scratch + i * rows.width);
    }
    return {scratch, count, rows.width, rows.width};
  }

  Packed pack(const Head& head, float* scratch) const {
    const auto [first, end] = head.seen();
    const int64_t count = end - first, padded_count = round_up(count, qk_.nr()), width = heads_.keys.width;
    float *keys = scratch, *values = keys + padded_count * width, *scores = values + pv_.padded_n() * count;
    pack_panels(as_floats(heads_.keys, head.key(first), count, scores), true, qk_.nr(), keys);
    pack_panels(as_floats(heads_.values, head.value(first), count, scores), false, pv_.nr(), values);
    const float largest_value = largest_magnitude(values, pv_.padded_n() * count);
    const float largest_key = heads_.has_bias ? largest_magnitude(keys, padded_count * width) : INFINITY;
    return {.keys = keys,
            .values = values,
            .scores = scores,
            .padded_count = padded_count,
            .normalizes = largest_value > kMaxUnnormalizedValue,
            .are_values_finite = std::isfinite(largest_value),
            .score_bound = largest_key * static_cast<float>(width) * std::max(std::abs(heads_.scale), 1.0F)};
  }

  /// The keys whose weights may not be zero.
  Range keys_for(const Head& head, const Packed& packed, int64_t member, int64_t query) const {
    const float* bias = head.bias(member, query);
    const Range seen = head.seen_by(query), unmasked = bias ? trim_masked(seen, bias) : seen;
    const bool may_trim =
        unmasked.size() < seen.size() &&
        largest_magnitude(head.query(member, query), heads_.keys.width) * packed.score_bound < kMaxScore;
    return may_trim ? unmasked : seen;
  }

  void attend(const Head& head, const Packed& packed, int64_t member, Range queries) const {
    const Range seen = head.seen();
    std::array<Range, kMaxQueryBlock> kept;
    Range span = packed.are_values_finite ? Range{seen.end, seen.begin} : seen;
    for (int64_t i = 0; i < queries.size(); ++i) {
      kept[i] = keys_for(head, packed, member, queries.begin + i);
      span = {std::min(span.begin, kept[i].begin), std::max(span.end, kept[i].end)};
    }
    const int64_t m = queries.size(), width = heads_.keys.width, ld = packed.padded_count;
    const Range own = {span.begin - seen.begin, span.end - seen.begin};
    const Range panels = {own.begin / qk_.nr(), divide_up(own.end, qk_.nr())};
    qk_.multiply({.data = head.query(member, queries.begin),
                  .m = m,
                  .segment_size = width,
                  .lda = head.row_stride(Heads::kQueries)},
                 {packed.keys + panels.begin * qk_.nr() * width}, panels, {reinterpret_cast<std::byte*>(packed.scores)},
                 ld);
    std::array<float, kMaxQueryBlock> factors;
    head.softmax(softmax_, member, queries, {packed.scores + own.begin, ld, span, kept.data()}, packed.normalizes,
                 factors.data());
    pv_.multiply({.data = packed.scores + own.begin, .m = m, .segment_size = own.size(), .lda = ld},
                 {.data = packed.values + own.begin * pv_.nr(), .rows = seen.size()}, pv_.panels(),
                 {reinterpret_cast<std::byte*>(head.result(member, queries.begin))}, head.row_stride(Heads::kResult));
    for (int64_t i = 0; i < m; ++i) multiply_in_place(head.result(member, queries.begin + i), pv_.n(), factors[i]);
  }

  Heads heads_;
  /// Of the cache when this was prepared. It sets block sizes, and never a result.
  int64_t length_;
  int64_t block_;
  CompiledMicrokernel softmax_{softmax_microkernel(heads_.softmax)};
  /// Q · Kᵀ, and its softmax P times V.
  Gemm qk_, pv_;
};

}  // namespace

Launch prepare_packed_attention(const Heads& heads) {
  const PackedAttention attention(heads);
  return launch_tasks(attention.partition(), attention.scratch_bytes(), attention);
}

}  // namespace pirogue::jit
