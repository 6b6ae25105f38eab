#pragma once

#include <optional>

#include "dialects/tensor/term.h"

namespace pirogue::tensor {

/// Builds a `tensor.attention`. Heads are on axis -3, and positions on axis -2.
struct Attention {
  Term queries, keys, values;
  /// Added to the scores.
  std::optional<Term> bias;
  /// From `key_ranges`.
  std::optional<Term> ranges;
  double scale = 1;
  /// How many consecutive heads of the queries share one head of the keys and values.
  int64_t groups = 1;
  bool drops_nan = false;
  /// A negative bias replaces the score, as `masked_fill` does.
  bool bias_fills = false;

  /// Half types are computed in f32, and the result is narrowed again. Keys and values stay as they are.
  Term build() const;
};

/// Each query sees the keys from `first` up to but not including `end`. Both are i64 that broadcast to [..., queries,
/// 1], and `first` may be a plain number. For a query at `position`, a causal mask is [0, position + 1), and a sliding
/// window is [position + 1 - window, position + 1). An `end` of at most a cache's length hides the rest of its
/// capacity.
Term key_ranges(const Term& first, const Term& end);

/// The type of an attention's result, and of one number for each row of its scores, which broadcast against `masks`.
std::pair<Type, Type> attention_types(const Type& queries, const Type& keys, const Type& values,
                                      const std::vector<Type>& masks);

/// The optional operands of a `tensor.attention`, or null.
Value* attention_bias(const Operation& op);
Value* attention_ranges(const Operation& op);

}  // namespace pirogue::tensor
