#include <algorithm>
#include <array>

#include "dialects/tensor/attention.h"
#include "dialects/tensor/transforms/raise_transformers.h"
#include "dialects/tensor/transforms/symbolic_sizes.h"
#include "pir/match.h"
#include "pir/walk.h"

namespace pirogue::tensor {
namespace {

using namespace match;

constexpr int64_t kRepeat = -1, kMaxGroups = 1 << 16;

/// A part of an axis: an axis of the source, or with `kRepeat` a count of copies. None has size 1.
struct Factor {
  int64_t source_axis;
  Dim size;
};
/// What each axis of a rearranged tensor is made of, outermost factor first.
using Factors = std::vector<std::vector<Factor>>;

/// A tensor as `transpose(source, perm)`, with each of its heads repeated.
struct RepeatedHeads {
  Value* source;
  Ints perm;
  int64_t groups = 1;
};

bool rearranges(const Operation* op) {
  return op && (op->has(Trait::View) || op->is(kTransposeOp) || op->is(kBroadcastOp) || op->is(kGatherOp));
}

std::optional<Factors> regrouped(const Factors& axes, const Dims& dims) {
  std::vector<Factor> all;
  for (const auto& axis : axes) all.insert(all.end(), axis.begin(), axis.end());
  Factors result(dims.size());
  auto next = all.begin();
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    for (Dim size = 1; !provably_equal(size, dims[axis]); size = size * result[axis].back().size) {
      if (next == all.end()) return std::nullopt;
      result[axis].push_back(*next++);
    }
  }
  return next == all.end() ? std::optional(result) : std::nullopt;
}

std::optional<Factors> broadcast_to(Factors axes, const Dims& from, const Dims& to) {
  axes.insert(axes.begin(), to.size() - from.size(), {});
  for (size_t axis = 0, added = to.size() - from.size(); axis < to.size(); ++axis) {
    if (provably_equal(axis < added ? 1 : from[axis - added], to[axis])) continue;
    if (!axes[axis].empty()) return std::nullopt;
    axes[axis] = {{kRepeat, to[axis]}};
  }
  return axes;
}

/// For `repeat_interleave`, which is a gather of 0, 0, 1, 1 and so on.
std::optional<Factors> gathered(Factors axes, const Operation& gather, const Type& from) {
  const auto indices = known_elements(gather.operand(1));
  const int64_t axis = from.axis(gather.attr(kAxisAttr));
  const Dim& size = from.dim(axis);
  if (!indices || gather.operand(1)->type().rank() != 1 || !size.is_constant() || size.value() == 0)
    return std::nullopt;
  const int64_t copies = std::ssize(*indices) / size.value();
  for (int64_t i = 0; i < std::ssize(*indices); ++i) {
    if (copies < 2 || (*indices)[i] != i / copies || i / copies >= size.value()) return std::nullopt;
  }
  axes[axis].push_back({kRepeat, copies});
  return axes;
}

/// Of `value`, which is made from `source` by rearranging ops.
std::optional<Factors> factors_of(const Value* value, const Value* source, const SymbolicSizes& sizes) {
  if (!sizes.type(value).has_rank()) return std::nullopt;
  const Dims& dims = sizes.type(value).dims();
  Factors axes(dims.size());
  if (value == source) {
    for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
      if (dims[axis] != 1) axes[axis] = {{axis, dims[axis]}};
    }
    return axes;
  }
  const Operation& op = *value->producer();
  const auto before = factors_of(op.operand(0), source, sizes);
  if (!before) return std::nullopt;
  if (op.has(Trait::View)) return regrouped(*before, dims);
  if (op.is(kBroadcastOp)) return broadcast_to(*before, sizes.type(op.operand(0)).dims(), dims);
  if (op.is(kGatherOp)) return gathered(*before, op, sizes.type(op.operand(0)));
  std::ranges::transform(op.attr(kPermAttr), axes.begin(), [&](int64_t axis) { return (*before)[axis]; });
  return axes;
}

std::optional<RepeatedHeads> as_repeated_heads(Factors axes, Value* source) {
  const int64_t rank = std::ssize(axes);
  if (rank < 3 || source->type().rank() != rank) return std::nullopt;
  RepeatedHeads heads = {source};
  for (auto& factors = axes[rank - 3]; !factors.empty() && factors.back().source_axis == kRepeat; factors.pop_back()) {
    const Dim groups = factors.back().size * heads.groups;
    if (!groups.is_constant() || groups.value() < 1 || groups.value() > kMaxGroups) return std::nullopt;
    heads.groups = groups.value();
  }
  Ints ones = iota(0, rank);
  for (const auto& factors : axes) {
    if (factors.size() > 1 || (factors.size() == 1 && factors[0].source_axis == kRepeat)) return std::nullopt;
    if (!factors.empty()) std::erase(ones, factors[0].source_axis);
  }
  auto next_one = ones.begin();
  for (const auto& factors : axes) heads.perm.push_back(factors.empty() ? *next_one++ : factors[0].source_axis);
  return heads;
}

/// From as early a source as can be. What is outside a loop is done only once, and stays.
RepeatedHeads match_repeated_heads(Value* value, const Block& block, const SymbolicSizes& sizes) {
  constexpr int kMaxOps = 12;
  RepeatedHeads best = {value};
  Value* source = value;
  for (int i = 0; i < kMaxOps && source->block() == &block && rearranges(source->producer()); ++i) {
    source = source->producer()->operand(0);
    const auto factors = source->type().has_rank() ? factors_of(value, source, sizes) : std::nullopt;
    if (const auto heads = factors ? as_repeated_heads(*factors, source) : std::nullopt) best = *heads;
  }
  return best;
}

void absorb_repeats(Operation& attention, const SymbolicSizes& sizes) {
  const std::array both = {match_repeated_heads(attention.operand(1), attention.block(), sizes),
                           match_repeated_heads(attention.operand(2), attention.block(), sizes)};
  if (both[0].groups != both[1].groups || attention.attr(kGroupsAttr) != 1 || attention_ranges(attention)) return;
  Builder b(attention);
  for (size_t i = 0; i < both.size(); ++i) {
    const auto& [source, perm, groups] = both[i];
    if (source != attention.operand(i + 1))
      attention.set_operand(i + 1, std::ranges::is_sorted(perm) ? source : transpose(b, source, perm));
  }
  attention.set_attr(kGroupsAttr, both[0].groups);
}

void absorb_casts(Operation& attention) {
  Value *keys = nullptr, *values = nullptr;
  if (op(kCastOp, capture(keys))(attention.operand(1)) && op(kCastOp, capture(values))(attention.operand(2)) &&
      is_half(keys->dtype()) && values->dtype() == keys->dtype() && attention.result()->dtype() == DType::F32) {
    attention.set_operand(1, keys);
    attention.set_operand(2, values);
  }
}

/// `value` with all its columns, if it is the first `count` of them, perhaps through element-wise ops with numbers.
Value* unsliced(Builder& b, Value* value, const Dim& count, const SymbolicSizes& sizes) {
  const Operation* op = value->producer();
  if (!op || !value->type().has_rank()) return nullptr;
  if (op->is(kSliceOp)) {
    const auto& end = sizes.facts(op->operand(2)).elements;
    const bool is_prefix = distinct_axes(value->type(), op->attr(kAxesAttr)) == Ints{value->type().rank() - 1} &&
                           op->attr(kStepsAttr) == Ints{1} && known_elements(op->operand(1)) == Ints{0} && end &&
                           provably_equal(end->front(), count);
    return is_prefix ? op->operand(0) : nullptr;
  }
  Values operands = op->operands();
  const auto varies = [](const Value* operand) { return !constant_number(operand); };
  if (!op->def().formula || std::ranges::count_if(operands, varies) != 1) return nullptr;
  Value*& operand = *std::ranges::find_if(operands, varies);
  operand = unsliced(b, operand, count, sizes);
  return operand ? b(op->name(), operands, op->attrs()) : nullptr;
}

// Each layer cuts the mask to its own cache. Without the cut, CSE leaves one mask for them all.
void absorb_slice(Operation& attention, const SymbolicSizes& sizes) {
  const Type& keys = sizes.type(attention.operand(1));
  Builder b(attention);
  Value* bias = attention_bias(attention);
  if (Value* whole = bias && keys.has_rank() ? unsliced(b, bias, keys.dim(-2), sizes) : nullptr) {
    attention.set_operand(3, whole);
    attention.set_attr(kSlicesBiasAttr, true);
  }
}

}  // namespace

void absorb_attention_operands(Program& program) {
  const SymbolicSizes sizes(program.body());
  for (Operation* op : all_ops(program.body())) {
    if (!op->is(kAttentionOp)) continue;
    absorb_slice(*op, sizes);
    absorb_casts(*op);
    absorb_repeats(*op, sizes);
    absorb_casts(*op);
  }
}

}  // namespace pirogue::tensor
