#pragma once

#include <unordered_set>

#include "pir/operation.h"

namespace pirogue::autodiff {

/// Activity analysis: the values that lie on a path from an input of an `autodiff.gradient` to one of its outputs.
/// Only they get a gradient: a zero that is passed through any other could meet an infinity.
class Activity {
 public:
  explicit Activity(Operation& request);

  bool has(const Value* value) const { return values_.contains(value); }
  /// The ops that compute an active value from another.
  const std::vector<Operation*>& ops() const { return ops_; }
  bool has(const Operation& op) const { return op_set_.contains(&op); }
  /// Those of them that dominate the request, in reverse program order.
  std::vector<Operation*> outermost_ops() const;

 private:
  Operation& request_;
  std::unordered_set<const Value*> values_;
  std::unordered_set<const Operation*> op_set_;
  std::vector<Operation*> ops_;
};

/// What a result of a branch or a loop, or an argument of a loop, may be. Nothing for any other value.
Values flow_sources(const Value& value);

}  // namespace pirogue::autodiff
