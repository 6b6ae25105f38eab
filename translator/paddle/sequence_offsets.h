#pragma once

#include <unordered_map>

#include "dialects/paddle/paddle.h"
#include "pir/program.h"

namespace pirogue {

/// Tracks the sequence offsets (LoD) of each tensor. Paddle's files never name them, so readers and writers both
/// propagate them from op to op, within a block.
class SequenceOffsets {
 public:
  /// Null if it has none.
  Value* of(const Value* value) const;
  void attach(const Value* value, Value* offsets) { offsets_[value] = offsets; }
  /// Propagates offsets to the results of a Paddle op.
  void follow(const Operation& op);

  /// Appends the operands' offsets, for each `.lod` slot of the row.
  void supply(const paddle::Row& row, Strings& slots, Values& operands) const;
  /// Returns these outputs from the program, followed by their offsets.
  void add_outputs(Program& program, Values outputs, const Strings& names) const;

  /// For writers: these two fail unless Paddle would propagate the same offsets.
  void check_operands(const Operation& op) const;
  /// The indices of the program's outputs that are not offsets. With `fetches_detached`, offsets count among them if
  /// Paddle would give their tensor none.
  std::vector<size_t> plain_outputs(const Program& program, bool fetches_detached = false) const;

 private:
  std::unordered_map<const Value*, Value*> offsets_;
};

/// If `names[index]` is `NAME.lod0`, the index of `NAME`.
std::optional<size_t> owner_of_offsets(const Strings& names, size_t index);

}  // namespace pirogue
