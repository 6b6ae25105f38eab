#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "pir/builder.h"

namespace pirogue {

/// An index on one axis and that axis's size, both scalars of generated code.
struct Coordinate {
  Value *index, *size;
};
/// A multi-index.
using Place = std::vector<Coordinate>;

/// The concrete facts of some values, for one set of input shapes.
using KnownFacts = std::unordered_map<const Value*, Facts>;

/// What an op's `element` is written in terms of.
class ElementReader {
 public:
  ElementReader() = default;
  ElementReader(const ElementReader&) = delete;
  ElementReader& operator=(const ElementReader&) = delete;
  virtual ~ElementReader() = default;

  virtual Builder& builder() = 0;
  virtual Value* size(const Value* tensor, int64_t axis) = 0;
  /// The first index that `slice` reads on one of its axes, which is worked out before the code runs.
  virtual Value* slice_start(const Operation& slice, int64_t axis) = 0;

  virtual Value* read(const Value* tensor, const Place& index) = 0;
  /// The same, for an index into a shape that `tensor` is broadcast to.
  virtual Value* read_broadcast(const Value* tensor, const Place& index) = 0;
  /// Reads only on the branch that `condition` picks.
  virtual Value* choose(Value* condition, const std::function<Value*()>& then,
                        const std::function<Value*()>& otherwise) = 0;
  /// `index`, bounds-checked against `size`. One that is out of range fails the run in the name of `op`.
  virtual Value* checked(const Operation& op, Value* index, Value* size, bool negative_wraps) = 0;
};

}  // namespace pirogue
