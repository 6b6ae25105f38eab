#pragma once

#include <unordered_map>

#include "dialects/autodiff/activity.h"
#include "dialects/autodiff/autodiff.h"
#include "dialects/autodiff/tapes.h"

namespace pirogue::autodiff {

/// Builds one block of the backward program, and keeps the sum so far of each forward value's gradient. What it builds
/// reads forward values as if all were in scope; `Tapes` makes that true afterwards.
class Sweep {
 public:
  Sweep(Builder& b, const Activity& activity, Tapes& tapes) : b_(b), activity_(activity), tapes_(tapes) {}

  /// Whether `pass` can take `op` without expanding it.
  static bool knows(const Operation& op);
  /// Propagates the gradients of the results of `op`, which must be complete, to the values that it reads.
  void pass(Operation& op);

  /// Begins with the gradient of an output.
  void seed(Value* output, Value* gradient);
  Value* total(Value* value) { return sums_.contains(value) ? sums_.at(value) : zeros(value); }
  Value* zeros(Value* like);

 private:
  /// Does nothing for a value that is not active.
  void add(Value* value, Value* gradient);
  Values active(Values values) const;
  void pass_block(const Block& block);
  void pass_plain(Operation& op);
  void pass_branch(Operation& op);
  void pass_loop(Operation& op);
  void pass_list_op(Operation& op);

  Builder& b_;
  const Activity& activity_;
  Tapes& tapes_;
  std::unordered_map<const Value*, Value*> sums_;
};

}  // namespace pirogue::autodiff
