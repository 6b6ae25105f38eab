#pragma once

#include "kernels/llvm/attention/head_views.h"
#include "kernels/llvm/attention/softmax_microkernel.h"
#include "kernels/llvm/gemm/packing.h"
#include "kernels/partition.h"

/// What the two attention algorithms share. Here a *head* is one of the keys and values, in one item of the batch, and
/// it serves a *group* of the queries' heads.
namespace pirogue::jit {

/// The most queries in one call of `Head::softmax`.
inline constexpr int64_t kMaxQueryBlock = 96;
/// A block has a multiple of so many queries, which most values of MR divide.
inline constexpr int64_t kBlockStep = 24;

/// A key with a bias of at most `kMasked` has a weight of exactly 0 beside one with more than `kUnmasked`, as long as
/// no score exceeds `kMaxScore`.
constexpr float kMasked = -1e30F, kUnmasked = -1e29F, kMaxScore = 1e25F;

/// Without the masked keys at either end.
Range trim_masked(Range keys, const float* bias);

/// The rows of a head's keys or values.
struct CacheRows {
  DType dtype;
  int64_t width, stride;

  const std::byte* row(const std::byte* first, int64_t index) const { return first + index * stride * size_of(dtype); }
};

/// The shapes of an attention. They hold for every length of its cache up to `max_keys`.
struct Heads {
  enum Operand : uint8_t { kQueries, kKeys, kValues, kBias, kRanges, kResult, kOperands };

  /// `op` may be a `tensor.masked_attention` too; or the gradient of one, for which `kResult` is the result's gradient.
  Heads(const Site& site, const Signature& s, const Operation& op);

  int64_t count() const { return element_count(batch); }
  /// Of a tensor with an item for each head of the queries, with the axes of `views`.
  View view_by_member(const View& view) const;

  float scale;
  bool has_bias, has_ranges = false, drops_nan = false, is_causal = false;
  /// A query that sees nothing gives zeros.
  bool is_masked, is_gradient;
  /// Indices into the site's inputs and its outputs.
  std::optional<size_t> seed, log_sums;
  std::array<float, 2> dropout_rates = {};
  SoftmaxConfig softmax;
  /// The last axis counts heads, and not groups.
  Shape batch;
  int64_t group = 1, queries, max_keys;
  CacheRows keys, values;
  /// Each has the rank of `batch`, and then axes for the group, the rows and the columns.
  std::array<View, kOperands> views;
};

/// One head of one call.
class Head {
 public:
  Head(const Heads& heads, const Call& call, int64_t index);

  int64_t index() const { return index_; }
  /// Among the queries of all heads.
  int64_t row_number(int64_t member, int64_t query) const {
    return (index_ * heads_.group + member) * heads_.queries + query;
  }
  /// From the first key that a query sees to the last. No other key or value may be read.
  Range seen() const { return seen_; }
  /// Those that `query` sees.
  Range seen_by(int64_t query) const;

  const std::byte* key(int64_t index) const { return heads_.keys.row(keys_, index); }
  const std::byte* value(int64_t index) const { return heads_.values.row(values_, index); }
  /// `member` counts the heads of the group.
  const float* query(int64_t member, int64_t index) const { return queries_ + at(Heads::kQueries, member, index); }
  float* result(int64_t member, int64_t query) const { return result_ + at(Heads::kResult, member, query); }
  /// One element for each key. Null if there is no bias, or it is the same for all keys.
  const float* bias(int64_t member, int64_t query) const;
  /// Null without a bias.
  const float* biases() const { return bias_; }
  int64_t bias_index(int64_t member, int64_t query, int64_t key) const;
  DropoutBuffers dropout() const { return {seed_, heads_.dropout_rates.data()}; }
  int64_t row_stride(Heads::Operand operand) const { return strides_[operand][1]; }

  /// For the rows of some consecutive queries, `ld` apart, which begin with the scores of the keys in `span`: replaces
  /// those by weights, with zeros outside each row's `kept`. Gives in `factors` what each weighted sum must then be
  /// multiplied by. With `normalizes`, that is 1, and no sum can overflow before the result does. It stores the
  /// log-sum-exps, if the op gives them.
  struct Scores {
    float* data;
    int64_t ld;
    Range span;
    const Range* kept;
  };
  void softmax(const CompiledMicrokernel& microkernel, int64_t member, Range queries, const Scores& scores,
               bool normalizes, float* factors) const;

 private:
  int64_t at(Heads::Operand operand, int64_t member, int64_t row) const {
    return member * strides_[operand][0] + row * strides_[operand][1];
  }

  const Heads& heads_;
  int64_t index_, length_;
  const float *queries_, *bias_;
  const std::byte *keys_, *values_;
  const int64_t *ranges_, *seed_;
  float *result_, *log_sums_;
  /// Along the group and along the rows.
  std::array<std::array<int64_t, 2>, Heads::kOperands> strides_;
  Range seen_;
};

/// Whatever the shapes. The first has a bias for each key, if it has any.
std::vector<SoftmaxConfig> possible_softmaxes(const Operation& op);
/// For an attention without keys or queries.
Launch zero_outputs(const Signature& s);

/// For `KernelDef::growing_axes`: those of the keys, the values and the bias.
Ints growing_axes_of_attention(const Site& site);

/// For many queries: packs each head's keys and values, and multiplies by the GEMM microkernel.
Launch prepare_packed_attention(const Heads& heads);
/// For a few: reads the keys and values where they lie, and splits them among the threads.
Launch prepare_direct_attention(const Heads& heads);

}  // namespace pirogue::jit
