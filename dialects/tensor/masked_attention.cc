// Attention as training needs it: with the log-sum-exp of the scores, from which its gradient is computed.

#include <cmath>

#include "dialects/tensor/attention.h"
#include "dialects/tensor/definitions.h"
#include "dialects/tensor/flow.h"

namespace pirogue::tensor {
namespace {

/// The operands of `tensor.masked_attention`, and then those that its gradient adds. A bias comes last in each.
enum Operand : uint8_t { kQueries, kKeys, kValues, kScale, kResult, kLogSumExp, kResultGradient };

/// `bias` is an index, perhaps of no operand.
std::pair<Type, Type> attention_types(const Inference& c, size_t bias) {
  same_dtype(c, 0, c.operand_count());
  return tensor::attention_types(float_tensor(c, kQueries), c.tensor(kKeys), c.tensor(kValues),
                                 bias < c.operand_count() ? std::vector{c.tensor(bias)} : std::vector<Type>());
}

/// `tensor.masked_attention`, or its gradient.
struct MaskedAttention {
  MaskedAttention(Builder& b, const Operation& op)
      : x(terms_of(b, op.operands())), has_bias(x.size() > op.def().operands.min), is_causal(op.attr(kCausalAttr)) {}

  Term causally_masked(const Term& scores) const {
    return is_causal ? select(x[kKeys].places(-2) <= x[kQueries].places(-2).unsqueeze({1}), scores, -INFINITY) : scores;
  }
  Term scores() const {
    const Term scaled = matmul(x[kQueries], x[kKeys], true) * x[kScale];
    return causally_masked(has_bias ? scaled + x.back() : scaled);
  }

  Terms x;
  bool has_bias, is_causal;
};

void check_scale(const Inference& c) {
  if (!compatible(c.tensor(kScale), c.tensor(kScale).with_dims({}))) fail("the scale must have rank 0");
}

void infer_masked(Inference& c) {
  check_scale(c);
  const auto [result, log_sum_exp] = attention_types(c, kScale + 1);
  c.add_result(result);
  c.add_result(log_sum_exp);
}

Values expand_masked(Builder& b, const Operation& op) {
  const MaskedAttention attention(b, op);
  const Term scores = attention.scores(), highest = scores.reduce(Reduction::Max, {-1});
  const Term shift = select(highest == -INFINITY, 0, highest), powers = exp(scores - shift);
  const Term sum = powers.reduce(Reduction::Sum, {-1}), total = select(sum == 0, 1, sum);
  return {matmul(powers / total, attention.x[kValues]), (shift + log(total)).squeeze({-1})};
}

// Without the log-sum-exp, this is `tensor.attention` with the masks as its bias. The two differ only where that gives
// a NaN or an infinity, as for a NaN in a key that is causally masked, so the expansion runs then.
bool simplify_masked(Rewriter& b, Operation& op) {
  if (!op.result(1)->uses().empty() || op.result()->dtype() != DType::F32) return replace_by_expansion(b, op);
  const MaskedAttention attention(b, op);
  const Terms& x = attention.x;
  const auto scale = constant_number(x[kScale]);
  Attention plain = {.queries = scale ? x[kQueries] : x[kQueries] * x[kScale],
                     .keys = x[kKeys],
                     .values = x[kValues],
                     .scale = scale.value_or(1)};
  std::optional<Term> is_fully_masked;
  if (attention.has_bias) {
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
  check_scale(c);
  const auto [result, log_sum_exp] = attention_types(c, kResultGradient + 1);
  for (const size_t i : {kResult, kLogSumExp, kResultGradient}) {
    const Type& wanted = i == kLogSumExp ? log_sum_exp : result;
    if (!compatible(c.tensor(i), wanted)) fail("operand {} must be {}, found {}", i, wanted, c.tensor(i));
  }
  for (const size_t i : {kQueries, kKeys, kValues}) c.add_result(c.tensor(i));
}

Values expand_masked_gradient(Builder& b, const Operation& op) {
  const MaskedAttention attention(b, op);
  const Terms& x = attention.x;
  const Term dy = x[kResultGradient], weights = exp(attention.scores() - x[kLogSumExp].unsqueeze({-1}));
  const Term of_scores =
      weights * (matmul(dy, x[kValues], true) - (dy * x[kResult]).reduce(Reduction::Sum, {-1})) * x[kScale];
  const Attributes transposed = {{kTransposeLeftAttr, true}};
  return {sum_to(matmul(of_scores, x[kKeys]), x[kQueries]),
          sum_to(of_scores.apply(kMatmulOp, {x[kQueries]}, transposed), x[kKeys]),
          sum_to(weights.apply(kMatmulOp, {dy}, transposed), x[kValues])};
}

}  // namespace

void add_masked_attention_ops(Dialect& dialect) {
  dialect.ops.push_back(
      {.name = kMaskedAttentionOp,
       .operands = {4, 5},
       .attrs = {{kCausalAttr, false}},
       .infer = infer_masked,
       .simplify = simplify_masked,
       .expand = expand_masked,
       .is_sensitive = always,
       .operand_names = {"queries", "keys", "values", "scale", "bias"},
       .summary = "As `attention`, and also gives the log-sum-exp of each query's scores. With `causal`, query i sees "
                  "keys 0 to i. A fully masked query gives zeros, and other NaNs propagate."});
  dialect.ops.push_back({.name = kMaskedAttentionGradientOp,
                         .operands = {7, 8},
                         .attrs = {{kCausalAttr, false}},
                         .infer = infer_masked_gradient,
                         .simplify = replace_by_expansion,
                         .expand = expand_masked_gradient,
                         .is_sensitive = always,
                         .operand_names = {"queries", "keys", "values", "scale", "y", "log_sum_exp", "dy", "bias"},
                         .summary = "The gradients of the queries, keys and values of a `masked_attention`, from its "
                                    "results and the gradient of the first."});
}

}  // namespace pirogue::tensor
