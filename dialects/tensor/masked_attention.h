#pragma once

#include "pir/operation.h"

/// The operands of `tensor.masked_attention` and of its gradient.
namespace pirogue::tensor::masked {

inline constexpr AttrKey<double> kDropoutAttr("dropout");

/// The gradient adds the last three. A bias and a seed, which are optional, follow in each.
enum Operand : uint8_t { kQueries, kKeys, kValues, kScale, kResult, kLogSumExp, kResultGradient };

/// These two may be null.
Value* bias_of(const Operation& op);
Value* seed_of(const Operation& op);

/// A weight is kept if its uniform number is below `chance`, and is then multiplied by `factor`.
struct Dropout {
  double chance, factor;
};
Dropout dropout_of(const Operation& op);

}  // namespace pirogue::tensor::masked
