#include "translator/onnx/read/dot_product_attention.h"

#include <cmath>

#include "dialects/tensor/attention.h"
#include "dialects/tensor/margins.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/softmax.h"

namespace pirogue::onnx::reading {
namespace {

/// In the dtype of the scores, with a head for each head of the queries.
Term per_query_head(const DotProductAttention& a, const Term& x) {
  return with_heads(x.cast(wide(a.queries.dtype())), 1, a.queries.size(1));
}

/// Multiplies by the scale, in f32 or f64.
Term scaled(const DotProductAttention& a, const Term& x) {
  return x.widened() * (a.scale ? Term(*a.scale) : inverse_root(a.queries.size(3), wide(x.dtype())));
}

Term within_range(const DotProductAttention& a, const Term& scores, double outside) {
  if (!a.end) return scores;
  const Term columns = a.keys.places(2);
  return select((a.first <= columns) & (columns < *a.end), scores, outside);
}

/// Whether a query has every key masked, in a shape that broadcasts to [batch, heads, queries, 1].
std::optional<Term> masked_rows(const DotProductAttention& a) {
  if (!a.zeroes_masked_rows || (!a.bias && !a.end)) return std::nullopt;
  const Term rows = a.bias ? within_range(a, *a.bias, -kInfinity).reduce(Reduction::Max, {-1}) == -kInfinity
                           : min(*a.end, a.keys.size(2)) <= max(a.end->like(a.first), 0);
  return rows.unsqueeze(tensor::iota(0, 4 - rows.rank()));
}

Term unguarded_weights(const DotProductAttention& a) {
  const Term scores = a.masked_scores();
  if (!a.sinks) return softmax(scores, -1);
  const Term sinks = scores.like(*a.sinks).reshape({a.queries.size(1), 1, 1}).broadcast({scores.shape(0, 3), 1});
  return softmax(concat({sinks, scores}, 3), -1).from(3, 1);
}

Term plain_output(const DotProductAttention& a) {
  Term values = per_query_head(a, a.values);
  // Padding may hold NaN, which a weight of zero would pass on.
  if (a.end) {
    const Term ends = *a.end + a.end->filled({1, 1}, 0);
    values = select(values.places(2).unsqueeze({1}) < ends.reduce(Reduction::Max, {-2}), values, 0);
  }
  return matmul(unguarded_weights(a), values);
}

Term fused_output(const DotProductAttention& a) {
  tensor::Attention op{.queries = a.queries, .keys = a.keys, .values = a.values};
  const DType dtype = wide(a.queries.dtype());
  if (a.keys.dtype() != a.values.dtype() || wide(a.keys.dtype()) != dtype) {
    op.keys = a.keys.cast(dtype);
    op.values = a.values.cast(dtype);
  }
  const Dim heads = a.queries.type().dim(1), shared = a.keys.type().dim(1), width = a.queries.type().dim(3);
  if (heads.is_constant() && shared.is_constant() && provably_less(0, min(heads, shared)) &&
      heads.value() % shared.value() == 0) {
    op.groups = heads.value() / shared.value();
  } else {
    op.keys = with_heads(op.keys, 1, a.queries.size(1));
    op.values = with_heads(op.values, 1, a.queries.size(1));
  }
  if (a.scale) {
    op.scale = *a.scale;
  } else if (width.is_constant() && width != 0) {
    op.scale = 1 / std::sqrt(static_cast<double>(width.value()));
  } else {
    op.queries = scaled(a, a.queries);
  }
  if (a.bias) op.bias = a.bias->cast(dtype);
  if (a.end) op.ranges = tensor::key_ranges(a.first, *a.end);
  return op.build();
}

Term unguarded_output(const DotProductAttention& a) {
  return a.queries.like(a.softcap > 0 || a.sinks ? plain_output(a) : fused_output(a));
}

}  // namespace

Term split_heads(const Term& x, const Term& heads) {
  return x.with_rank(3).reshape({x.shape(0, 2), heads, x.size(2) / heads});
}

Term with_heads(const Term& x, int64_t axis, const Term& count) {
  if (is_size_of(count, x, axis)) return x;
  const Term repeats = (count / x.size(axis)).checked(count % x.size(axis) == 0, "the heads do not form groups");
  return x.take(x.iota(count) / repeats, axis);
}

Term inverse_root(const Term& width, DType dtype) { return (1 / sqrt(width.cast(DType::F64))).cast(dtype); }

std::optional<double> nonzero_scale(const Call& c) {
  return c.real("scale", 0) == 0 ? std::nullopt : std::optional(c.real("scale", 0));
}

Term padded_bias(const Term& bias, const Term& keys) {
  const Term none = bias.integers(Ints(bias.rank(), 0)), missing = max(keys.size(2) - bias.size(-1), 0);
  return pad_with(bias, none, bias.list({none.from(0, 1), missing}), bias.like(-kInfinity));
}

Term DotProductAttention::output() const {
  const auto is_masked = masked_rows(*this);
  return is_masked ? select(*is_masked, 0, unguarded_output(*this)) : unguarded_output(*this);
}

// The transpose comes right after the attention, whose kernel absorbs it.
Term DotProductAttention::merged_output() const {
  Term y = swap_heads(unguarded_output(*this));
  if (const auto is_masked = masked_rows(*this)) y = select(swap_heads(*is_masked), 0, y);
  return y.reshape({queries.size(0), queries.size(2), queries.size(1) * values.size(3)});
}

Term DotProductAttention::scaled_scores() const {
  return scaled(*this, matmul(queries.widened(), per_query_head(*this, keys), true));
}

Term DotProductAttention::capped_scores() const {
  return softcap > 0 ? tanh(scaled_scores() / softcap) * softcap : scaled_scores();
}

Term DotProductAttention::masked_scores(double outside_range) const {
  const Term scores = capped_scores();
  return within_range(*this, bias ? scores + scores.like(*bias) : scores, outside_range);
}

Term DotProductAttention::weights() const {
  const auto is_masked = masked_rows(*this);
  return is_masked ? select(*is_masked, 0, unguarded_weights(*this)) : unguarded_weights(*this);
}

}  // namespace pirogue::onnx::reading
