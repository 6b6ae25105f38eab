// Attention, linear attention and rotary embeddings.

#include <cmath>

#include "dialects/attributes.h"
#include "dialects/tensor/margins.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/softmax.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

/// From [batch, step, heads * width] to [batch, step, heads, width].
Term split_heads(const Term& x, int64_t heads) {
  return x.with_rank(3).reshape({x.shape(0, 2), heads, x.size(2) / heads});
}

/// Repeats each head until there are `count` on `axis`, for grouped-query attention.
Term with_heads(const Term& x, int64_t axis, const Term& count) {
  if (count.facts().elements && provably_equal(count.facts().elements->front(), x.type().dim(axis))) return x;
  const Term repeats = (count / x.size(axis)).checked(count % x.size(axis) == 0, "the heads do not form groups");
  return x.take(x.iota(count) / repeats, axis);
}

Term inverse_root(const Term& width, DType dtype) { return (1 / sqrt(width.cast(DType::F64))).cast(dtype); }

/// The additive mask: minus infinity where a query may not attend to a key.
std::optional<Term> attention_bias(const Call& c, const Term& query, const Term& key) {
  const Term keys = key.places(2), zero = query.like(0);
  std::optional<Term> bias, is_seen;
  const auto only = [&](const Term& where) { is_seen = is_seen ? *is_seen & where : where; };
  if (c.has(3)) {
    bias = c[3].dtype() == DType::Bool ? select(c[3], zero, -kInfinity) : query.like(c[3]);
    const Term none = c.list(Ints(bias->rank(), 0)), missing = max(key.size(2) - bias->size(-1), 0);
    bias = pad_with(*bias, none, c[0].list({none.from(0, 1), missing}), query.like(-kInfinity));
  }
  Term position = query.places(2).unsqueeze({1});
  if (c.has(4)) position = position + c[4].size(2);
  if (c.has(6)) {
    const Term lengths = c[6].cast(DType::I64).reshape({-1, 1, 1, 1});
    position = position + lengths - query.size(2);
    only(keys < lengths);
  }
  if (c.flag("is_causal")) only(keys <= position);
  for (const std::string_view side : {"left_window_size", "right_window_size"}) {
    const int64_t reach = c.integer(side, -1);
    if (reach < -1) c.refuse(side);
    if (reach >= 0) only((side.starts_with("left") ? position - keys : keys - position) <= keys.integer(reach));
  }
  return is_seen ? select(*is_seen, bias.value_or(zero), -kInfinity) : bias;
}

/// For half types, scale Q and K by sqrt(scale) first, so that the product does not overflow.
Term scaled_product(const Call& c, const Term& query, const Term& key) {
  const Term scale =
      c.has("scale") ? c.scalar(DType::F64, c.real("scale", 1)) : inverse_root(query.size(3), DType::F64);
  if (!is_half(query.dtype()) || c.real("scale", 1) < 0) return matmul(query, key, true) * query.like(scale);
  return matmul(query * query.like(sqrt(scale)), key * query.like(sqrt(scale)), true);
}

Terms attention(Call& c) {
  const bool is_packed = c[0].type().has_rank() ? c[0].rank() == 3 : c.has("q_num_heads");
  const auto by_head = [&](size_t input, std::string_view heads) {
    return is_packed ? split_heads(c[input], c.positive(heads)).transpose({0, 2, 1, 3}) : c[input].with_rank(4);
  };
  if (c.has(4) && c.has(6)) c.refuse_because("past_key and nonpad_kv_seqlen exclude each other");
  const Term query = by_head(0, "q_num_heads");
  Term key = by_head(1, "kv_num_heads"), value = by_head(2, "kv_num_heads");
  if (c.has(4) || c.has(5)) {
    key = concat({c[4], key}, 2);
    value = concat({c[5], value}, 2);
  }
  const double cap = c.real("softcap", 0);
  const auto bias = attention_bias(c, query, key);
  const Term raw = scaled_product(c, query, with_heads(key, 1, query.size(1)));
  const Term capped = cap > 0 ? tanh(raw / cap) * cap : raw, biased = bias ? capped + *bias : capped;
  // Keep the weights wide: rounding them to a half type would cost more than one ULP of the result.
  Term weights = softmax(biased.cast(wide(c.dtype("softmax_precision", query.dtype()))), -1).cast(wide(value.dtype()));
  Term y = matmul(weights, with_heads(value.widened(), 1, query.size(1)));
  // A fully masked row gives zeros. Fix that up last, so that matmul, softmax and matmul stay adjacent.
  if (c.has(3) || c.has(6) || c.integer("left_window_size", -1) >= 0) {
    const Term is_blind = bias->reduce(Reduction::Max, {-1}) == -kInfinity;
    weights = select(is_blind, 0, weights);
    y = select(is_blind, 0, y);
  }
  const Terms stages = {raw, capped, biased, weights};
  const int64_t stage = c.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages)) c.refuse("qk_matmul_output_mode");
  return {query.like(is_packed ? y.transpose({0, 2, 1, 3}).flatten(2) : y), key, value, query.like(stages[stage])};
}

Terms linear_attention(Call& c) {
  const std::string_view rule = c.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  if (c.has(4) != rule.starts_with("gated") || c.has(5) != rule.ends_with("delta")) {
    c.refuse_because(fmt::format("decay and beta do not fit update_rule = {}", rule));
  }
  const int64_t key_heads = c.positive("kv_num_heads"), query_heads = c.positive("q_num_heads");
  const int64_t heads = c.integer("v_num_heads", 0) == 0 ? key_heads : c.positive("v_num_heads");
  const Term count = c[0].integer(heads), readers = c[0].integer(std::max(heads, query_heads));
  const Term query = with_heads(split_heads(c[0].as_real(), query_heads), 2, readers);
  const Term key = with_heads(split_heads(query.like(c[1]), key_heads), 2, count),
             value = split_heads(query.like(c[2]), heads);
  const Term first = c.has(3) ? query.like(c[3]) : query.filled({query.size(0), heads, key.size(3), value.size(3)}, 0);
  // The outputs are [step, batch, ...], and each iteration fills one row.
  Terms state = {first, query.filled({query.size(1), query.size(0), readers, 1, value.size(3)}, 0)};
  if (c.wants(2)) state.push_back(query.filled({query.size(1), first.shape()}, 0));
  state = repeat(query.size(1), state, [&](const Term& step, Terms all) {
    const auto now = [&](const Term& x) { return query.like(x.take(step, 1)); };
    const Term row = now(key).unsqueeze({2});
    Term memory = all[0], update = now(value).unsqueeze({2});
    if (c.has(4)) memory = memory * exp(now(split_heads(c[4], heads))).unsqueeze({3});
    if (c.has(5)) update = now(c[5]).unsqueeze({2, 3}) * (update - matmul(row, memory));
    all[0] = memory + now(key).unsqueeze({3}) * update;
    all[1] = all[1].with_row(step, matmul(now(query).unsqueeze({2}), with_heads(all[0], 1, readers)));
    if (c.wants(2)) all[2] = all[2].with_row(step, all[0]);
    return all;
  });
  const Term scale =
      c.real("scale", 0) == 0 ? inverse_root(query.size(3), query.dtype()) : query.like(c.real("scale", 0));
  const Term model = c[c.has(3) ? 3 : 0];
  Terms results = {c[0].like(state[1].flatten(2).move_axis(0, 1) * scale), model.like(state[0])};
  if (c.wants(2)) results.push_back(model.like(state[2].move_axis(0, 1)));
  return results;
}

Terms rotary_embedding(Call& c) {
  const bool is_packed = c[0].rank() == 3, is_interleaved = c.flag("interleaved");
  const Term x = is_packed ? split_heads(c[0], c.positive("num_heads")) : c[0].with_rank(4);
  const Term width =
      c.integer("rotary_embedding_dim", 0) == 0 ? x.size(3) : x.integer(c.positive("rotary_embedding_dim"));
  const Term half = width / 2;
  const auto angles = [&](size_t input) {
    return (c.has(3) ? c[input].take(c[3]) : c[input]).slice(-1, 0, half).unsqueeze({is_packed ? 2 : 1});
  };
  const int64_t axis = is_interleaved ? 4 : 3;
  const Term pairs =
      x.slice(3, 0, width).reshape({x.shape(0, 3), is_interleaved ? x.list({half, 2}) : x.list({2, half})});
  const Term real = pairs.at(0, axis), imaginary = pairs.at(1, axis), cos = angles(1), sin = angles(2);
  Term y =
      concat({(cos * real - sin * imaginary).unsqueeze({axis}), (sin * real + cos * imaginary).unsqueeze({axis})}, axis)
          .flatten(3);
  if (c.integer("rotary_embedding_dim", 0) != 0) y = concat({y, x.from(3, width)}, 3);
  return {y.reshape({c[0].shape()})};
}

}  // namespace

Rows attention_rows() {
  return {{"Attention", attention, 7,
           "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision left_window_size "
           "right_window_size"},
          {"LinearAttention", linear_attention, 6, "chunk_size kv_num_heads q_num_heads v_num_heads scale update_rule"},
          {"RotaryEmbedding", rotary_embedding, 4, "interleaved num_heads rotary_embedding_dim"}};
}

}  // namespace pirogue::onnx::reading
