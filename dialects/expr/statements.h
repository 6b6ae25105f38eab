#pragma once

#include <functional>

#include "dialects/attributes.h"
#include "pir/builder.h"

/// A kernel is a program whose inputs are its buffers (`f32[*]`), and which has no outputs. Its sizes are a list of
/// i64 beside it, from which `expr.size` reads.
namespace pirogue::expr {

Value* constant(Builder& b, const Tensor& scalar);
/// A constant i64.
Value* index(Builder& b, int64_t value);
/// Leaves `scalar` as it is for zero lanes.
Value* splat(Builder& b, Value* scalar, int64_t lanes);
/// The integer, if `value` is a constant scalar.
std::optional<int64_t> constant_index(const Value* value);

/// An `expr.for`. Its counter goes up from `begin`, and stays below `end`. The schedules assume that its trips
/// depend on each other through its carries alone.
class Loop {
 public:
  explicit Loop(Operation& op) : op_(&op) {}

  Operation& op() const { return *op_; }
  Value* begin() const { return op_->operand(0); }
  Value* end() const { return op_->operand(1); }
  int64_t step() const { return op_->attr(kStepAttr); }
  Values initial() const { return {op_->operands().begin() + 2, op_->operands().end()}; }

  Block& body() const { return op_->region(); }
  Value* counter() const { return body().argument(0); }
  Values carried() const { return {body().arguments().begin() + 1, body().arguments().end()}; }
  const Values& yielded() const { return body().terminator().operands(); }

  /// Copies one trip to `b`, and gives what it yields.
  Values copy_trip(Builder& b, Value* counter, const Values& carried, ValueMap map = {}) const;

 private:
  Operation* op_;
};

/// The loops that stand directly in `block`.
std::vector<Loop> loops_in(Block& block);

/// While these three run a body, `b` adds to its region.
Loop build_for(Builder& b, Value* begin, Value* end, int64_t step, const Values& initial,
               const std::function<Values(Value* counter, const Values& carried)>& body);
Values build_if(Builder& b, Value* condition, const std::function<Values()>& then,
                const std::function<Values()>& otherwise);
/// `body` runs at least once, and gives whether to run again.
void build_while(Builder& b, const std::function<Value*()>& body);

}  // namespace pirogue::expr
