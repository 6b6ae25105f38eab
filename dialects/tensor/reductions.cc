// Reductions, and the normalisations that are made of them.

#include "dialects/tensor/definitions.h"
#include "dialects/tensor/ops.h"

namespace pirogue::tensor {
namespace {

void infer_reduce(Inference& c) {
  check_kind(c, {Reduction::Sum, Reduction::Mean, Reduction::Prod, Reduction::Min, Reduction::Max});
  const Type& x = c.tensor(0);
  if (!x.has_rank()) return c.add_result(x);
  const Ints& axes = c.attr(kAxesAttr);
  Dims dims = x.dims();
  for (const int64_t axis : axes.empty() ? iota(0, x.rank()) : distinct_axes(x, axes)) dims[axis] = 1;
  c.add_result(x.with_dims(std::move(dims)));
}

Values reduce_gradient(const Backward& g) {
  const Reduction kind = g.attr(kKindAttr);
  const Ints& axes = g.attr(kAxesAttr);
  const Term x = g.x().widened(), dy = g.dy().widened();
  if (kind == Reduction::Sum) return {g.dy().broadcast({g.x().shape()})};
  if (kind == Reduction::Mean) return {g.dy().like(dy / dy.like(count_of(g.x(), axes))).broadcast({g.x().shape()})};
  if (kind == Reduction::Prod) {
    const Factors factors(x);
    return {g.dy().like(dy * factors.others(factors.nonzero.reduce(Reduction::Prod, axes),
                                            factors.zeros.reduce(Reduction::Sum, axes)))};
  }
  // Equal extremes share alike.
  const Term is_extreme = x.like(g.x() == g.y());
  return {g.dy().like(is_extreme * (dy / is_extreme.reduce(Reduction::Sum, axes)))};
}

/// A sum or a product may leave the range of its terms.
bool is_total(const Operation& op) {
  return op.attr(kKindAttr) == Reduction::Sum || op.attr(kKindAttr) == Reduction::Prod;
}

void infer_arg_reduce(Inference& c) {
  check_kind(c, {Reduction::Min, Reduction::Max});
  const Type& x = c.tensor(0);
  if (!x.has_rank()) return c.add_result(Type::unranked(DType::I64));
  Dims dims = x.dims();
  Dim& size = dims[x.axis(c.attr(kAxisAttr))];
  if (size == 0) fail("axis {} of {} is empty", c.attr(kAxisAttr), x);
  size = 1;
  c.add_result(Type::tensor(DType::I64, std::move(dims)));
}

void infer_softmax(Inference& c) {
  const Type& x = float_tensor(c, 0);
  if (x.has_rank()) x.axis(c.attr(kAxisAttr));
  c.add_result(x);
}

/// Expansions compute in at least f32, so that half types are rounded once.
Value* widened(Builder& b, Value* x) { return is_half(x->dtype()) ? cast(b, x, DType::F32) : x; }

Values expand_softmax(Builder& b, const Operation& op) {
  Value* x = widened(b, op.operand(0));
  const Ints axes = {op.attr(kAxisAttr)};
  Value* powers =
      b(kExpOp, {b(kSubOp, {x, reduce(b, Reduction::Max, x, axes)})});  // shifted so that exp cannot overflow
  return {cast(b, b(kDivOp, {powers, reduce(b, Reduction::Sum, powers, axes)}), op.result()->dtype())};
}

Values softmax_gradient(const Backward& g) {
  const Term y = g.y().widened(), dy = g.dy().widened();
  return {g.dy().like(y * (dy - (dy * y).reduce(Reduction::Sum, {g.attr(kAxisAttr)})))};
}

/// A norm over the last axis, whose other operands have one element for each column.
void infer_row_norm(Inference& c) {
  const Type& x = float_tensor(c, 0);
  const Dim width = x.has_rank() ? x.dim(-1) : Dim::unknown();
  const Type parameter = Type::tensor(wide(x.dtype()), {width});
  for (size_t i = 1; i < c.operand_count(); ++i) {
    if (!compatible(c.tensor(i), parameter)) {
      fail("the scale and bias of {} must be {}, found {}", x, parameter, c.tensor(i));
    }
  }
  c.add_result(x);
}

Values expand_layer_norm(Builder& b, const Operation& op) {
  Value* x = widened(b, op.operand(0));
  Value* centred = b(kSubOp, {x, reduce(b, Reduction::Mean, x, {-1})});
  Value* variance = reduce(b, Reduction::Mean, b(kMulOp, {centred, centred}), {-1});
  Value* deviation = b(kSqrtOp, {b(kAddOp, {variance, scalar(b, x->dtype(), op.attr(kEpsilonAttr))})});
  Value* scaled = b(kMulOp, {b(kDivOp, {centred, deviation}), op.operand(1)});
  return {cast(b, b(kAddOp, {scaled, op.operand(2)}), op.result()->dtype())};
}

Values expand_rms_norm(Builder& b, const Operation& op) {
  const Term given(b, op.operand(0)), x = given.widened();
  const Term inverse_root = 1 / sqrt((x * x).reduce(Reduction::Mean, {-1}) + op.attr(kEpsilonAttr));
  return {given.like(x * inverse_root * x.with(op.operand(1)))};
}

void infer_batch_norm(Inference& c) {
  const Type& x = float_tensor(c, 0);
  if (!x.has_rank()) return c.add_result(x);
  if (x.rank() < 2) fail("takes [batch, channel, ...], found {}", x);
  Dims dims = x.dims();
  for (size_t i = 1; i < c.operand_count(); ++i) {
    const Type& given = float_tensor(c, i);
    if (!compatible(given, given.with_dims({x.dim(1)}))) fail("{} does not fit the channels of {}", given, x);
    if (given.has_rank() && given.dim(0).is_constant()) dims[1] = given.dim(0);
  }
  c.add_result(x.with_dims(dims));
}

// One multiply and one add, which fold into a convolution before them.
Values expand_batch_norm(Builder& b, const Operation& op) {
  const Term given(b, op.operand(0)), x = given.widened();
  const auto per_channel = [&](size_t i) { return x.like(x.with(op.operand(i))).unsqueeze(iota(1, x.rank() - 1)); };
  const Term scale = per_channel(1) / sqrt(per_channel(4) + op.attr(kEpsilonAttr));
  return {given.like(x * scale + (per_channel(2) - per_channel(3) * scale))};
}

Values layer_norm_gradient(const Backward& g) {
  const Normalized normalized(g.x().widened(), {-1}, g.attr(kEpsilonAttr));
  const Term dy = g.dy().widened(), width = g.x().size(-1);
  const auto over_rows = [&](const Term& each) {
    return each.reshape({counts_around(g.x(), -1).first, width}).reduce(Reduction::Sum, {0}).flatten();
  };
  return {g.dy().like(normalized.gradient(dy * g.x(1))), over_rows(dy * normalized.result), over_rows(dy)};
}

}  // namespace

void add_reduction_ops(Dialect& dialect) {
  dialect.ops.push_back(
      {.name = kReduceOp,
       .operands = 1,
       .attrs = {kKindAttr, {kAxesAttr, Ints{}}},
       .traits = Trait::AlongAxes | Trait::Reduces,
       .infer = infer_reduce,
       .simplify = drop_if_shape_kept,
       .gradient = gradient_by<reduce_gradient>,
       .is_sensitive = is_total,
       .operand_names = {"x"},
       .summary =
           "`kind` is sum, mean, prod, min or max. The axes stay, with size 1; none means all. On bools, min is "
           "\"all\" and max is \"any\". The max of nothing is the lowest value of its type, and the min the highest."});
  dialect.ops.push_back({.name = kArgReduceOp,
                         .operands = 1,
                         .attrs = {kKindAttr, kAxisAttr},
                         .traits = Trait::AlongAxes | Trait::Reduces,
                         .infer = infer_arg_reduce,
                         .operand_names = {"x"},
                         .summary = "The first index of the min or the max. The axis stays, with size 1."});
  dialect.ops.push_back({.name = kSoftmaxOp,
                         .operands = 1,
                         .attrs = {{kAxisAttr, -1}},
                         .traits = Trait::AlongAxes,
                         .infer = infer_softmax,
                         .expand = expand_softmax,
                         .gradient = gradient_by<softmax_gradient>,
                         .is_sensitive = always,
                         .operand_names = {"x"},
                         .summary = "`exp(x) / sum(exp(x))` along `axis`."});
  dialect.ops.push_back({.name = kBatchNormOp,
                         .operands = 5,
                         .attrs = {{kEpsilonAttr, 1e-5}},
                         .infer = infer_batch_norm,
                         .simplify = replace_by_expansion,
                         .expand = expand_batch_norm,
                         .is_sensitive = always,
                         .operand_names = {"x", "scale", "bias", "mean", "variance"},
                         .summary = "Normalises each channel, on axis 1, by its running statistics."});
  dialect.ops.push_back({.name = kLayerNormOp,
                         .operands = 3,
                         .attrs = {{kEpsilonAttr, 1e-5}},
                         .infer = infer_row_norm,
                         .expand = expand_layer_norm,
                         .gradient = gradient_by<layer_norm_gradient>,
                         .is_sensitive = always,
                         .operand_names = {"x", "scale", "bias"},
                         .summary = "Normalises over the last axis. For a half type, the scale and bias are in f32."});
  dialect.ops.push_back(
      {.name = kRmsNormOp,
       .operands = 2,
       .attrs = {{kEpsilonAttr, 1e-5}},
       .infer = infer_row_norm,
       .expand = expand_rms_norm,
       .is_sensitive = always,
       .operand_names = {"x", "scale"},
       .summary =
           "`x / sqrt(mean(x * x) + epsilon) * scale` over the last axis. For a half type, the scale is in f32."});
}

}  // namespace pirogue::tensor
