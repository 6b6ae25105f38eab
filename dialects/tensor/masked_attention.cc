// Attention as training needs it: with the log-sum-exp of the scores, from which its gradient is computed.

#include "dialects/tensor/masked_attention.h"

#include <cmath>

#include "dialects/tensor/attention.h"
#include "dialects/tensor/definitions.h"
#include "dialects/tensor/flow.h"

namespace pirogue::tensor {
namespace {

using enum masked::Operand;
using masked::kDropoutAttr;

std::pair<Type, Type> attention_types(const Inference& c) {
  const size_t bias = c.op().def().operands.min;
  const bool has_seed = c.operand_count() > bias && !is_float(c.tensor(c.operand_count() - 1).dtype());
  const size_t floats = c.operand_count() - has_seed;
  if (floats > bias + 1 || (has_seed && !compatible(c.tensor(floats), Type::tensor(DType::I64, {})))) {
    fail("the seed must be i64[], found {}", c.tensor(c.operand_count() - 1));
  }
  const double rate = c.attr(kDropoutAttr);
  if (std::isnan(rate) || rate < 0 || rate > 1) fail("dropout must be from 0 to 1, found {}", rate);
  if (rate > 0 && !has_seed) fail("dropout needs a seed");
  if (!compatible(c.tensor(kScale), c.tensor(kScale).with_dims({}))) fail("the scale must have rank 0");
  same_dtype(c, 0, floats);
  return tensor::attention_types(float_tensor(c, kQueries), c.tensor(kKeys), c.tensor(kValues),
                                 bias < floats ? std::vector{c.tensor(bias)} : std::vector<Type>());
}

/// A row of zeros stays so.
Term total_or_one(const Term& powers) {
  const Term sum = powers.reduce(Reduction::Sum, {-1});
  return select(sum == 0, 1, sum);
}

/// `tensor.masked_attention`, or its gradient.
struct MaskedAttention {
  MaskedAttention(Builder& b, const Operation& op)
      : x(terms_of(b, op.operands())),
        bias(masked::bias_of(op)),
        seed(masked::seed_of(op)),
        dropout(masked::dropout_of(op)),
        is_causal(op.attr(kCausalAttr)) {}

  Term causally_masked(const Term& scores) const {
    return is_causal ? select(x[kKeys].places(-2) <= x[kQueries].places(-2).unsqueeze({1}), scores, -INFINITY) : scores;
  }
  Term scores() const {
    const Term scaled = matmul(x[kQueries], x[kKeys], true) * x[kScale];
    return causally_masked(bias ? scaled + scaled.with(bias) : scaled);
  }
  /// What dropout multiplies each weight by.
  Term factors(const Term& weights) const {
    const Term indices = weights.iota(weights.count()).reshape({weights.shape()});
    const Term uniform = weights.with(seed).apply(kCounterUniformOp, {indices});
    return weights.like(uniform < dropout.chance) * dropout.factor;
  }

  Terms x;
  Value *bias, *seed;
  masked::Dropout dropout;
  bool is_causal;
};

void infer_masked(Inference& c) {
  const auto [result, log_sum_exp] = attention_types(c);
  c.add_result(result);
  c.add_result(log_sum_exp);
}

Values expand_masked(Builder& b, const Operation& op) {
  const MaskedAttention attention(b, op);
  const Term scores = attention.scores(), highest = scores.reduce(Reduction::Max, {-1});
  const Term shift = select(highest == -INFINITY, 0, highest), powers = exp(scores - shift);
  const Term total = total_or_one(powers), weights = powers / total;
  return {matmul(attention.seed ? weights * attention.factors(weights) : weights, attention.x[kValues]),
          (shift + log(total)).squeeze({-1})};
}

// Without the log-sum-exp, this is `tensor.attention` with the masks as its bias. The two differ only where that gives
// a NaN or an infinity, as for a NaN in a key that is causally masked, so the expansion runs then.
bool simplify_masked(Rewriter& b, Operation& op) {
  if (op.result()->dtype() != DType::F32) return replace_by_expansion(b, op);
  if (!op.result(1)->uses().empty() || masked::seed_of(op)) return false;
  const MaskedAttention attention(b, op);
  const Terms& x = attention.x;
  const auto scale = constant_number(x[kScale]);
  Attention plain = {.queries = scale ? x[kQueries] : x[kQueries] * x[kScale],
                     .keys = x[kKeys],
                     .values = x[kValues],
                     .scale = scale.value_or(1)};
  std::optional<Term> is_fully_masked;
  if (attention.bias) {
    const Term bias = attention.causally_masked(x.back().broadcast({1}));
    is_fully_masked = bias.reduce(Reduction::Max, {-1}) == -INFINITY;
    plain.bias = select(*is_fully_masked, 0, bias);
  } else if (attention.is_causal) {
    plain.bias = attention.causally_masked(x[kQueries].like(0));
  }
  const Term fused = plain.build();
  Value* result = cond(
      is_not_finite(fused.total(Reduction::Sum)), [&] { return Terms{fused.with(expand_masked(b, op)[0])}; },
      [&] { return Terms{is_fully_masked ? select(*is_fully_masked, 0, fused) : fused}; })[0];
  return b.replace({result, result});
}

void infer_masked_gradient(Inference& c) {
  const auto [result, log_sum_exp] = attention_types(c);
  for (const size_t i : {kResult, kLogSumExp, kResultGradient}) {
    const Type& wanted = i == kLogSumExp ? log_sum_exp : result;
    if (!compatible(c.tensor(i), wanted)) fail("operand {} must be {}, found {}", i, wanted, c.tensor(i));
  }
  for (const size_t i : {kQueries, kKeys, kValues}) c.add_result(c.tensor(i));
}

Values expand_masked_gradient(Builder& b, const Operation& op) {
  const MaskedAttention attention(b, op);
  const Terms& x = attention.x;
  const Term dy = x[kResultGradient];
  Term weights = exp(attention.scores() - x[kLogSumExp].unsqueeze({-1})), kept = weights;
  Term of_weights = matmul(dy, x[kValues], true);
  if (attention.seed) {
    weights = weights / total_or_one(weights);
    const Term factors = attention.factors(weights);
    kept = weights * factors;
    of_weights = of_weights * factors;
  }
  const Term of_scores = weights * (of_weights - (dy * x[kResult]).reduce(Reduction::Sum, {-1})) * x[kScale];
  const Attributes transposed = {{kTransposeLeftAttr, true}};
  return {sum_to(matmul(of_scores, x[kKeys]), x[kQueries]),
          sum_to(of_scores.apply(kMatmulOp, {x[kQueries]}, transposed), x[kKeys]),
          sum_to(kept.apply(kMatmulOp, {dy}, transposed), x[kValues])};
}

bool expand_unless_f32(Rewriter& b, Operation& op) {
  return op.result()->dtype() != DType::F32 && replace_by_expansion(b, op);
}

}  // namespace

Value* masked::bias_of(const Operation& op) {
  const size_t index = op.def().operands.min;
  return index < op.operands().size() && is_float(op.operand(index)->dtype()) ? op.operand(index) : nullptr;
}

Value* masked::seed_of(const Operation& op) {
  return is_float(op.operands().back()->dtype()) ? nullptr : op.operands().back();
}

masked::Dropout masked::dropout_of(const Operation& op) {
  const double chance = 1 - op.attr(kDropoutAttr);
  return {chance, chance == 0 ? 0 : 1 / chance};
}

void add_masked_attention_ops(Dialect& dialect) {
  dialect.ops.push_back(
      {.name = kMaskedAttentionOp,
       .operands = {4, 6},
       .attrs = {{kCausalAttr, false}, {kDropoutAttr, 0.0}},
       .infer = infer_masked,
       .simplify = simplify_masked,
       .expand = expand_masked,
       .is_sensitive = always,
       .operand_names = {"queries", "keys", "values", "scale", "bias", "seed"},
       .summary = "As `attention`, and also gives the log-sum-exp of each query's scores. With `causal`, query i sees "
                  "keys 0 to i. A fully masked query gives zeros, and other NaNs propagate. `seed`, with or without a "
                  "bias, drops the weights whose `counter_uniform` by their flat index is not below `1 - dropout`, and "
                  "divides the others by that."});
  dialect.ops.push_back(
      {.name = kMaskedAttentionGradientOp,
       .operands = {7, 9},
       .attrs = {{kCausalAttr, false}, {kDropoutAttr, 0.0}},
       .infer = infer_masked_gradient,
       .simplify = expand_unless_f32,
       .expand = expand_masked_gradient,
       .is_sensitive = always,
       .operand_names = {"queries", "keys", "values", "scale", "y", "log_sum_exp", "dy", "bias", "seed"},
       .summary = "The gradients of the queries, keys and values of a `masked_attention`, from its "
                  "results and the gradient of the first. With a seed, the weights are normalised again, since a huge "
                  "bias rounds their sum out of the log-sum-exp."});
}

}  // namespace pirogue::tensor
