// The fused attention of Paddle's CUDA build. Its tensors are [batch, position, head, channel].

#include "dialects/tensor/attention.h"

#include <cmath>

#include "dialects/paddle/terms.h"

namespace pirogue::paddle {
namespace {

/// The keys that each query sees: from `first` up to but not including `end`.
struct Visible {
  Term first, end;
};

struct Inputs {
  Term queries, keys, values;
  /// 1 / sqrt(channels) if it is absent.
  std::optional<double> scale;
  std::optional<Term> bias;
  /// Lists, with an element for each query.
  std::optional<Visible> visible;
};

/// `x` with a head, on axis 1, for each of `count` heads of the queries.
Term repeated_heads(const Term& x, const Term& count) {
  const Term group = (count / x.size(1)).checked(count % x.size(1) == 0, "the heads do not fill their groups");
  return x.take(x.iota(count) / group, 1);
}

Term attend(const Inputs& in) {
  const auto by_head = [](const Term& x) { return x.with_rank(4).transpose({0, 2, 1, 3}); };
  const Term queries = by_head(in.queries);
  tensor::Attention attention = {.queries = queries.widened(),
                                 .keys = by_head(in.keys),
                                 .values = by_head(in.values),
                                 .bias = in.bias,
                                 .drops_nan = in.bias.has_value()};
  if (const Dim& channels = queries.type().dim(3); in.scale || channels.is_constant()) {
    attention.scale = in.scale ? *in.scale : 1 / std::sqrt(static_cast<double>(channels.value()));
  } else {
    attention.queries = attention.queries / sqrt(attention.queries.like(queries.size(3)));
  }
  const Dim heads = queries.type().dim(1), shared = attention.keys.type().dim(1);
  if (heads.is_constant() && shared.is_constant() && shared.value() > 0) {
    attention.groups = heads.value() / shared.value();
  } else if (!provably_equal(heads, shared)) {
    for (Term* x : {&attention.keys, &attention.values}) *x = repeated_heads(*x, queries.size(1));
  }
  if (!in.visible) return by_head(queries.like(attention.build()));
  // A query that sees no key gives zeros.
  const Term end = clamp(in.visible->end, 0, in.keys.size(1)).unsqueeze({1});
  const Term first = clamp(in.visible->first.flatten().unsqueeze({1}), 0, end);
  attention.ranges = key_ranges(first, end);
  return by_head(queries.like(select(first < end, attention.build(), 0)));
}

/// Narrows `all` around the key that each query is aligned with.
Visible windowed(const Lowering& l, const Visible& all, const Term& aligned) {
  const int64_t left = l.integer("window_size_left"), right = l.flag("causal") ? 0 : l.integer("window_size_right");
  return {left < 0 ? all.first : max(all.first, aligned - left),
          right < 0 ? all.end : min(all.end, aligned + right + 1)};
}

/// q, k and v, or qkv[..., group + 2, key head, channel].
Inputs inputs_of(Lowering& l) {
  if (l.real("dropout") != 0 && !l.flag("is_test")) l.refuse("dropout");
  if (l.real("softcap") != 0) l.refuse("softcap");
  const auto scale = l.real("scale") >= 0 ? std::optional(l.real("scale")) : std::nullopt;
  const auto packed = optional_term(l, "qkv");
  if (!packed) return {term(l, "q"), term(l, "k"), term(l, "v"), scale, optional_term(l, "attn_mask")};
  return {packed->slice(-3, 0, -2).flatten(-3, -2), packed->at(-2, -3), packed->at(-1, -3), scale,
          optional_term(l, "attn_mask")};
}

/// The bias for FlashMask's indices[batch, head, key, 1, 2 or 4], which bound the runs of queries that a key is hidden
/// from.
Term column_mask(Lowering& l, const Term& queries) {
  const Term given = term(l, "startend_row_indices", 4).cast(DType::I64).transpose({0, 1, 3, 2});
  const Term bounds = given.type().dim(1) == 1 ? given : repeated_heads(given, queries.size(2));
  const Term rows = queries.places(1).unsqueeze({1});
  const auto reaches = [&](int64_t bound) { return rows >= bounds.slice(2, bound, bound + 1); };
  const auto precedes = [&](int64_t bound) { return rows < bounds.slice(2, bound, bound + 1); };
  const Dim count = bounds.type().dim(2);
  const bool has_ends = count == (l.flag("causal") ? 2 : 4);
  if (!has_ends && count != (l.flag("causal") ? 1 : 2)) {
    fail("startend_row_indices cannot have {} bounds for a key", count);
  }
  Term is_hidden = has_ends ? reaches(0) & precedes(1) : reaches(0);
  if (!l.flag("causal")) is_hidden = is_hidden | (has_ends ? reaches(2) & precedes(3) : precedes(1));
  return select(is_hidden, queries.like(-INFINITY), 0);
}

// The last query is aligned with the last key.
Values flash(Lowering& l) {
  Inputs in = inputs_of(l);
  if (l.optional_input("startend_row_indices")) in.bias = column_mask(l, in.queries);
  if (l.flag("causal") || l.integer("window_size_left") >= 0 || l.integer("window_size_right") >= 0) {
    const Term count = in.keys.size(1), aligned = in.queries.places(1) + (count - in.queries.size(1));
    in.visible = windowed(l, {count.like(0), count.broadcast({aligned.shape()})}, aligned);
  }
  return {attend(in)};
}

/// Sequences that lie one after another.
struct Packed {
  Term starts, lengths;

  /// By the running sums in `slot`. `used_slot` may shorten them.
  static Packed of(Lowering& l, std::string_view slot, std::string_view used_slot) {
    const Term sums = term(l, slot, 1).cast(DType::I64), starts = sums.slice(0, 0, -1);
    const auto used = optional_term(l, used_slot);
    return {starts, used ? sums.like(*used) : sums.from(0, 1) - starts};
  }
  /// The sequence that each position is in, or whose padding.
  Term numbers(const Term& positions) const {
    return max(starts.apply(tensor::kSearchSortedOp, {positions}, {{kRightAttr, true}}) - 1, 0);
  }
};

/// Each query sees the keys of its own sequence, and is aligned with the one that is `shifts` further on in it.
Visible within_sequences(const Lowering& l, const Term& positions, const Packed& queries, const Packed& keys,
                         const Term& shifts) {
  const Term numbers = queries.numbers(positions), own = positions - queries.starts.take(numbers);
  const Term first = keys.starts.take(numbers);
  const Term end = first + select(own < queries.lengths.take(numbers), keys.lengths.take(numbers), 0);
  return windowed(l, {first, end}, first + own + shifts.take(numbers));
}

Values flash_sequences(Lowering& l) {
  Inputs in = inputs_of(l);
  if (in.bias) fail("the input attn_mask is not supported");
  Packed queries = Packed::of(l, "cu_seqlens_q", "seqused_q"), keys = Packed::of(l, "cu_seqlens_k", "seqused_k");
  if (l.optional_input("qkv") && l.flag("varlen_padded")) {
    queries.starts = keys.starts = keys.starts.places(0) * (in.keys.size(0) / keys.starts.size(0));
  }
  in.visible = within_sequences(l, in.queries.places(0), queries, keys, keys.lengths - queries.lengths);
  for (Term* x : {&in.queries, &in.keys, &in.values}) *x = x->unsqueeze({0});
  return {attend(in).squeeze({0})};
}

// The first query is aligned with the first key, or with the one that `causal_diagonal` names.
Values memory_efficient(Lowering& l) {
  if (l.real("dropout_p") != 0 && !l.flag("is_test")) l.refuse("dropout_p");
  const auto scale = l.real("scale") < 0 ? std::nullopt : std::optional(l.real("scale"));
  Inputs in = {term(l, "query", 4), term(l, "key", 4), term(l, "value", 4), scale, optional_term(l, "bias")};
  const Term positions = in.queries.places(1), zero = positions.list({0});
  const bool is_packed = l.optional_input("cu_seqlens_q") != nullptr;
  if (is_packed || l.flag("causal")) {
    const Packed queries = is_packed ? Packed::of(l, "cu_seqlens_q", "") : Packed{zero, zero + in.queries.size(1)};
    const Packed keys = is_packed ? Packed::of(l, "cu_seqlens_k", "seqlen_k") : Packed{zero, zero + in.keys.size(1)};
    const Term shifts = zero.like(optional_term(l, "causal_diagonal").value_or(zero)).broadcast({keys.starts.shape()});
    in.visible = within_sequences(l, positions, queries, keys, shifts);
  }
  return {attend(in)};
}

Row attention_row(std::string_view type, std::vector<std::string_view> inputs, std::vector<AttrDef> attrs,
                  Values (*lower)(Lowering&), std::string_view paddle3) {
  attrs.insert(attrs.end(),
               {{"causal", false}, {"is_test", false}, {"window_size_left", -1}, {"window_size_right", -1}});
  return {type, std::move(inputs), {"out"}, std::move(attrs), lower, read_only(paddle3)};
}

}  // namespace

Rows attention_rows() {
  const std::vector<AttrDef> attrs = {{"scale", -1.0}, {"dropout", 0.0}, {"softcap", 0.0}, {"varlen_padded", true}};
  Row efficient = attention_row(
      "memory_efficient_attention",
      {"query", "key", "value", "bias", "cu_seqlens_q", "cu_seqlens_k", "causal_diagonal", "seqlen_k", "max_q",
       "max_k"},
      {{"scale", -1.0}, {"dropout_p", 0.0}}, memory_efficient,
      "(query, key, value, bias?, cu_seqlens_q?, cu_seqlens_k?, causal_diagonal?, seqlen_k?, max_q, max_k)");
  efficient.outputs = {"output"};
  return {
      attention_row("flash_attn", {"q", "k", "v", "attn_mask", "qkv", "startend_row_indices", "fixed_seed_offset"},
                    attrs, flash,
                    "flash_attn(q, k, v, fixed_seed_offset?, attn_mask?) or "
                    "flash_attn_qkvpacked(qkv, fixed_seed_offset?, attn_mask?) or "
                    "flash_attn_v3(q, k, v, _, _, _, _) {softmax_scale=scale, is_causal=causal} or "
                    "flashmask_attention(q, k, v, startend_row_indices, fixed_seed_offset?) or "
                    "flashmask_attention_v2(q, k, v, startend_row_indices, _) {softmax_scale=scale, is_causal=causal}"),
      attention_row(
          "flash_attn_unpadded",
          {"q", "k", "v", "cu_seqlens_q", "cu_seqlens_k", "attn_mask", "qkv", "seqused_q", "seqused_k",
           "fixed_seed_offset", "max_q", "max_k"},
          attrs, flash_sequences,
          "flash_attn_unpadded(q, k, v, cu_seqlens_q, cu_seqlens_k, fixed_seed_offset?, attn_mask?, max_q, max_k) or "
          "flash_attn_varlen_qkvpacked(qkv, cu_seqlens_q, cu_seqlens_k, fixed_seed_offset?, attn_mask?, max_q, max_k) "
          "or "
          "flash_attn_v3_varlen(q, k, v, cu_seqlens_q, cu_seqlens_k, seqused_q?, seqused_k?, _, _, _, _, max_q, max_k) "
          "{softmax_scale=scale}"),
      efficient,
  };
}

}  // namespace pirogue::paddle
