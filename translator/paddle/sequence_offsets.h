#pragma once

#include <unordered_map>

#include "dialects/paddle/paddle.h"
#include "pir/program.h"

namespace pirogue {

/// Which sequence offsets (LoD) Paddle keeps with each tensor. Its files never name them, so readers and writers
/// both follow them from op to op. They do not leave their block.
class SequenceOffsets {
 public:
  /// Null if it has none.
  Value* of(const Value* value) const;
  void attach(const Value* value, Value* offsets) { offsets_[value] = offsets; }
  /// Gives the results of a Paddle op theirs.
  void follow(const Operation& op);

  /// Adds the offsets of the op's operands to those of its slots that take them.
  void supply(const paddle::Row& row, Strings& slots, Values& operands) const;
  /// Ends a program with these outputs, and then with the offsets that they have.
  void add_outputs(Program& program, Values outputs, const Strings& names) const;

  /// These two are for a writer, and fail unless Paddle would come to the same offsets by itself.
  void check_operands(const Operation& op) const;
  /// The places of the program's outputs that are not offsets.
  std::vector<size_t> plain_outputs(const Program& program) const;

 private:
  std::unordered_map<const Value*, Value*> offsets_;
};

/// The place of the name `NAME` that `names[index]` is `NAME.lod0` of.
std::optional<size_t> owner_of_offsets(const Strings& names, size_t index);

}  // namespace pirogue
