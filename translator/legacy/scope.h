#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "pir/operation.h"
#include "translator/legacy/desc.h"

namespace pirogue::legacy {

using Variables = std::vector<const VarDesc*>;

/// Maps Paddle's mutable variables to SSA values within one block. A name resolves to the nearest enclosing block that
/// declares it. A write shadows the outer value, and leaves the outer scope unchanged.
class Scope {
 public:
  /// `target` is the block of IR that `desc` becomes.
  Scope(const BlockDesc& desc, Block& target, Scope* outer);

  const BlockDesc& desc() const { return desc_; }
  Block& target() const { return target_; }
  int depth() const { return outer_ ? outer_->depth() + 1 : 0; }

  const VarDesc* find_variable(const std::string& name) const;
  const VarDesc& variable(const std::string& name) const;
  /// The scope whose block declares `var`.
  Scope& home_of(const VarDesc& var);

  /// Null if the variable has no value yet.
  Value* value(const VarDesc& var) const;
  void bind(const VarDesc& var, Value* value);
  /// The variables of enclosing blocks that were bound here, in order of first write.
  const Variables& outer_writes() const { return outer_writes_; }

 private:
  bool declares(const VarDesc& var) const;

  const BlockDesc& desc_;
  Block& target_;
  Scope* outer_;
  std::unordered_map<std::string, const VarDesc*> variables_;
  std::unordered_map<const VarDesc*, Value*> values_;
  Variables outer_writes_;
};

}  // namespace pirogue::legacy
