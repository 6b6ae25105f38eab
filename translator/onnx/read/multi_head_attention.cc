// ONNX Runtime's MultiHeadAttention, and its Attention and QAttention, which project the input first.

#include <limits>

#include "translator/onnx/read/dot_product_attention.h"
#include "translator/onnx/read/quantization.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

/// A list of lengths has one for each row of the batch, and then each row's first key, or offsets that are not needed.
Term within_lengths(const Term& list, const Term& batch, const Term& columns) {
  const Term count = list.size(0), rows = list.iota(batch);
  const Term bounds = list.cast(DType::I64)
                          .checked((count == batch) | (count == batch * 2) | (count == batch * 3 + 2),
                                   "a mask with one axis must have batch, 2 * batch or 3 * batch + 2 elements");
  const Term first = select(count == batch * 2, bounds.take((rows + batch) % count), 0);
  return (first.unsqueeze({1}) <= columns) & (columns < bounds.take(rows).unsqueeze({1}));
}

/// Padding is not hidden, but has a large negative number added, so a row that is all padding still attends to it.
Term padding_bias(const Call& c, const Term& mask, const DotProductAttention& a) {
  if (mask.rank() < 1 || mask.rank() > 3) {
    c.refuse_because(fmt::format("a mask of rank {} is not supported", mask.rank()));
  }
  const Term is_token = mask.rank() == 1 ? within_lengths(mask, a.queries.size(0), a.keys.places(2)) : mask > 0;
  return select(is_token.unsqueeze(mask.rank() == 3 ? Ints{1} : Ints{1, 2}), c.scalar(wide(a.queries.dtype()), 0),
                c.real("mask_filter_value", -10000));
}

void add_masks(const Call& c, const std::optional<Term>& mask, const Term& past_length, DotProductAttention& a) {
  if (mask) a.bias = a.bias ? a.bias->widened() + padding_bias(c, *mask, a) : padding_bias(c, *mask, a);
  if (c.integer("unidirectional", 0) != 1) return;
  // The last query sees every key, even if there are more new keys than queries.
  const Term count = a.queries.places(2).unsqueeze({1}) + 1;
  a.end = select(count == a.queries.size(2), a.keys.size(2), past_length + count);
}

Terms multi_head_attention(Call& c) {
  enum Input : uint8_t { kQuery, kKey, kValue, kBias, kMask, kAttentionBias, kPastKey, kPastValue };
  if (!c.has(kValue)) c.refuse_because("packed QKV and packed KV are not supported");
  const Term width = c[kQuery].size(2);
  const auto by_head = [&](Input input, const Term& bias_start, const Term& bias_end) {
    // Keys and values that are already split into heads are a cache, and have their bias.
    if (input != kQuery && c[input].rank() == 4) return c[input];
    const Term x = c.has(kBias) ? c[input] + c[kBias].with_rank(1).slice(0, bias_start, bias_end) : c[input];
    return swap_heads(split_heads(x, c.positive("num_heads")));
  };
  DotProductAttention a{.queries = by_head(kQuery, 0, width),
                        .keys = by_head(kKey, width, width * 2),
                        .values = by_head(kValue, width * 2, c.has(kBias) ? c[kBias].size(0) : width),
                        .scale = nonzero_scale(c),
                        .bias = c.optional(kAttentionBias)};
  if (c.has(kPastKey) || c.has(kPastValue)) {
    a.keys = concat({c[kPastKey], a.keys}, 2);
    a.values = concat({c[kPastValue], a.values}, 2);
  }
  add_masks(c, c.optional(kMask), c.has(kPastKey) ? c[kPastKey].size(2) : Term(0), a);
  Terms results = {a.merged_output(), a.keys, a.values};
  if (c.wants(3)) results.push_back(a.queries.like(a.masked_scores(std::numeric_limits<float>::lowest())));
  return results;
}

/// The queries, keys and values, each [batch, position, heads * width].
Terms split_projection(const Call& c, const Term& all) {
  const Ints widths = c.integers("qkv_hidden_sizes");
  if (widths.empty()) {
    return all.checked(all.size(2) % 3 == 0, "the weights must have three equal parts").split(2, 3);
  }
  if (widths.size() != 3 || widths[0] != widths[1] || widths[0] < 1 || widths[2] < 1) c.refuse("qkv_hidden_sizes");
  const Term width = all.integer(widths[0]);
  const Term x = all.checked(all.size(2) == width * 2 + all.integer(widths[2]),
                             "qkv_hidden_sizes must add up to the weights' width");
  return {x.slice(2, 0, width), x.slice(2, width, width * 2), x.from(2, width * 2)};
}

/// The inputs that Attention and QAttention have at different positions.
struct AttentionInputs {
  std::optional<Term> mask, past, bias;
};

Terms attend_to_projection(const Call& c, const Term& projected, AttentionInputs inputs) {
  constexpr size_t kBias = 2;
  auto& [mask, past, bias] = inputs;
  c.refuse_if_set({"do_rotary", "past_present_share_buffer"});
  Terms parts = split_projection(c, c.has(kBias) ? projected + c[kBias].with_rank(1) : projected);
  for (Term& part : parts) part = swap_heads(split_heads(part, c.positive("num_heads")));
  DotProductAttention a{
      .queries = parts[0], .keys = parts[1], .values = parts[2], .scale = nonzero_scale(c), .bias = bias};
  if (past) {
    const Term both = past->checked(past->size(0) == 2, "past must hold keys and values");
    a.keys = concat({both.at(0), a.keys}, 2);
    a.values = concat({both.at(1), a.values}, 2);
  }
  // A matrix with one column masks nothing.
  if (mask && mask->rank() == 2) mask = select(mask->size(1) == 1, 1, *mask);
  add_masks(c, mask, past ? past->size(3) : Term(0), a);
  Terms results = {a.merged_output()};
  if (c.wants(1)) results.push_back(concat({a.keys.unsqueeze({0}), a.values.unsqueeze({0})}));
  return results;
}

Terms projected_attention(Call& c) {
  return attend_to_projection(c, matmul(c[0].with_rank(3), c[1].with_rank(2)),
                              {.mask = c.optional(3), .past = c.optional(4), .bias = c.optional(5)});
}

Terms quantized_attention(Call& c) {
  const Term projected = dequantized_matmul({c[0].with_rank(3), parameter(c[3]), zero_point(c, 6)},
                                            {c[1].with_rank(2), parameter(c[4]), zero_point(c, 7)});
  return attend_to_projection(c, c[2].like(projected), {.mask = c.optional(5), .past = c.optional(8)});
}

}  // namespace

Rows multi_head_attention_rows() {
  return {
      {"MultiHeadAttention", multi_head_attention, 8, "mask_filter_value num_heads scale unidirectional", kMicrosoft},
      {"Attention", projected_attention, 6,
       "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim scale "
       "unidirectional",
       kMicrosoft},
      {"QAttention", quantized_attention, 9,
       "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional", kMicrosoft}};
}

}  // namespace pirogue::onnx::reading
