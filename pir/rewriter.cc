#include "pir/rewriter.h"

#include <unordered_set>

#include "pir/walk.h"

namespace pirogue {
namespace {

/// A sweep follows a chain of rewrites down the program, so few are needed; this only ends patterns that cycle.
constexpr int kMaxSweeps = 32;

void erase_with_dead_producers(Operation& root) {
  std::vector<Operation*> doomed = {&root};
  while (!doomed.empty()) {
    Operation* op = doomed.back();
    doomed.pop_back();
    std::unordered_set<Operation*> producers;
    for (const Value* value : values_read(*op)) producers.insert(value->producer());
    op->erase();
    // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): any order erases the same ops
    for (Operation* producer : producers) {
      if (producer && is_dead(*producer)) doomed.push_back(producer);
    }
  }
}

bool sweep(Block& block, const Pattern& pattern) {
  bool changed = false;
  for (Operation* op : block.snapshot()) {
    if (!op->has(Trait::Sealed)) {
      for (const auto& region : op->regions()) changed |= sweep(*region, pattern);
    }
    Rewriter rewriter(*op);
    changed |= with_location(op->describe(), [&] { return pattern(rewriter, *op); });
  }
  return changed;
}

}  // namespace

bool Rewriter::replace(const Values& values) {
  for (Value* result : op_.results()) {
    Value* replacement = values.at(result->index());
    if (replacement->name().empty()) replacement->set_name(result->name());
    result->replace_uses_with(replacement);
  }
  erase_with_dead_producers(op_);
  return true;
}

bool rewrite(Block& block, const Pattern& pattern) {
  int sweeps = 0;
  while (sweeps < kMaxSweeps && sweep(block, pattern)) ++sweeps;
  return sweeps > 0;
}

bool is_dead(const Operation& op) { return !op.has(Trait::Terminator) && !op.is_used() && !has_effect(op); }

}  // namespace pirogue
