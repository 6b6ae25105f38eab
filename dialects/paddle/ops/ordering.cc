// Ops that count, rank and search.

#include "dialects/paddle/terms.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

Values range(Lowering& l) {
  const DType dtype = l.integer("dtype") < 0 ? l.input("Start")->dtype() : dtype_of_code(l.integer("dtype"));
  const auto scalar = [&](std::string_view slot) { return tensor::cast(l, l.reshape(l.input(slot), {}), dtype); };
  Value *start = scalar("Start"), *step = scalar("Step");
  step = tensor::checked(l, step, l(tensor::kNotEqualOp, {step, l.number(step, 0)}), "the step of a range is zero");
  // ceil(a / b) is -floor(-a / b).
  Value* backwards =
      tensor::cast(l, l(tensor::kFloorDivOp, {l(tensor::kSubOp, {start, scalar("End")}), step}), DType::I64);
  Value* zero = l.number(backwards, 0);
  Value* indices = l(tensor::kIotaOp, {l(tensor::kMaxOp, {l(tensor::kSubOp, {zero, backwards}), zero})});
  return {l(tensor::kAddOp, {l(tensor::kMulOp, {tensor::cast(l, indices, dtype), step}), start})};
}

/// Paddle treats a scalar as a list of one.
Values on_list(Lowering& l, Value* x, const std::function<Values(Value*)>& lower) {
  if (!x->type().has_rank() || x->type().rank() > 0) return lower(x);
  Values results = lower(l.reshape(x, {1}));
  for (Value*& result : results) result = l.reshape(result, {});
  return results;
}

Values top_k(Lowering& l) {
  return on_list(l, l.input("X"), [&](Value* x) {
    return l
        .create(tensor::kTopKOp, {x, l.sizes("k", {"K"})},
                {{kAxisAttr, l.integer("axis")}, {kLargestAttr, l.flag("largest")}})
        .results();
  });
}

Values argsort(Lowering& l) {
  const int64_t axis = l.integer("axis");
  return on_list(l, l.input("X"), [&](Value* x) {
    return l
        .create(tensor::kTopKOp, {x, tensor::sizes_of(l, x, {axis})},
                {{kAxisAttr, axis}, {kLargestAttr, l.flag("descending")}})
        .results();
  });
}

Values kthvalue(Lowering& l) {
  const int64_t axis = l.integer("axis");
  if (l.integer("k") < 1) l.refuse("k");
  return on_list(l, l.input("X"), [&](Value* x) {
    Values results = l.create(tensor::kTopKOp, {x, l.sizes("k")}, {{kAxisAttr, axis}, {kLargestAttr, false}}).results();
    for (Value*& result : results) {
      result = Term(l, result).at(-1, axis).unsqueeze(l.flag("keepdim") ? Ints{axis} : Ints{});
    }
    return results;
  });
}

Values where_index(Lowering& l) { return {tensor::nonzero(l, tensor::cast(l, l.input("Condition"), DType::Bool))}; }

Value* scan(const Lowering& l, Term x, Reduction kind, int64_t axis) {
  return x.apply(
      tensor::kScanOp, {},
      {{kKindAttr, kind}, {kAxisAttr, axis}, {kExclusiveAttr, l.flag("exclusive")}, {kReverseAttr, l.flag("reverse")}});
}

Values cumprod(Lowering& l) {
  return on_list(l, l.input("X"), [&](Value* x) { return Values{scan(l, {l, x}, Reduction::Prod, l.integer("dim"))}; });
}

Values cumsum(Lowering& l) {
  Term terms = term(l, "X");
  // No Paddle version does this, but existing .pir files set it.
  if (l.flag("widens_integers") && !is_float(terms.dtype())) terms = terms.cast(DType::I64);
  return on_list(l, l.flag("flatten") ? terms.flatten() : terms, [&](Value* x) {
    const auto along = [&](Builder& b, int64_t axis) { return Values{scan(l, {b, x}, Reduction::Sum, axis)}; };
    return l.for_axis(l.sizes("axis"), [&] { return x->type().rank(); }, along);
  });
}

}  // namespace

Rows ordering_rows() {
  const std::vector<AttrDef> top_k_attrs = {{"k", 1}, {"axis", -1}, {"largest", true}};
  return {
      {"range",
       {"Start", "End", "Step"},
       {"Out"},
       {{"dtype", -1}},
       range,
       {"arange {place} or range_v2 {place}", "{-dtype}"}},
      {"top_k", {"X", "K"}, {"Out", "Indices"}, top_k_attrs, top_k, {"-", "{-axis, -largest}"}},
      {"top_k_v2",
       {"X", "K"},
       {"Out", "Indices"},
       top_k_attrs,
       top_k,
       {"topk(X, @k/K) {sorted~true}", "{sorted~true}"}},
      {"argsort", {"X"}, {"Out", "Indices"}, {{"axis", -1}, {"descending", false}}, argsort, {"{stable~true}"}},
      {"where_index", {"Condition"}, {"Out"}, {}, where_index, {"nonzero"}},
      {"cumsum",
       {"X", "axis"},
       {"Out"},
       {{"axis", -1}, {"flatten", false}, {"exclusive", false}, {"reverse", false}, {"widens_integers", false}},
       cumsum,
       {"(X, @axis) {-widens_integers}", "{-widens_integers}"}},
      {"cumprod",
       {"X"},
       {"Out"},
       {{"dim", Kind::Int}, {"exclusive", false}, {"reverse", false}},
       cumprod,
       {"", "{-exclusive, -reverse}"}},
      {"kthvalue", {"X"}, {"Out", "Indices"}, {{"k", 1}, {"axis", -1}, {"keepdim", false}}, kthvalue, {"{k:i64}"}},
  };
}

}  // namespace pirogue::paddle
