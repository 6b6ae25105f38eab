#include "dialects/cf/transforms/merge_branches.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "dialects/cf/ops.h"
#include "pir/walk.h"

namespace pirogue::cf {
namespace {

bool can_sink(const Operation& first, Operation& second) {
  for (const Value* result : first.results()) {
    for (const Use& use : result->uses()) {
      if (first.block().ancestor_of(*use.user)->is_before(second)) return false;
    }
  }
  return true;
}

bool can_hoist(const Operation& second, const Operation& first) {
  return std::ranges::none_of(captured_values(second), [&](const Value* value) {
    return value->producer() && value->block() == &first.block() && first.is_before(*value->producer());
  });
}

/// Moves `first` into the start of `second`, which is at a position valid for both.
void absorb(Operation& first, Operation& second) {
  for (size_t branch = 0; branch < 2; ++branch) {
    Block& region = second.region(branch);
    Operation& start = region.front();
    const Values yields = first.region(branch).terminator().operands();
    for (Operation* op : first.region(branch).snapshot()) {
      if (!op->has(Trait::Terminator)) op->move_before(start);
    }
    for (const Value* result : first.results()) {
      replace_uses_inside(region, result, yields[result->index()]);
    }
    Values all_yields = region.terminator().operands();
    all_yields.insert(all_yields.end(), yields.begin(), yields.end());
    region.terminator().set_operands(std::move(all_yields));
  }
  for (Value* result : first.results()) {
    Value* moved = second.add_result(result->facts());
    moved->set_name(result->name());
    result->replace_uses_with(moved);
  }
  first.erase();
}

void merge_in(Block& block) {
  std::unordered_map<const Value*, Operation*> latest;
  for (Operation* op : block.snapshot()) {
    if (!op->is(kIfOp) || has_effect(*op)) continue;
    Operation* earlier = std::exchange(latest[op->operand(0)], op);
    if (!earlier) continue;
    if (!can_sink(*earlier, *op)) {
      if (!can_hoist(*op, *earlier)) continue;
      op->move_before(*earlier);
    }
    absorb(*earlier, *op);
  }
}

}  // namespace

void merge_branches(Block& block) { for_each_open_block(block, merge_in); }

}  // namespace pirogue::cf
