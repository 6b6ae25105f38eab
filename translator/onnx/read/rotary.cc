// Rotary position embeddings.

#include "translator/onnx/read/rotary.h"

#include "translator/onnx/read/dot_product_attention.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

Term rotary_width(const Call& c, const Term& x) {
  return c.flag("rotary_embedding_dim") ? x.integer(c.positive("rotary_embedding_dim")) : x.size(3);
}

Terms rotary_embedding(Call& c) {
  const bool is_packed = c[0].rank() == 3;
  const Term x = is_packed ? split_heads(c[0], c.positive("num_heads")) : c[0].with_rank(4), width = rotary_width(c, x);
  const auto angles = [&](size_t input) { return (c.has(3) ? c[input].take(c[3]) : c[input]).slice(-1, 0, width / 2); };
  return {rotated(x, width, angles(1), angles(2), is_packed ? 2 : 1, c.flag("interleaved")).reshape({c[0].shape()})};
}

// A single position is that of the first token of every row. Without `num_heads`, a head is as wide as the tables.
Terms microsoft_rotary_embedding(Call& c) {
  c.refuse_if_set({"is_packed_batching"});
  if (c.real("scale", 1) != 1) c.refuse("scale");
  const bool is_packed = c[0].rank() == 3, has_heads = c.flag("num_heads") || c.flag("rotary_embedding_dim");
  const Term cos = c[2].with_rank(2), sin = c[3].with_rank(2);
  const Term x = !is_packed
                     ? c[0].with_rank(4)
                     : split_heads(c[0], has_heads ? Term(c.positive("num_heads")) : c[0].size(2) / (cos.size(1) * 2));
  const Term positions =
      c[1].rank() < 2 ? (as_scalar(c[1]) + x.places(is_packed ? 1 : 2)).unsqueeze({0}) : c[1].with_rank(2);
  return {
      rotated(x, rotary_width(c, x), cos.take(positions), sin.take(positions), is_packed ? 2 : 1, c.flag("interleaved"))
          .reshape({c[0].shape()})};
}

}  // namespace

Term rotated(const Term& x, const Term& width, const Term& cos, const Term& sin, int64_t head_axis,
             bool is_interleaved) {
  const auto for_both_of_a_pair = [&](const Term& angles) {
    const Term half = x.like(angles).with_rank(3).unsqueeze({head_axis});
    return is_interleaved ? concat({half.unsqueeze({4}), half.unsqueeze({4})}, 4).flatten(3) : concat({half, half}, 3);
  };
  const auto rope = [&](const Term& part) {
    return part.apply(tensor::kRopeOp, {for_both_of_a_pair(cos), for_both_of_a_pair(sin)},
                      {{kInterleavedAttr, is_interleaved}});
  };
  return is_size_of(width, x, 3) ? rope(x) : concat({rope(x.slice(3, 0, width)), x.from(3, width)}, 3);
}

Rows rotary_rows() {
  return {{"RotaryEmbedding", rotary_embedding, 4, "interleaved num_heads rotary_embedding_dim"},
          {"RotaryEmbedding", microsoft_rotary_embedding, 4,
           "interleaved is_packed_batching num_heads rotary_embedding_dim scale", kMicrosoft}};
}

}  // namespace pirogue::onnx::reading
