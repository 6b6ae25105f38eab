// Message passing on graphs: `paddle.geometric`.

#include <algorithm>

#include "dialects/paddle/ops/segments.h"
#include "dialects/tensor/elementary.h"

namespace pirogue::paddle {
namespace {

Term indices_in(Lowering& l, std::string_view slot) { return term(l, slot).cast(DType::I64).flatten(); }

/// Combines the messages that have one target. A target that gets none holds zeros.
Term aggregated(Lowering& l, std::string_view attr_name, const Term& messages, const Term& targets, const Term& count) {
  const std::string& how = l.text(attr_name);
  const Term zeros = messages.filled({count, messages.shape(1, messages.rank())}, 0);
  if (how == "MIN" || how == "MAX") {
    return zeros.scatter(Reduction::Set, targets, messages)
        .scatter(how == "MIN" ? Reduction::Min : Reduction::Max, targets, messages);
  }
  if (how != "SUM" && how != "MEAN") l.refuse(attr_name);
  const Term sums = zeros.scatter(Reduction::Sum, targets, messages);
  if (how == "SUM") return sums;
  return trunc_div(sums,
                   along_rows(sums.like(max(count.filled({count}, 0).scatter(Reduction::Sum, targets, 1), 1)), sums));
}

/// Two tensors with a row for each edge, whose rows broadcast.
Term combined(Lowering& l, const Term& x, const Term& y) {
  const int64_t rank = std::max(x.rank(), y.rank());
  const auto aligned = [&](const Term& z) { return z.unsqueeze(tensor::iota(1, 1 + rank - z.rank())); };
  if (l.text("message_op") != "ADD" && l.text("message_op") != "MUL") l.refuse("message_op");
  return l.text("message_op") == "ADD" ? aligned(x) + aligned(y) : aligned(x) * aligned(y);
}

Values segment_pool(Lowering& l) {
  const Term segments = indices_in(l, "SegmentIds");
  return {aggregated(l, "pooltype", term(l, "X"), segments, (segments + 1).largest())};
}

Values send_and_receive(Lowering& l) {
  const Term x = term(l, "X"), sent = x.take(indices_in(l, "Src_index"));
  const Term messages = l.optional_input("Y") ? combined(l, sent, term(l, "Y")) : sent;
  const Term stated = x.with(l.sizes("out_size", {"Out_size"})).at(0);
  return {aggregated(l, "reduce_op", messages, indices_in(l, "Dst_index"), select(stated > 0, stated, x.size(0)))};
}

Values send_to_edges(Lowering& l) {
  return {combined(l, term(l, "x").take(indices_in(l, "src_index")), term(l, "y").take(indices_in(l, "dst_index")))};
}

}  // namespace

Rows graph_rows() {
  const AttrDef reduction = {"reduce_op", "SUM"}, message = {"message_op", "ADD"}, size = {"out_size", Ints{0}};
  const std::string_view paddle2 = "{out_size:i64} -> Dst_count:i32";
  return {
      {"segment_pool",
       {"X", "SegmentIds"},
       {"Out"},
       {{"pooltype", "SUM"}},
       segment_pool,
       {"-> Out, _", "-> SummedIds"}},
      {"graph_send_recv",
       {"X", "Src_index", "Dst_index", "Out_size"},
       {"Out"},
       {reduction, size},
       send_and_receive,
       {"send_u_recv(X, Src_index, Dst_index, @out_size/Out_size) -> Out, _:i32", paddle2}},
      {"graph_send_ue_recv",
       {"X", "Y", "Src_index", "Dst_index", "Out_size"},
       {"Out"},
       {message, reduction, size},
       send_and_receive,
       {"send_ue_recv(X, Y, Src_index, Dst_index, @out_size/Out_size) -> Out, _:i32", paddle2}},
      {"graph_send_uv", {"x", "y", "src_index", "dst_index"}, {"out"}, {message}, send_to_edges, {"send_uv"}},
  };
}

}  // namespace pirogue::paddle
