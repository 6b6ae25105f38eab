#pragma once

#include <unordered_map>

#include "pir/operation.h"

namespace pirogue {

/// Numbers the ops under a block in program order, so that lifetimes are intervals. An op with regions begins
/// before all that is in them and ends after; a kernel's region counts as part of its op. Ops that may run
/// side by side have one moment.
class Timeline {
 public:
  explicit Timeline(Block& body) { number(body); }

  size_t begin(const Operation& op) const { return spans_.at(&op).first; }
  size_t end(const Operation& op) const { return spans_.at(&op).second; }
  /// Every op outside kernels, in order.
  const std::vector<Operation*>& ops() const { return ops_; }

 private:
  void number(Block& block);

  std::unordered_map<const Operation*, std::pair<size_t, size_t>> spans_;
  std::vector<Operation*> ops_;
  size_t clock_ = 0;
};

/// How many ops just before this one may run side by side with it.
int64_t lane_of(const Operation& op);

/// A guess at the size of a tensor, with a typical value for each symbol. It serves only to compare values.
double typical_bytes(const Type& type);

/// What an instruction reads itself: its operands, or for a kernel its inputs.
Values direct_reads(const Operation& op);

/// The value that owns the memory of `value`, which may be a view of it.
Value* owner_of(Value* value);

/// The op, be it `op` or the first of its kernel, that updates its operand 0 in place. Null if there is none.
Operation* in_place_update(Operation& op);

}  // namespace pirogue
