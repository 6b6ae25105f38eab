#include <algorithm>
#include <utility>

#include "dialects/expr/expr.h"
#include "dialects/expr/ops.h"
#include "dialects/expr/scalar.h"
#include "dialects/expr/transforms/schedule.h"
#include "pir/walk.h"

namespace pirogue::expr {
namespace {

/// Copies one trip of a loop as `lanes` trips. Where a mask is in force, at least one of its lanes is set.
class Vectorizer {
 public:
  Vectorizer(Builder& b, int64_t lanes, Value* mask) : b_(b), lanes_(lanes), mask_(mask) {}

  Values copy_trips(const Loop& loop, Value* first, const Values& carried) {
    spread_[loop.counter()] = {first, index(b_, loop.step())};
    define(loop.carried(), carried);
    return copy_block(loop.body());
  }

 private:
  /// A scalar over the lanes: the same in all, or `value + lane * stride`, or a vector.
  struct Spread {
    Value *value, *stride = nullptr;

    bool is_vector() const { return !value->type().is_scalar(); }
    bool is_uniform() const { return !is_vector() && !stride; }
  };

  Spread spread_of(Value* value) const {
    if (!value->type().is_scalar()) fail("a loop with vectors cannot be vectorised");
    const auto found = spread_.find(value);
    return found == spread_.end() ? Spread{value} : found->second;
  }

  Value* as_vector(const Spread& x) {
    if (x.is_vector()) return x.value;
    return x.stride ? b_(kRampOp, {x.value, x.stride}, {{kLanesAttr, lanes_}}) : splat(b_, x.value, lanes_);
  }

  Values vectors_of(Values values) {
    for (Value*& value : values) value = as_vector(spread_of(value));
    return values;
  }

  Value* uniform(Value* value) const {
    if (!spread_of(value).is_uniform()) fail("a loop whose inner bounds move with it cannot be vectorised");
    return spread_of(value).value;
  }

  void define(const Values& scalars, const Values& values) {
    for (size_t i = 0; i < scalars.size(); ++i) spread_[scalars[i]] = {values[i]};
  }

  /// Gives what the block yields, as vectors.
  Values copy_block(Block& block) {
    for (Operation& op : block) {
      if (op.is(kForOp)) {
        copy_loop(Loop(op));
      } else if (op.is(kIfOp)) {
        copy_branch(op);
      } else if (op.is(kAllocOp)) {
        const Scalar count = Scalar(b_, uniform(op.operand(0))) * static_cast<double>(lanes_);
        interleaved_[op.result()] = b_(op.name(), {count.value()}, op.attrs());
      } else if (op.has(Trait::Effect)) {
        copy_access(op);
      } else if (!op.has(Trait::Terminator)) {
        spread_[op.result()] = copy_arithmetic(op);
      }
    }
    return vectors_of(block.terminator().operands());
  }

  Spread copy_arithmetic(const Operation& op) {
    Values values, strides;
    for (Value* operand : op.operands()) {
      const Spread x = spread_of(operand);
      if (x.is_vector()) return {b_(op.name(), vectors_of(op.operands()), op.attrs())};
      values.push_back(x.value);
      if (x.stride) strides.push_back(x.stride);
    }
    const bool is_linear = op.is(kAddOp) || op.is(kSubOp) || (op.is(kMulOp) && strides.size() == 1);
    if (!strides.empty() && !is_linear) return {b_(op.name(), vectors_of(op.operands()), op.attrs())};
    Value* value = b_(op.name(), values, op.attrs());
    if (strides.empty()) return {value};
    for (size_t i = 0; i < values.size(); ++i) {
      Value* stride = spread_of(op.operand(i)).stride;
      values[i] = stride ? stride : op.is(kMulOp) ? values[i] : index(b_, 0);
    }
    return {value, b_(op.name(), values)};
  }

  void copy_access(const Operation& op) {
    Value* buffer = op.operand(0);
    Spread at = spread_of(op.operand(1));
    if (const auto own = interleaved_.find(buffer); own != interleaved_.end()) {
      buffer = own->second;
      at = interleaved(at);
    }
    if (op.is(kLoadOp) && at.is_uniform()) return define(op.results(), {b_(op.name(), {buffer, at.value})});
    if (at.is_uniform() && spread_of(op.operand(2)).is_uniform()) {
      b_.create(op.name(), {buffer, at.value, uniform(op.operand(2))});
      return;
    }
    Values operands = {buffer, as_vector(at)};
    if (op.is(kStoreOp)) operands.push_back(as_vector(spread_of(op.operand(2))));
    if (mask_) operands.push_back(mask_);
    define(op.results(), b_.create(op.name(), operands).results());
  }

  /// Each lane has its own copy of a buffer that the loop allocates, and their elements alternate.
  Spread interleaved(const Spread& at) {
    const auto lanes = static_cast<double>(lanes_);
    if (at.is_uniform()) return {(Scalar(b_, at.value) * lanes).value(), index(b_, 1)};
    return {(Scalar(b_, as_vector(at)) * lanes + Scalar(b_, as_vector({index(b_, 0), index(b_, 1)}))).value()};
  }

  void copy_loop(const Loop& loop) {
    const auto trip = [&](Value* counter, const Values& carried) {
      spread_[loop.counter()] = {counter};
      define(loop.carried(), carried);
      return copy_block(loop.body());
    };
    const Loop copy =
        build_for(b_, uniform(loop.begin()), uniform(loop.end()), loop.step(), vectors_of(loop.initial()), trip);
    define(loop.op().results(), copy.op().results());
  }

  void copy_branch(const Operation& op) {
    const Spread condition = spread_of(op.operand(0));
    const auto side = [&](size_t i) { return [&, i] { return copy_block(op.region(i)); }; };
    if (condition.is_uniform()) return define(op.results(), build_if(b_, condition.value, side(0), side(1)));
    const Scalar holds(b_, condition.value);
    Values results = copy_under(holds, op.region(0));
    const Values others = copy_under(holds ^ 1, op.region(1));
    for (size_t i = 0; i < results.size(); ++i) results[i] = select(holds, {b_, results[i]}, {b_, others[i]}).value();
    define(op.results(), results);
  }

  /// Skips the block when no lane is active.
  Values copy_under(Scalar wanted, Block& block) {
    Value* outer = std::exchange(mask_, mask_ ? (wanted & Scalar(b_, mask_)).value() : wanted.value());
    const auto zeros = [&] {
      Values values = block.terminator().operands();
      for (Value*& value : values) value = splat(b_, Scalar(b_, value).constant(0).value(), lanes_);
      return values;
    };
    Values results = build_if(
        b_, b_(kReduceOp, {mask_}, {{kWithAttr, kMaximumOp.short_name()}}), [&] { return copy_block(block); }, zeros);
    mask_ = outer;
    return results;
  }

  Builder& b_;
  int64_t lanes_;
  Value* mask_;
  std::unordered_map<const Value*, Spread> spread_;
  std::unordered_map<const Value*, Value*> interleaved_;
};

/// The combining op of each carry.
std::vector<const Operation*> reductions_of(const Loop& loop) {
  std::vector<const Operation*> ops;
  for (const Value* carried : loop.carried()) {
    const Operation* op = carried->sole_user();
    const Value* next = loop.yielded()[ops.size()];
    if (!op || op != next->producer() || !next->sole_user() || !meaning_of(*op) || !meaning_of(*op)->identity) {
      fail("a loop whose carry is no reduction cannot be vectorised");
    }
    ops.push_back(op);
  }
  return ops;
}

/// No trip reads what another wrote, so a buffer that only the loop uses belongs to each trip.
void privatize_buffers(const Loop& loop) {
  const auto is_inside = [&](const Use& use) { return loop.body().ancestor_of(*use.user) != nullptr; };
  walk(loop.body(), [&](const Operation& op) {
    Operation* alloc = op.is(kStoreOp) ? op.operand(0)->producer(kAllocOp) : nullptr;
    if (alloc && !loop.body().ancestor_of(*alloc) && std::ranges::all_of(alloc->result()->uses(), is_inside)) {
      alloc->move_before(loop.body().front());
    }
  });
}

}  // namespace

void vectorize(const Loop& loop, int64_t lanes, Remainder remainder) {
  const std::vector<const Operation*> reductions = reductions_of(loop);
  privatize_buffers(loop);
  Builder b(loop.op());
  Values partial;
  for (const Operation* op : reductions) {
    partial.push_back(splat(b, constant(b, identity_of(*meaning_of(*op), op->result()->dtype())), lanes));
  }
  Value* whole = end_of_groups(b, loop, lanes);
  partial = build_for(b, loop.begin(), whole, loop.step() * lanes, partial,
                      [&](Value* first, const Values& carried) {
                        return Vectorizer(b, lanes, nullptr).copy_trips(loop, first, carried);
                      })
                .op()
                .results();

  const auto masked_remainder = [&] {
    // Narrow lanes, so that the mask costs one comparison.
    const Scalar left = (Scalar(b, loop.end()) - Scalar(b, whole)).cast(DType::I32);
    const Scalar lane_offsets(b, b(kRampOp, {index(b, 0), index(b, loop.step())}, {{kLanesAttr, lanes}}));
    const Scalar mask = lane_offsets.cast(DType::I32) < Scalar(b, splat(b, left.value(), lanes));
    Values next = Vectorizer(b, lanes, mask.value()).copy_trips(loop, whole, partial);
    for (size_t i = 0; i < next.size(); ++i) next[i] = select(mask, {b, next[i]}, {b, partial[i]}).value();
    return next;
  };
  Values totals = remainder == Remainder::Masked
                      ? build_if(b, b(kLtOp, {whole, loop.end()}), masked_remainder, [&] { return partial; })
                      : partial;

  for (size_t i = 0; i < totals.size(); ++i) {
    Value* total = b(kReduceOp, {totals[i]}, {{kWithAttr, reductions[i]->def().short_name()}});
    totals[i] = b(reductions[i]->name(), {loop.initial()[i], total});
  }
  if (remainder == Remainder::ScalarLoop) {
    totals.insert(totals.begin(), {whole, loop.end()});
    return loop.op().set_operands(totals);
  }
  for (Value* result : loop.op().results()) result->replace_uses_with(totals[result->index()]);
  loop.op().erase();
}

}  // namespace pirogue::expr
