#include "dialects/tensor/transforms/repeated_heads.h"

#include <algorithm>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"

namespace pirogue::tensor {
namespace {

constexpr int64_t kRepeat = -1, kMaxGroups = 1 << 16;

/// A part of an axis: an axis of the source, or with `kRepeat` a count of copies. None has size 1.
struct Factor {
  int64_t source_axis;
  Dim size;
};
/// Outermost first.
using Factors = std::vector<Factor>;

/// What each axis of a rearranged tensor is made of.
class Rearrangement {
 public:
  Rearrangement(Value* source, const SymbolicSizes& sizes) : sizes_(sizes), heads_{source} {
    for (const Dim& dim : sizes.type(source).dims()) {
      axes_.push_back(dim == 1 ? Factors() : Factors{{std::ssize(axes_), dim}});
    }
  }

  /// False if it cannot follow `op`.
  bool apply(const Operation& op) {
    if (!sizes_.type(op.result()).has_rank()) return false;
    if (op.has(Trait::View)) return regroup(op);
    if (op.is(kBroadcastOp)) return broadcast(op);
    if (op.is(kGatherOp)) return repeat_interleave(op);
    const std::vector<Factors> before = axes_;
    std::ranges::transform(op.attr(kPermAttr), axes_.begin(), [&](int64_t axis) { return before[axis]; });
    return true;
  }

  std::optional<RepeatedHeads> as_repeated_heads() && {
    const int64_t rank = std::ssize(axes_);
    if (rank < 3 || heads_.source->type().rank() != rank) return std::nullopt;
    for (Factors& factors = axes_[rank - 3]; !factors.empty() && factors.back().source_axis == kRepeat;
         factors.pop_back()) {
      const Dim groups = factors.back().size * heads_.groups;
      if (!groups.is_constant() || groups.value() < 1 || groups.value() > kMaxGroups) return std::nullopt;
      heads_.groups = groups.value();
    }
    Ints ones = iota(0, rank);
    for (const Factors& factors : axes_) {
      if (factors.size() > 1 || (factors.size() == 1 && factors[0].source_axis == kRepeat)) return std::nullopt;
      if (!factors.empty()) std::erase(ones, factors[0].source_axis);
    }
    auto next_one = ones.begin();
    for (const Factors& factors : axes_) heads_.perm.push_back(factors.empty() ? *next_one++ : factors[0].source_axis);
    const bool is_worth_a_branch = heads_.groups > 1 || heads_.source->producer(kConcatOp);
    return heads_.assumptions.empty() || is_worth_a_branch ? std::optional(heads_) : std::nullopt;
  }

 private:
  /// Takes an open size of the source to be the one that `op` is given at `index`, if that is open too.
  void assume(Factor& factor, const Operation& op, int64_t index) {
    const auto& given = op.operands().size() > 1 ? sizes_.facts(op.operand(1)).elements : std::nullopt;
    if (!given || factor.source_axis == kRepeat || factor.size.is_constant()) return;
    const Dim& size = (*given)[index];
    if (size.is_constant() || size.is_unknown() || size == factor.size) return;
    factor.size = size;
    heads_.assumptions.push_back({factor.source_axis, op.operand(1), index});
  }

  bool regroup(const Operation& op) {
    Factors all;
    for (const Factors& factors : axes_) all.insert(all.end(), factors.begin(), factors.end());
    const Dims& dims = sizes_.type(op.result()).dims();
    axes_.assign(dims.size(), {});
    auto next = all.begin();
    for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
      const auto end_of_axis = [&] {
        auto end = next;
        for (Dim size = 1; !provably_equal(size, dims[axis]); size = size * end++->size) {
          if (end == all.end()) return std::optional<Factors::iterator>();
        }
        return std::optional(end);
      };
      if (!end_of_axis() && next != all.end()) assume(*next, op, axis);
      const auto end = end_of_axis();
      if (!end) return false;
      axes_[axis].assign(next, *end);
      next = *end;
    }
    return next == all.end();
  }

  bool broadcast(const Operation& op) {
    const auto& given = sizes_.facts(op.operand(1)).elements;
    if (!given) return false;
    if (given->size() > axes_.size()) axes_.insert(axes_.begin(), given->size() - axes_.size(), {});
    for (int64_t index = 0; index < std::ssize(*given); ++index) {
      Factors& factors = axes_[axes_.size() - given->size() + index];
      const Dim& wanted = (*given)[index];
      if (wanted == 1) continue;
      if (factors.empty()) factors = {{kRepeat, wanted}};
      if (factors.size() == 1) assume(factors[0], op, index);
      Dim size = 1;
      for (const Factor& factor : factors) size = size * factor.size;
      if (!provably_equal(size, wanted)) return false;
    }
    return true;
  }

  /// A gather of 0, 0, 1, 1 and so on.
  bool repeat_interleave(const Operation& gather) {
    const auto indices = known_elements(gather.operand(1));
    const Type& from = sizes_.type(gather.operand(0));
    const int64_t axis = from.axis(gather.attr(kAxisAttr));
    if (!indices || gather.operand(1)->type().rank() != 1 || !from.dim(axis).is_constant()) return false;
    const int64_t size = from.dim(axis).value(), copies = size > 0 ? std::ssize(*indices) / size : 0;
    if (copies < 2 || copies * size != std::ssize(*indices)) return false;
    axes_[axis].push_back({kRepeat, copies});
    return std::ranges::equal(*indices, iota(0, copies * size), {}, {}, [&](int64_t i) { return i / copies; });
  }

  const SymbolicSizes& sizes_;
  RepeatedHeads heads_;
  std::vector<Factors> axes_;
};

bool rearranges(const Operation* op) {
  return op && (op->has(Trait::View) || op->is(kTransposeOp) || op->is(kBroadcastOp) || op->is(kGatherOp));
}

}  // namespace

RepeatedHeads match_repeated_heads(Value* value, const Block& block, const SymbolicSizes& sizes) {
  constexpr size_t kMaxOps = 12;
  RepeatedHeads best = {value};
  std::vector<const Operation*> ops;
  // What lies outside a loop is done only once, and stays.
  for (Value* source = value; ops.size() < kMaxOps && source->block() == &block && rearranges(source->producer());) {
    ops.insert(ops.begin(), source->producer());
    source = source->producer()->operand(0);
    if (!source->type().has_rank()) break;
    Rearrangement rearrangement(source, sizes);
    if (!std::ranges::all_of(ops, [&](const Operation* op) { return rearrangement.apply(*op); })) continue;
    best = std::move(rearrangement).as_repeated_heads().value_or(best);
  }
  return best;
}

}  // namespace pirogue::tensor
