#include <algorithm>

#include "dialects/paddle/terms.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

bool is_scalar(const Value* x) { return x->type().has_rank() && x->type().rank() == 0; }

Value* in_result_dtype(Lowering& l, Value* x) {
  if (l.integer("out_dtype") >= 0) return tensor::cast(l, x, dtype_of_code(l.integer("out_dtype")));
  if (l.row().type == "reduce_all" || l.row().type == "reduce_any") return tensor::cast(l, x, DType::Bool);
  const bool widens =
      l.row().target == name_of(Reduction::Sum) && (x->dtype() == DType::Bool || x->dtype() == DType::I32);
  return widens ? tensor::cast(l, x, DType::I64) : x;
}

/// Reduces dynamic axes, one at a time.
Value* reduce_each(Lowering& l, Term x, Term axes, Reduction kind, bool keeps) {
  const int64_t count = Lowering::count_of(axes), rank = x.rank();
  for (int64_t i = 0; i < count; ++i) {
    x = x.with(l.for_axis(
        axes.at(i), [&] { return rank; },
        [&](Builder& b, int64_t axis) { return Values{tensor::reduce(b, kind, x, {axis})}; })[0]);
  }
  if (keeps) return x;
  const Term is_kept = x.integers(Ints(rank, 1)).apply(tensor::kScatterOp, {axes, axes.like(0)}).cast(DType::Bool);
  return x.reshape({x.shape().gather(is_kept.apply(tensor::kNonzeroOp, {x.list({rank - count})}))});
}

Value* reduce_as_asked(Lowering& l, Value* x, Reduction kind) {
  Value* axes = l.sizes("dim", {"AxisTensor", "AxisTensorList"});
  const auto along = [&](Builder& b, const Ints& reduced_axes) {
    Value* reduced = tensor::reduce(b, kind, x, reduced_axes);
    return Values{l.flag("keep_dim") ? reduced : tensor::squeeze(b, reduced, reduced_axes)};
  };
  if (l.flag("reduce_all") || axes->type().dim(0) == 0 || is_scalar(x)) {
    Value* reduced = tensor::reduce(l, kind, x, {});
    return l.flag("keep_dim") ? reduced : l.reshape(reduced, {});
  }
  if (const auto known = tensor::known_elements(axes)) return along(l, *known)[0];
  if (axes->type().dim(0) != 1) return reduce_each(l, {l, x}, {l, axes}, kind, l.flag("keep_dim"));
  return l.for_axis(
      axes, [&] { return x->type().rank(); }, [&](Builder& b, int64_t axis) { return along(b, {axis}); })[0];
}

Values reduce(Lowering& l) {
  Value* x = in_result_dtype(l, l.input("X"));
  const bool means_any = l.row().target == name_of(Reduction::Mean) && x->dtype() == DType::Bool;
  return {reduce_as_asked(l, x, means_any ? Reduction::Max : enum_named<Reduction>(l.row().target))};
}

Values frobenius_norm(Lowering& l) {
  const Term x = term(l, "X").widened();
  return {sqrt(x.with(reduce_as_asked(l, x * x, Reduction::Sum))).cast(l.input("X")->dtype())};
}

Values logsumexp(Lowering& l) {
  const Term x = term(l, "X").widened();
  const Ints axes = l.flag("reduce_all") || is_scalar(x) ? Ints{} : l.ints("axis");
  const Term peak = x.reduce(Reduction::Max, axes);
  const Term result = (peak + log(exp(x - peak).reduce(Reduction::Sum, axes))).cast(l.input("X")->dtype());
  return {l.flag("keepdim") ? result : axes.empty() ? result.reshape({}) : result.squeeze(axes)};
}

Values mean(Lowering& l) { return {l.reshape(tensor::reduce(l, Reduction::Mean, l.input("X"), {}), {})}; }

Values arg_reduce(Lowering& l) {
  Value* x = l.input("X");
  const DType dtype = l.integer("dtype") < 0 ? DType::I64 : dtype_of_code(l.integer("dtype"));
  const auto along = [&](Builder& b, Value* values, int64_t axis) {
    return tensor::cast(b, b(tensor::kArgReduceOp, {values}, {{kKindAttr, l.row().target}, {kAxisAttr, axis}}), dtype);
  };
  if (l.flag("flatten") || is_scalar(x)) {
    return {l.reshape(along(l, l(tensor::kFlattenOp, {x}), 0), Ints(l.flag("keepdims") ? x->type().rank() : 0, 1))};
  }
  return l.for_axis(
      l.sizes("axis"), [&] { return x->type().rank(); },
      [&](Builder& b, int64_t axis) {
        return Values{tensor::squeeze(b, along(b, x, axis), l.flag("keepdims") ? Ints{} : Ints{axis})};
      });
}

/// Paddle treats a scalar as a list of one.
Values along_attribute_axis(Lowering& l, const std::function<Value*(Value*, int64_t)>& lower) {
  Value* x = l.input("X");
  return {is_scalar(x) ? l.reshape(lower(l.reshape(x, {1}), 0), {}) : lower(x, l.integer("axis"))};
}

Values softmax(Lowering& l) {
  return along_attribute_axis(l,
                              [&](Value* x, int64_t axis) { return l(tensor::kSoftmaxOp, {x}, {{kAxisAttr, axis}}); });
}

Values log_softmax(Lowering& l) {
  return along_attribute_axis(l, [&](Value* x, int64_t axis) {
    constexpr double kLowestShifted = -64;  // Paddle's own floor
    const Term wide = Term(l, x).widened(), shifted = max(wide - wide.reduce(Reduction::Max, {axis}), kLowestShifted);
    return (shifted - log(exp(shifted).reduce(Reduction::Sum, {axis}))).cast(x->dtype());
  });
}

Values nansum(Lowering& l) {
  const Term x = term(l, "X");
  return {reduce_as_asked(l, in_result_dtype(l, select(is_nan(x), 0, x)), Reduction::Sum)};
}

// Sums over the axes along which Target would broadcast to X. Which those are may be known only when it runs.
Values reduce_as(Lowering& l) {
  const Term given = term(l, "X"), target = term(l, "Target");
  const Ints leading = tensor::iota(0, given.rank() - target.rank());
  Term x = given.dtype() == DType::Bool || given.dtype() == DType::I32 ? given.cast(DType::I64) : given;
  if (!leading.empty()) x = x.reduce(Reduction::Sum, leading).squeeze(leading);
  for (int64_t axis = 0; axis < target.rank(); ++axis) {
    const Term size = target.size(axis), is_kept = size == x.size(axis), start = size.like(is_kept);
    const Term both = concat({x.reduce(Reduction::Sum, {axis}), x}, axis);
    x = both.checked(is_kept | (size == 1), "Target does not broadcast to X").take(x.iota(size) + start, axis);
  }
  return {x};
}

}  // namespace

Rows reduction_rows() {
  const AttrDef as_vector = {kScalarAsVector, false};
  const std::vector<std::string_view> inputs = {"X", "dim", "AxisTensor", "AxisTensorList"};
  const std::vector<AttrDef> attrs = {
      {"dim", Ints{0}}, {"keep_dim", false}, {"reduce_all", false}, {"out_dtype", -1}, as_vector};
  const auto reduction = [&](std::string_view type, Reduction kind, Spelling spelling) {
    return Row{type, inputs, {"Out"}, attrs, reduce, spelling, name_of(kind)};
  };
  const std::vector<AttrDef> arg_attrs = {
      {"axis", 0}, {"keepdims", false}, {"flatten", false}, {"dtype", -1}, as_vector};
  return {
      reduction("reduce_sum", Reduction::Sum, {"sum(X, @dim) {keepdim=keep_dim, dtype=out_dtype, -reduce_all}"}),
      reduction("reduce_mean", Reduction::Mean, {"mean(X, @dim) {keepdim=keep_dim, -out_dtype, -reduce_all}"}),
      reduction("reduce_prod", Reduction::Prod, {"prod(X, @dim) {keepdim=keep_dim, -out_dtype}"}),
      reduction("reduce_min", Reduction::Min, {"min(X, @dim) {keepdim=keep_dim, -out_dtype, -reduce_all}"}),
      reduction("reduce_max", Reduction::Max, {"max(X, @dim) {keepdim=keep_dim, -out_dtype, -reduce_all}"}),
      reduction("reduce_amin", Reduction::Min,
                {"amin(X) {axis=dim:i64, keepdim=keep_dim, -out_dtype, -reduce_all}", "{dim:i64}"}),
      reduction("reduce_amax", Reduction::Max,
                {"amax(X) {axis=dim:i64, keepdim=keep_dim, -out_dtype, -reduce_all}", "{dim:i64}"}),
      reduction("reduce_all", Reduction::Min,
                {"all(X) {axis=dim:i64, keepdim=keep_dim, -out_dtype, -reduce_all}", "{dim:i64}"}),
      reduction("reduce_any", Reduction::Max,
                {"any(X) {axis=dim:i64, keepdim=keep_dim, -out_dtype, -reduce_all}", "{dim:i64}"}),
      {"frobenius_norm", inputs, {"Out"}, attrs, frobenius_norm, {"(X, @dim) {-out_dtype}"}},
      {"logsumexp",
       {"X"},
       {"Out"},
       {{"axis", Ints{0}}, {"keepdim", false}, {"reduce_all", false}, as_vector},
       logsumexp},
      {"mean", {"X"}, {"Out"}, {as_vector}, mean, {"mean_all"}},
      {"arg_min",
       {"X", "axis"},
       {"Out"},
       arg_attrs,
       arg_reduce,
       {"argmin(X, @axis)", "{axis:i64}"},
       name_of(Reduction::Min)},
      {"arg_max",
       {"X", "axis"},
       {"Out"},
       arg_attrs,
       arg_reduce,
       {"argmax(X, @axis)", "{axis:i64}"},
       name_of(Reduction::Max)},
      {"softmax", {"X"}, {"Out"}, {{"axis", -1}}, softmax},
      {"log_softmax", {"X"}, {"Out"}, {{"axis", -1}}, log_softmax},
      {"nansum",
       inputs,
       {"Out"},
       attrs,
       nansum,
       read_only("(X) {axis=dim, keepdim=keep_dim, dtype=out_dtype}"),
       name_of(Reduction::Sum)},
      {"reduce_as", {"X", "Target"}, {"Out"}, {}, reduce_as, {"", "-"}},
  };
}

}  // namespace pirogue::paddle
