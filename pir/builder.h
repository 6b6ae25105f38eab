#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

#include "pir/operation.h"

namespace pirogue {

/// Maps values to their copies while ops are cloned. A value that is not in it maps to itself.
class ValueMap {
 public:
  Value* operator()(Value* value) const;
  Values operator()(const Values& values) const;
  void set(const Value* from, Value* to) { map_[from] = to; }
  void set(const Values& from, const Values& to);

 private:
  std::unordered_map<const Value*, Value*> map_;
};

/// Adds ops at an insertion point.
class Builder {
 public:
  /// At the end of `block`.
  explicit Builder(Block& block) : block_(&block) {}
  /// Before `op`, and with `op` as the origin of what is built.
  explicit Builder(Operation& op) : block_(&op.block()), before_(&op), origin_(std::nullopt) {}

  Context& context() const { return block_->context(); }
  Block& block() const { return *block_; }
  /// The location of the ops that it builds.
  const std::string& origin() const;
  void set_origin(std::string origin) { origin_ = std::move(origin); }
  /// A builder at the end of `block`, with the same origin.
  Builder inside(Block& block) const;

  /// Adds an op with no results yet and empty regions. Fill those, then call `finish`.
  Operation& start(std::string_view name, const Values& operands, const Attributes& attributes = {});
  /// Infers and adds the results. If that fails, the op is erased.
  static Operation& finish(Operation& op);

  Operation& create(std::string_view name, const Values& operands, const Attributes& attributes = {}) {
    return finish(start(name, operands, attributes));
  }
  /// Creates an op and gives its one result.
  Value* operator()(std::string_view name, const Values& operands, const Attributes& attributes = {}) {
    return create(name, operands, attributes).result();
  }

  /// Copies `op` with all that is in its regions, reading operands through `map`, which learns the new values.
  Operation& clone(const Operation& op, ValueMap& map);
  /// Copies the ops of `block` but its terminator, and returns the terminator's mapped operands.
  Values clone_body(const Block& block, ValueMap& map);

 private:
  Block* block_;
  Operation* before_ = nullptr;
  /// Unset until it is needed, since most patterns build nothing.
  mutable std::optional<std::string> origin_ = std::string();
};

/// Points a builder at the end of a block, until it goes out of scope.
class Entered {
 public:
  Entered(Builder& builder, Block& block) : builder_(builder), outer_(std::exchange(builder, builder.inside(block))) {}
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;
  ~Entered() { builder_ = std::move(outer_); }

 private:
  Builder& builder_;
  Builder outer_;
};

}  // namespace pirogue
