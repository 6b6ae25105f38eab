// Ops that count, rank and search.

#include <cmath>

#include "dialects/paddle/terms.h"
#include "dialects/tensor/flow.h"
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

// The index is that of the last of equals, or of the last NaN.
Values running_extreme(Lowering& l) {
  return on_list(l, l.input("x"), [&](Value* list) -> Values {
    const Term x(l, list);
    const int64_t axis = x.type().axis(l.integer("axis"));
    const auto running = [&](const Term& y, Reduction kind) {
      return y.apply(tensor::kScanOp, {}, {{kKindAttr, kind}, {kAxisAttr, axis}});
    };
    const Term extremes = running(x, enum_named<Reduction>(l.row().target));
    const Term indices = x.with(tensor::along_axis(l, x.places(axis), axis, x.rank()));
    return {extremes, running(select((x == extremes) | is_nan(x), indices, 0), Reduction::Max)
                          .cast(dtype_of_code(l.integer("dtype")))};
  });
}

// Each step doubles the number of elements that a result covers. One shift for a whole row would underflow.
Values logcumsumexp(Lowering& l) {
  const Term given = term(l, "X");
  return on_list(l, l.flag("flatten") ? given.flatten() : given, [&](Value* list) -> Values {
    const int64_t axis = l.flag("flatten") ? 0 : l.integer("axis");
    const Term x = Term(l, list).widened().move_axis(axis, -1), size = x.size(-1);
    const auto earlier = [&](const Term& y, const Term& distance) {
      const Term sources = l.flag("reverse") ? x.places(-1) + distance : x.places(-1) - distance;
      return select((sources >= 0) & (sources < size), y.take(clamp(sources, 0, size - 1), -1), -INFINITY);
    };
    const auto doubled = [&](const Terms& state) {
      const Term other = earlier(state[0], state[1]), high = max(state[0], other), low = min(state[0], other);
      return Terms{select(low == -INFINITY, high, high + exp(low - high).apply(tensor::kLog1pOp)), state[1] * 2};
    };
    const Terms start = {l.flag("exclusive") ? earlier(x, 1) : x, x.integer(1)};
    const Term sums = tensor::while_loop([&](const Terms& state) { return state[1] < size; }, doubled, start)[0];
    return {given.like(sums.reshape({x.shape()}).move_axis(-1, axis))};
  });
}

Row running_extreme_row(std::string_view type, Reduction kind) {
  return {type, {"x"},        {"out", "indices"}, {{"axis", -1}, {"dtype", code_of_dtype(DType::I64)}}, running_extreme,
          {},   name_of(kind)};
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
      running_extreme_row("cummax", Reduction::Max),
      running_extreme_row("cummin", Reduction::Min),
      {"logcumsumexp",
       {"X"},
       {"Out"},
       {{"axis", -1}, {"flatten", false}, {"exclusive", false}, {"reverse", false}},
       logcumsumexp},
  };
}

}  // namespace pirogue::paddle
