// ONNX Runtime's GroupQueryAttention.

#include "dialects/tensor/flow.h"
#include "translator/onnx/read/dot_product_attention.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/rotary.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

enum Input : uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastIndices,
  kTotal,
  kCos,
  kSin,
  kPositionIds,
  kBias,
  kSinks,
  kInputCount
};

/// Where the tokens of each row of the batch lie. Nothing here depends on a cache, so all layers share it.
struct Positions {
  explicit Positions(const Call& c)
      : steps(c[kQuery].places(1)),
        total(as_scalar(c[kTotal]).cast(DType::I64)),
        is_prompt(total == c[kQuery].size(1)),
        lengths(c[kLastIndices].cast(DType::I64).reshape({c[kQuery].size(0), 1}) + 1),
        starts(select(is_prompt, 0, lengths - c[kQuery].size(1))) {
    starts = starts.checked((lengths > 0) & (starts >= 0), "seqlens_k is too small for the new tokens");
  }

  /// 0, 1, ... for the queries.
  Term steps;
  Term total;
  /// A prompt starts at position 0, and may be padded on the right. Later tokens end at their row's length.
  Term is_prompt;
  /// [batch, 1]: the length with the new tokens, and the position of the first query.
  Term lengths, starts;
};

/// The queries, and the new keys and values, each [batch, position, heads, width].
Terms split_inputs(const Call& c) {
  const int64_t heads = c.positive("num_heads"), shared = c.positive("kv_num_heads");
  if (heads % shared != 0) c.refuse_because("num_heads must be a multiple of kv_num_heads");
  if (c.has(kKey) || c.has(kValue)) {
    return {split_heads(c[kQuery], heads), split_heads(c[kKey], shared), split_heads(c[kValue], shared)};
  }
  const Term all = split_heads(c[kQuery], heads + 2 * shared);
  return {all.slice(2, 0, heads), all.slice(2, heads, heads + shared), all.from(2, heads + shared)};
}

/// For a prompt, only the first of the `position_ids` counts.
Term rotary_positions(const Call& c, const Positions& at) {
  if (!c.has(kPositionIds)) return at.starts + at.steps;
  const Term given = c[kPositionIds].with_rank(2);
  return select(at.is_prompt, given.flatten().slice(0, 0, 1) + at.steps, given.slice(1, 0, at.steps.size(0)));
}

Term embed_positions(const Call& c, const Term& x, const Term& positions) {
  const Term own = is_size_of(x.size(1), positions, 1) ? positions : positions.slice(1, 0, x.size(1));
  const Term cos = c[kCos].with_rank(2), sin = c[kSin].with_rank(2);
  return rotated(x, cos.size(1) * 2, cos.take(own), sin.take(own), 2, c.integer("rotary_interleaved", 0) == 1)
      .reshape({x.shape()});
}

/// Each row keeps `kept` positions of `past`, which `added` and then zeros follow. A past that has the capacity keeps
/// its size.
Term updated_cache(const Term& past, const Term& added, const Term& kept, const Positions& at) {
  const Term size = past.size(2), count = added.size(2);
  const Term growth =
      select(at.total <= size, 0, count)
          .checked((at.total <= size) | (at.total == size + count),
                   "total_sequence_length must be that of the past and the new keys, or fit in the past");
  const Term grown = concat({past, added.slice(2, 0, growth)}, 2), capacity = grown.size(2);
  const Term offsets =
      kept.checked((at.lengths <= capacity) & (kept + count <= capacity), "seqlens_k is too large for the cache");
  const Term cleared = select(grown.places(2).unsqueeze({1}) < offsets.unsqueeze({2, 3}), grown, 0);
  const Term heads = past.iota(added.size(0) * added.size(1)).reshape({added.shape(0, 2)});
  const Term rows = (heads * capacity + offsets).unsqueeze({2}) + added.places(2);
  return cleared.flatten(0, 2).scatter(Reduction::Set, rows, added).reshape({grown.shape()});
}

/// The present keys and values. If every row continues at the end of the past, they are bare concats, which the
/// executor turns into appends in place.
Terms present(const Call& c, const Term& keys, const Term& values, const Positions& at) {
  const bool has_past = c.has(kPastKey) || c.has(kPastValue);
  const Term past_keys = has_past ? c[kPastKey].with_rank(4) : keys.slice(2, 0, 0),
             past_values = has_past ? c[kPastValue].with_rank(4) : values.slice(2, 0, 0);
  // With no new keys, the past is another layer's present, and holds the queries' own tokens.
  const Term queries = at.steps.size(0), count = keys.size(2);
  const Term kept =
      at.starts +
      (queries - count).checked((count == queries) | (count == 0), "there must be a new key for each query, or none");
  const Term expected = at.total - count;
  const Term is_uniform = ((kept == expected) & (at.lengths <= at.total)).total(Reduction::Min);
  return tensor::cond(
      past_keys.size(2) == select(is_uniform, expected, -1),
      [&] { return Terms{concat({past_keys, keys}, 2), concat({past_values, values}, 2)}; },
      [&] { return Terms{updated_cache(past_keys, keys, kept, at), updated_cache(past_values, values, kept, at)}; });
}

void add_masks(const Call& c, const Positions& at, DotProductAttention& a) {
  const int64_t causal = c.integer("causal", 1), window = c.integer("local_window_size", -1);
  if (causal != 0 && causal != 1) c.refuse("causal");
  if (causal == 0 && window != -1) c.refuse_because("local_window_size must be -1 unless the attention is causal");
  const Term next = (at.starts + at.steps + 1).unsqueeze({1, 3}), lengths = at.lengths.unsqueeze({2, 3});
  a.end = causal == 1 ? min(next, lengths) : lengths;
  if (window >= 0) a.first = next - next.integer(window);
  if (c.has(kBias)) {
    const Term bias = c[kBias].with_rank(4);
    a.bias = padded_bias(
        bias.checked(bias.size(3) == at.total, "attention_bias must have total_sequence_length columns"), a.keys);
  }
  a.zeroes_masked_rows = window >= 0 || c.has(kBias);
}

Terms group_query_attention(Call& c) {
  c.refuse_if_set({"kv_cache_bit_width", "sliding_window_cache"});
  for (const std::string_view name : {"k_quant_type", "v_quant_type"}) c.choice(name, {"NONE"});
  Terms parts = split_inputs(c);
  const Positions at(c);
  if (c.integer("do_rotary", 0) == 1) {
    for (const size_t i : {0, 1}) parts[i] = embed_positions(c, parts[i], rotary_positions(c, at));
  }
  const Terms cache = present(c, swap_heads(parts[1]), swap_heads(parts[2]), at);
  DotProductAttention a{.queries = swap_heads(parts[0]),
                        .keys = cache[0],
                        .values = cache[1],
                        .scale = nonzero_scale(c),
                        .softcap = c.real("softcap", 0),
                        .sinks = c.optional(kSinks)};
  if (!a.sinks && c.integer("smooth_softmax", 0) == 1) a.sinks = a.queries.filled({a.queries.size(1)}, 0);
  add_masks(c, at, a);
  Terms results = {a.merged_output(), a.keys, a.values};
  if (c.wants(3)) {
    const int64_t stage = c.integer("qk_output");
    if (stage != 1 && stage != 2) c.refuse("qk_output");
    results.push_back(a.queries.like(stage == 1 ? a.masked_scores(0) : a.weights()).slice(3, 0, at.total));
  }
  return results;
}

}  // namespace

// The three epsilons belong to the norms' weights, which are among the inputs that are refused.
Rows group_query_attention_rows() {
  return {{"GroupQueryAttention", group_query_attention, kInputCount,
           "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads local_window_size num_heads "
           "q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved scale sliding_window_cache smooth_softmax "
           "softcap v_quant_type",
           kMicrosoft}};
}

}  // namespace pirogue::onnx::reading
