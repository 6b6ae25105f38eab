#pragma once

#include <functional>
#include <vector>

#include "pir/builder.h"

namespace pirogue {

/// A builder that inserts before one op, the root, and can replace it.
class Rewriter : public Builder {
 public:
  explicit Rewriter(Operation& op) : Builder(op), op_(op) {}

  /// Gives the root's uses, and its results' names, to `values`; then erases it, and the producers that this leaves
  /// dead. Returns true, so that a pattern can end with it.
  bool replace(const Values& values);
  bool replace(Value* value) { return replace(Values{value}); }

 private:
  Operation& op_;
};

/// Rewrites its root, or returns false having changed nothing. It may erase earlier ops, and its root by `replace`.
using Pattern = std::function<bool(Rewriter&, Operation&)>;

/// A pattern, and the ops that it is tried on.
struct RootedPattern {
  using IsRoot = std::function<bool(const OpDef&)>;

  RootedPattern(IsRoot test, Pattern pattern) : is_root(std::move(test)), apply(std::move(pattern)) {}
  RootedPattern(OpName root, Pattern pattern);
  RootedPattern(Trait root, Pattern pattern);
  /// The root is the op of the pattern's view: `bool fold(Rewriter&, MatmulOp)`.
  template <class View>
  RootedPattern(bool (*pattern)(Rewriter&, View))  // NOLINT(google-explicit-constructor): `{fold, sink}`
      : RootedPattern(View::kRoot, [pattern](Rewriter& b, Operation& op) { return pattern(b, View::cast(op)); }) {}

  IsRoot is_root;
  Pattern apply;
};

/// Applies `patterns` to the ops under `block`, but not in sealed regions, until none matches. Ops are visited in
/// program order, and the first pattern that matches wins. Returns whether anything changed.
bool apply_patterns(Block& block, const std::vector<RootedPattern>& patterns);
/// The same, for one pattern that is tried on every op.
bool rewrite(Block& block, const Pattern& pattern);

/// True if the op has no uses and no side effects.
bool is_dead(const Operation& op);

}  // namespace pirogue
