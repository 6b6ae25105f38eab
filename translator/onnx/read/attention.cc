// The standard domain's attention and linear attention.

#include <algorithm>

#include "translator/onnx/read/dot_product_attention.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

enum Input : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kLengths };

/// How many keys a query sees on one side of its own position, if that is limited.
std::optional<Term> window_size(const Call& c, std::string_view name) {
  constexpr int64_t kLargest = int64_t{1} << 62;  // so that adding a position cannot overflow
  const int64_t size = c.integer(name, -1);
  if (size < -1) c.refuse(name);
  return size < 0 ? std::nullopt : std::optional(c[kQuery].integer(std::min(size, kLargest)));
}

void add_masks(const Call& c, DotProductAttention& a) {
  if (c.has(kMask)) {
    const Term mask = c[kMask];
    a.bias = padded_bias(
        mask.dtype() == DType::Bool ? select(mask, a.queries.like(0), -kInfinity) : a.queries.like(mask), a.keys);
  }
  const auto end_by = [&](const Term& end) { a.end = a.end ? min(*a.end, end) : end; };
  Term position = a.queries.places(2).unsqueeze({1});
  if (c.has(kPastKey)) position = position + c[kPastKey].size(2);
  if (c.has(kLengths)) {
    const Term lengths = c[kLengths].cast(DType::I64).reshape({-1, 1, 1, 1});
    position = position + lengths - a.queries.size(2);
    end_by(lengths);
  }
  if (c.flag("is_causal")) end_by(position + 1);
  if (const auto right = window_size(c, "right_window_size")) end_by(position + *right + 1);
  const auto left = window_size(c, "left_window_size");
  if (left) {
    a.first = position - *left;
    if (!a.end) a.end = a.keys.size(2);
  }
  a.zeroes_masked_rows = c.has(kMask) || c.has(kLengths) || left.has_value();
}

Terms attention(Call& c) {
  const bool is_packed = c[kQuery].type().has_rank() ? c[kQuery].rank() == 3 : c.has("q_num_heads");
  const auto by_head = [&](Input input, std::string_view heads) {
    return is_packed ? swap_heads(split_heads(c[input], c.positive(heads))) : c[input].with_rank(4);
  };
  if (c.has(kPastKey) && c.has(kLengths)) c.refuse_because("past_key and nonpad_kv_seqlen exclude each other");
  DotProductAttention a{.queries = by_head(kQuery, "q_num_heads"),
                        .keys = by_head(kKey, "kv_num_heads"),
                        .values = by_head(kValue, "kv_num_heads"),
                        .softcap = c.real("softcap", 0)};
  if (c.has("scale")) a.scale = c.real("scale", 1);
  if (c.dtype("softmax_precision", DType::F32) == DType::F64) a.queries = a.queries.cast(DType::F64);
  if (c.has(kPastKey) || c.has(kPastValue)) {
    a.keys = concat({c[kPastKey], a.keys}, 2);
    a.values = concat({c[kPastValue], a.values}, 2);
  }
  add_masks(c, a);
  const int64_t stage = c.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) c.refuse("qk_matmul_output_mode");
  Terms results = {c[kQuery].like(is_packed ? a.merged_output() : a.output()), a.keys, a.values};
  if (c.wants(3)) {
    results.push_back(
        c[kQuery].like(Terms{a.scaled_scores(), a.capped_scores(), a.masked_scores(), a.weights()}[stage]));
  }
  return results;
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

}  // namespace

Rows attention_rows() {
  return {
      {"Attention", attention, 7,
       "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision left_window_size "
       "right_window_size"},
      {"LinearAttention", linear_attention, 6, "chunk_size kv_num_heads q_num_heads v_num_heads scale update_rule"}};
}

}  // namespace pirogue::onnx::reading
