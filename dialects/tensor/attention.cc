#include "dialects/tensor/attention.h"

#include <array>
#include <cmath>

#include "dialects/expr/expr.h"
#include "dialects/tensor/definitions.h"

namespace pirogue::tensor {
namespace {

enum Operand : uint8_t { kQueries, kKeys, kValues, kFirstMask };

constexpr int64_t kHeadAxis = -3, kMaxGroups = 1 << 16;

Type with_size(const Type& type, int64_t axis, const Dim& size) {
  Dims dims = type.dims();
  dims[type.axis(axis)] = size;
  return type.with_dims(std::move(dims));
}

/// As if each head were repeated for its group.
Type per_query_head(const Type& type, int64_t groups) {
  if (groups == 1 || !type.has_rank()) return type;
  return with_size(type, kHeadAxis, type.dim(kHeadAxis) * groups);
}

Type bias_type(const Inference& c, const Type& bias) {
  if (bias.dtype() != c.tensor(kQueries).dtype()) fail("the bias of {} cannot be {}", c.tensor(kQueries), bias);
  if (!c.attr(kSlicesBiasAttr) || !bias.has_rank() || !c.tensor(kKeys).has_rank()) return bias;
  return with_size(bias, -1, min(bias.dim(-1), c.tensor(kKeys).dim(-2)));
}

Type ranges_type(const Inference& c, const Type& ranges) {
  if (ranges.dtype() != DType::I64) fail("the ranges must be i64, found {}", ranges);
  if (!ranges.has_rank()) return ranges;
  if (ranges.rank() < 2 || provably_different(ranges.dim(-1), 2)) fail("the ranges must be pairs, found {}", ranges);
  if (c.attr(kGroupsAttr) > 1 && ranges.rank() > 2 && provably_different(ranges.dim(kHeadAxis), 1)) {
    fail("grouped heads must share their ranges, found {}", ranges);
  }
  return with_size(ranges, -1, 1);
}

void infer_attention(Inference& c) {
  const DType dtype = float_tensor(c, kQueries).dtype(), cached = same_dtype(c, kKeys, kFirstMask);
  if (cached != dtype && wide(cached) != dtype) fail("queries of {} cannot read keys of {}", dtype, cached);
  const int64_t groups = c.attr(kGroupsAttr);
  if (groups < 1 || groups > kMaxGroups) fail("heads cannot form groups of {}", groups);
  std::vector<Type> masks;
  for (size_t i = kFirstMask; i < c.operand_count(); ++i) {
    const bool is_bias = i == kFirstMask && (is_float(c.tensor(i).dtype()) || i + 1 < c.operand_count());
    masks.push_back(is_bias ? bias_type(c, c.tensor(i)) : ranges_type(c, c.tensor(i)));
  }
  c.add_result(attention_types(c.tensor(kQueries), per_query_head(c.tensor(kKeys), groups),
                               per_query_head(c.tensor(kValues), groups), masks)
                   .first);
}

Term repeat_heads(const Term& x, int64_t groups) {
  return groups == 1 ? x : x.take(x.iota(x.size(kHeadAxis) * groups) / groups, kHeadAxis);
}

Values expand_attention(Builder& b, const Operation& op) {
  const Term queries(b, op.operand(kQueries));
  const auto per_head = [&](Operand operand) {
    return repeat_heads(queries.like(queries.with(op.operand(operand))), op.attr(kGroupsAttr));
  };
  const Term keys = per_head(kKeys);
  Term values = per_head(kValues), scores = matmul(queries, keys, true) * op.attr(kScaleAttr);
  if (Value* bias = attention_bias(op)) {
    const Term added = op.attr(kSlicesBiasAttr) ? keys.with(bias).slice(-1, 0, keys.size(-2)) : keys.with(bias);
    scores = op.attr(kBiasFillsAttr) ? select(added < 0, added, scores + added) : scores + added;
  }
  if (Value* ranges = attention_ranges(op)) {
    const Term first = keys.with(ranges).slice(-1, 0, 1), end = keys.with(ranges).slice(-1, 1, 2);
    const Term columns = values.places(-2), rows = columns.unsqueeze({1});
    scores = select((first <= columns) & (columns < end), scores, -INFINITY);
    // The unused capacity of a cache may hold NaN, which a weight of zero would pass on.
    values =
        select((first.reduce(Reduction::Min, {-2}) <= rows) & (rows < end.reduce(Reduction::Max, {-2})), values, 0);
  }
  const Term weights = scores.apply(kSoftmaxOp);
  return {matmul(op.attr(kDropsNanAttr) ? select(is_nan(weights), 0, weights) : weights, values)};
}

}  // namespace

Term Attention::build() const {
  Terms operands = {queries.widened(), keys, values};
  if (bias) operands.push_back(bias->widened());
  if (ranges) operands.push_back(*ranges);
  return queries.like(Term::build(
      kAttentionOp, operands,
      {{kScaleAttr, scale}, {kGroupsAttr, groups}, {kDropsNanAttr, drops_nan}, {kBiasFillsAttr, bias_fills}}));
}

Term key_ranges(const Term& first, const Term& end) {
  return select(end.with(constant(end.builder(), Tensor::of_ints(DType::Bool, {1, 2}, {1, 0}))), end.like(first), end);
}

std::pair<Type, Type> attention_types(const Type& queries, const Type& keys, const Type& values,
                                      const std::vector<Type>& masks) {
  const Type open = Type::unranked(queries.dtype());
  for (const Type* matrices : {&queries, &keys, &values}) {
    if (!matrices->has_rank()) return {open, open};
    if (matrices->rank() < 2) fail("queries, keys and values must have two axes or more, found {}", *matrices);
  }
  const auto broadcast = [&](const Type& a, const Type& b) {
    return expr::broadcast_type(std::array{a, b}, queries.dtype());
  };
  if (provably_different(queries.dim(-1), keys.dim(-1))) fail("{} and {} differ in width", queries, keys);
  Type scores = broadcast(with_size(queries, -1, 1), with_size(with_size(keys, -2, 1), -1, keys.dim(-2)));
  for (const Type& mask : masks) scores = broadcast(scores, mask);
  if (!scores.has_rank()) return {open, open};
  if (provably_different(scores.dim(-1), values.dim(-2))) fail("{} keys do not match {}", scores.dim(-1), values);
  return {broadcast(with_size(scores, -1, 1), with_size(values, -2, 1)),
          scores.with_dims({scores.dims().begin(), scores.dims().end() - 1})};
}

Value* attention_bias(const Operation& op) {
  return op.operands().size() > kFirstMask && is_float(op.operand(kFirstMask)->dtype()) ? op.operand(kFirstMask)
                                                                                        : nullptr;
}

Value* attention_ranges(const Operation& op) {
  return is_float(op.operands().back()->dtype()) ? nullptr : op.operands().back();
}

void add_attention_ops(Dialect& dialect) {
  dialect.ops.push_back(
      {.name = kAttentionOp,
       .operands = {3, 5},
       .attrs = {{kScaleAttr, 1.0},
                 {kGroupsAttr, 1},
                 {kDropsNanAttr, false},
                 {kSlicesBiasAttr, false},
                 {kBiasFillsAttr, false}},
       .infer = infer_attention,
       .expand = expand_attention,
       .is_sensitive = always,
       .operand_names = {"queries", "keys", "values", "bias", "ranges"},
       .summary =
           "`softmax(scale * queries @ transpose(keys) + bias) @ values`. Each head of the keys and values, on axis "
           "-3, "
           "serves `groups` heads of the queries; under f32 queries they may be of a half type. `ranges`, with or "
           "without a bias, is i64[..., queries, 2]: the first key that a query sees, and the one after its last. That "
           "gives causal and sliding masks, and a cache's length; what lies before or after all ranges is not read. "
           "With `slices_bias`, the bias may have more columns than there are keys. With `bias_fills`, a negative bias "
           "replaces the score. With `drops_nan`, a query whose "
           "weights are NaN, as when it is fully masked, gives zeros."});
}

}  // namespace pirogue::tensor
