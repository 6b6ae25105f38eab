// The ops of PaddleRec's models.

#include <numeric>

#include "dialects/paddle/terms.h"

namespace pirogue::paddle {
namespace {

/// The same columns of each matrix.
Terms partial_inputs(Lowering& l) {
  Terms parts = tensor::terms_of(l, l.inputs("X"));
  if (parts.empty()) fail("the input X is missing");
  for (Term& x : parts) {
    const Term width = x.with_rank(2).size(1), stated = x.integer(l.integer("start_index"));
    const Term start = l.integer("start_index") < 0 ? stated + width : stated;
    const Term end = l.integer("length") < 0 ? width : start + x.integer(l.integer("length"));
    x = x.checked((start >= 0) & (end <= width), "the columns are outside the matrix").slice(1, start, end);
  }
  return parts;
}

Values partial_concat(Lowering& l) { return {concat(partial_inputs(l), 1)}; }

Values partial_sum(Lowering& l) {
  const Terms parts = partial_inputs(l);
  return {std::accumulate(parts.begin() + 1, parts.end(), parts[0])};
}

// The first two columns count shows and clicks.
Values cvm(Lowering& l) {
  const Term x = term(l, "X", 2), rest = x.from(1, 2);
  if (!l.flag("use_cvm")) return {rest};
  const Term shows = log(x.slice(1, 0, 1) + 1);
  return {concat({shows, log(x.slice(1, 1, 2) + 1) - shows, rest}, 1)};
}

Values batch_fc(Lowering& l) {
  return {matmul(term(l, "Input", 3), term(l, "W", 3)) + term(l, "Bias", 2).unsqueeze({1})};
}

Values shard_index(Lowering& l) {
  const Term x = term(l, "X"), count = x.integer(l.integer("index_num")), ids = count.like(x);
  const Term size = (count - 1) / positive(l, "nshards") + 1;
  const Term local = ids.checked((ids >= 0) & (ids < count), "an index is outside [0, index_num)") % size;
  return {x.like(select(ids / size == l.integer("shard_id"), local, l.integer("ignore_value")))};
}

}  // namespace

Rows recommendation_rows() {
  const std::vector<AttrDef> columns = {{"start_index", 0}, {"length", -1}};
  return {
      {"partial_concat", {"X"}, {"Out"}, columns, partial_concat, read_only("(X[])")},
      {"partial_sum", {"X"}, {"Out"}, columns, partial_sum, read_only("(X[])")},
      {"cvm", {"X", "CVM"}, {"Y"}, {{"use_cvm", true}}, cvm, read_only()},
      {"batch_fc", {"Input", "W", "Bias"}, {"Out"}, {}, batch_fc, read_only()},
      {"shard_index",
       {"X"},
       {"Out"},
       {{"index_num", Kind::Int}, {"nshards", Kind::Int}, {"shard_id", Kind::Int}, {"ignore_value", -1}},
       shard_index},
  };
}

}  // namespace pirogue::paddle
