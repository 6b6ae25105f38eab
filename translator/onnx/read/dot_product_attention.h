#pragma once

#include <optional>

#include "translator/onnx/read/call.h"

/// What the attention ops of all domains share.
namespace pirogue::onnx::reading {

/// From [batch, position, heads * width] to [batch, position, heads, width].
Term split_heads(const Term& x, const Term& heads);
/// Between [batch, position, heads, width] and [batch, heads, position, width].
inline Term swap_heads(const Term& x) { return x.transpose({0, 2, 1, 3}); }
/// Repeats each head until there are `count` on `axis`, for grouped-query attention.
Term with_heads(const Term& x, int64_t axis, const Term& count);
Term inverse_root(const Term& width, DType dtype);

/// The attribute `scale` of the ops for which 0 means the default.
std::optional<double> nonzero_scale(const Call& c);
/// Masks the keys that `bias` has no column for.
Term padded_bias(const Term& bias, const Term& keys);

/// One `tensor.attention`, or plain ops where that cannot express it. Half types are computed in f32.
struct DotProductAttention {
  /// [batch, heads, position, width]. The keys and values may have fewer heads.
  Term queries, keys, values;
  /// By default, the inverse root of the width.
  std::optional<double> scale;
  /// If positive, tanh bounds the scaled scores by this, before the bias is added.
  double softcap = 0;
  std::optional<Term> bias;
  /// A query sees the keys from `first` up to but not including `end`. Both broadcast to [batch, 1, queries, 1], and
  /// `first` counts only with an `end`.
  Term first = 0;
  std::optional<Term> end;
  /// A score for each head that takes part in the softmax, and has no value.
  std::optional<Term> sinks;
  /// Whether a query with every key masked gives zeros, rather than NaN.
  bool zeroes_masked_rows = false;

  /// [batch, heads, position, width].
  Term output() const;
  /// [batch, position, heads * width].
  Term merged_output() const;

  /// The steps on the way, [batch, heads, queries, keys], for the ops that give them as an output.
  Term scaled_scores() const;
  Term capped_scores() const;
  Term masked_scores(double outside_range = -kInfinity) const;
  Term weights() const;
};

}  // namespace pirogue::onnx::reading
