// For the few queries of a decoder's step, the time is that of reading the cache. Its keys are cut into chunks, which
// the threads share: first for the scores, and after the softmax for the weighted sums of the values.

#include "kernels/llvm/attention/cache_microkernels.h"
#include "support/magnitude.h"

namespace pirogue::jit {
namespace {

/// A chunk stays in L1 or L2 while each query of a group reads it.
constexpr int64_t kKeysPerChunk = 256;
/// Loading an element of the cache takes as long as so many multiply-adds, and an exponential as so many.
constexpr int64_t kWorkPerLoad = 16, kWorkPerWeight = 32;

class DirectAttention {
 public:
  explicit DirectAttention(const Heads& heads)
      : heads_(heads), rows_(heads.group * heads.queries), max_chunks_(divide_up(heads.max_keys, kKeysPerChunk)) {}

  size_t scratch_bytes() const { return heads_.count() * floats_per_head() * sizeof(float); }

  void operator()(const Call& call) {
    scratch_ = static_cast<float*>(call.scratch);
    each_.clear();
    longest_ = 0;
    for (int64_t i = 0; i < heads_.count(); ++i) {
      longest_ = std::max(longest_, each_.emplace_back(heads_, call, i).seen().size());
    }
    attend(false);
    if (!are_all_finite(DType::F32, call.outputs[0], heads_.count() * rows_ * heads_.values.width)) attend(true);
  }

 private:
  /// For each row, its scores and then a partial sum for each chunk.
  int64_t floats_per_row() const {
    return round_up(heads_.max_keys + max_chunks_ * heads_.values.width, kCacheLine / sizeof(float));
  }
  int64_t floats_per_head() const { return rows_ * floats_per_row(); }
  float* scores(int64_t head, int64_t row) const {
    return scratch_ + head * floats_per_head() + row * floats_per_row();
  }
  float* partial_sum(int64_t head, int64_t row, int64_t chunk) const {
    return scores(head, row) + heads_.max_keys + chunk * heads_.values.width;
  }

  /// Calls `body(head, row, chunk, first, sizes)` for each chunk of the keys or the values, and each row.
  template <class Body>
  void for_each_chunk(const CacheRows& rows, const std::byte* (Head::*row_at)(int64_t) const, const Body& body) const {
    const int64_t chunks = divide_up(longest_, kKeysPerChunk);
    const int64_t threads = threads_for(heads_.count() * longest_ * rows.width * std::max(rows_, kWorkPerLoad));
    share_tasks(heads_.count() * chunks, threads, [&](int64_t /*worker*/, int64_t task) {
      const int64_t i = task / chunks, chunk = task % chunks;
      const Head &head = each_[i], &next = each_[std::min(i + 1, heads_.count() - 1)];
      const int64_t begin = head.seen().begin + chunk * kKeysPerChunk,
                    end = std::min(begin + kKeysPerChunk, head.seen().end);
      if (begin >= end) return;
      const int64_t gap_bytes = end < head.seen().end ? 0 : (next.*row_at)(next.seen().begin) - (head.*row_at)(end);
      const CacheSizes sizes = {.count = end - begin,
                                .gap = std::max<int64_t>(gap_bytes, 0) / static_cast<int64_t>(size_of(rows.dtype))};
      for (int64_t row = 0; row < rows_; ++row) body(i, row, chunk, (head.*row_at)(begin), sizes);
    });
  }

  template <class Body>
  void for_each_row(int64_t work, const Body& body) const {
    parallel_for(heads_.count() * rows_, grain_for(work), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) body(i / rows_, i % rows_);
    });
  }

  /// Only normalised weights are safe with huge values, but the least of them are slow.
  void attend(bool normalizes) {
    const int64_t queries = heads_.queries, width = heads_.values.width;
    for_each_chunk(heads_.keys, &Head::key,
                   [&](int64_t i, int64_t row, int64_t chunk, const std::byte* keys, const CacheSizes& sizes) {
                     scores_(CacheBuffers{each_[i].query(row / queries, row % queries), keys,
                                          scores(i, row) + chunk * kKeysPerChunk},
                             sizes);
                   });
    for_each_row(longest_ * kWorkPerWeight, [&](int64_t i, int64_t row) {
      const Head& head = each_[i];
      const int64_t query = row % queries;
      const Range kept = head.seen_by(query);
      head.softmax(softmax_, row / queries, {query, query + 1}, {scores(i, row), 0, head.seen(), &kept}, normalizes,
                   &factors_[i * rows_ + row]);
    });
    for_each_chunk(heads_.values, &Head::value,
                   [&](int64_t i, int64_t row, int64_t chunk, const std::byte* values, const CacheSizes& sizes) {
                     weighted_sum_(
                         CacheBuffers{scores(i, row) + chunk * kKeysPerChunk, values, partial_sum(i, row, chunk)},
                         sizes);
                   });
    for_each_row(divide_up(longest_, kKeysPerChunk) * width, [&](int64_t i, int64_t row) {
      float* result = each_[i].result(row / queries, row % queries);
      std::fill_n(result, width, 0);
      for (int64_t chunk = 0; chunk * kKeysPerChunk < each_[i].seen().size(); ++chunk) {
        add_in_place(result, partial_sum(i, row, chunk), width);
      }
      multiply_in_place(result, width, factors_[i * rows_ + row]);
    });
  }

  Heads heads_;
  /// The queries that one head serves.
  int64_t rows_, max_chunks_;
  CompiledMicrokernel scores_{scores_microkernel(heads_.keys)}, softmax_{softmax_microkernel(heads_.softmax)},
      weighted_sum_{weighted_sum_microkernel(heads_.values)};

  // Of the present call.
  std::vector<Head> each_;
  std::vector<float> factors_ = std::vector<float>(heads_.count() * rows_);
  int64_t longest_ = 0;
  float* scratch_ = nullptr;
};

}  // namespace

Launch prepare_direct_attention(const Heads& heads) {
  const auto attention = std::make_shared<DirectAttention>(heads);
  return {.run = [attention](const Call& call) { (*attention)(call); },
          .scratch_bytes = attention->scratch_bytes(),
          .held_bytes = heads.count() * sizeof(Head)};
}

}  // namespace pirogue::jit
