#include "pir/rewriter.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "pir/walk.h"

namespace pirogue {
namespace {

/// These only end patterns that cycle: how often a block is scanned, and how often in one scan an op is followed into
/// its replacements.
constexpr int kMaxScans = 32, kMaxDepth = 8;

void erase_with_dead_producers(Operation& root) {
  std::vector<Operation*> dead = {&root};
  while (!dead.empty()) {
    Operation* op = dead.back();
    dead.pop_back();
    std::unordered_set<Operation*> producers;
    for (const Value* value : values_read(*op)) producers.insert(value->producer());
    op->erase();
    // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): any order erases the same ops
    for (Operation* producer : producers) {
      if (producer && is_dead(*producer)) dead.push_back(producer);
    }
  }
}

class Driver {
 public:
  explicit Driver(const std::vector<RootedPattern>& patterns) : patterns_(patterns) {}

  bool scan(Block& block) {
    // A stack with the earliest op on top. A pattern erases no later op, so no entry dangles.
    std::vector<Item> worklist;
    for (auto op = block.end(); op != block.begin();) enqueue(worklist, *--op, 0);
    bool changed = false;
    while (!worklist.empty()) {
      const auto [op, depth] = worklist.back();
      worklist.pop_back();
      if (!op->has(Trait::Sealed)) {
        for (const auto& region : op->regions()) changed |= scan(*region);
      }
      const Operation* next = op->next();
      const size_t first_new = block.next_serial();
      if (!apply(*op)) continue;
      changed = true;
      if (!next || depth == kMaxDepth) continue;
      for (Operation* made = next->previous(); made && made->serial() >= first_new; made = made->previous()) {
        enqueue(worklist, *made, depth + 1);
      }
    }
    return changed;
  }

 private:
  struct Item {
    Operation* op;
    int depth;
  };

  const std::vector<const Pattern*>& patterns_for(const OpDef& def) {
    const auto [entry, is_new] = by_root_.try_emplace(&def);
    if (is_new) {
      for (const RootedPattern& pattern : patterns_) {
        if (pattern.is_root(def)) entry->second.push_back(&pattern.apply);
      }
    }
    return entry->second;
  }

  void enqueue(std::vector<Item>& worklist, Operation& op, int depth) {
    if (!op.regions().empty() || !patterns_for(op.def()).empty()) worklist.push_back({&op, depth});
  }

  bool apply(Operation& op) {
    Rewriter rewriter(op);
    const auto matches = [&](const Pattern* pattern) { return (*pattern)(rewriter, op); };
    return with_location([&] { return rewriter.origin(); },
                         [&] { return std::ranges::any_of(patterns_for(op.def()), matches); });
  }

  const std::vector<RootedPattern>& patterns_;
  std::unordered_map<const OpDef*, std::vector<const Pattern*>> by_root_;
};

}  // namespace

bool Rewriter::replace(const Values& values) {
  origin();  // an error may need it once the root is gone
  for (Value* result : op_.results()) {
    Value* replacement = values.at(result->index());
    if (replacement->name().empty()) replacement->set_name(result->name());
    result->replace_uses_with(replacement);
  }
  erase_with_dead_producers(op_);
  return true;
}

RootedPattern::RootedPattern(OpName root, Pattern pattern)
    : RootedPattern([root](const OpDef& def) { return def.matches(root); }, std::move(pattern)) {}

RootedPattern::RootedPattern(Trait root, Pattern pattern)
    : RootedPattern([root](const OpDef& def) { return def.matches(root); }, std::move(pattern)) {}

// A rewrite can enable a pattern on an earlier op, for one by dropping a use, so the block is scanned again.
bool apply_patterns(Block& block, const std::vector<RootedPattern>& patterns) {
  Driver driver(patterns);
  int scans = 0;
  while (scans < kMaxScans && driver.scan(block)) ++scans;
  return scans > 0;
}

bool rewrite(Block& block, const Pattern& pattern) {
  return apply_patterns(block, {RootedPattern([](const OpDef&) { return true; }, pattern)});
}

bool is_dead(const Operation& op) { return !op.has(Trait::Terminator) && !op.is_used() && !has_effect(op); }

}  // namespace pirogue
