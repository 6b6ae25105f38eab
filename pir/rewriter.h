#pragma once

#include <functional>

#include "pir/builder.h"

namespace pirogue {

/// A builder that stands before one op, and can replace it.
class Rewriter : public Builder {
 public:
  explicit Rewriter(Operation& op) : Builder(op), op_(op) {}

  /// Gives the op's uses, and its results' names, to `values`; then erases it with the producers that only it
  /// needed. Returns true, so that a pattern can end with it.
  bool replace(const Values& values);
  bool replace(Value* value) { return replace(Values{value}); }

 private:
  Operation& op_;
};

/// Rewrites one op, or returns false having changed nothing. It may erase that op and earlier ones only.
using Pattern = std::function<bool(Rewriter&, Operation&)>;

/// Applies `pattern` to the ops under `block`, but not in sealed regions, until it matches no more.
/// Says whether anything changed.
bool rewrite(Block& block, const Pattern& pattern);

/// Whether nothing would miss `op`.
bool is_dead(const Operation& op);

}  // namespace pirogue
