#include "pir/walk.h"

#include <unordered_set>

namespace pirogue {

void walk(Block& block, const std::function<void(Operation&)>& visit) {
  for (Operation& op : block) {
    visit(op);
    walk(op, visit);
  }
}

void walk(const Operation& op, const std::function<void(Operation&)>& visit) {
  for (const auto& region : op.regions()) walk(*region, visit);
}

std::vector<Operation*> all_ops(Block& block) {
  std::vector<Operation*> ops;
  walk(block, [&](Operation& op) { ops.push_back(&op); });
  return ops;
}

void for_each_open_block(Block& block, const std::function<void(Block&)>& visit) {
  for (const Operation& op : block) {
    if (op.has(Trait::Sealed)) continue;
    for (const auto& region : op.regions()) for_each_open_block(*region, visit);
  }
  visit(block);
}

std::vector<Operation*> ops_with(Trait trait, Block& block) {
  std::vector<Operation*> found;
  for_each_open_block(block, [&](Block& inner) {
    for (Operation& op : inner) {
      if (op.has(trait)) found.push_back(&op);
    }
  });
  return found;
}

Values captured_values(const Operation& op) {
  if (op.regions().empty()) return {};
  Values captured;
  std::unordered_set<const Block*> inner_blocks;
  std::unordered_set<const Value*> seen;
  walk(op, [&](const Operation& inner) {
    inner_blocks.insert(&inner.block());
    for (Value* operand : inner.operands()) {
      if (!inner_blocks.contains(operand->block()) && seen.insert(operand).second) captured.push_back(operand);
    }
  });
  return captured;
}

Values values_read(const Operation& op) {
  Values values = op.operands();
  for (Value* captured : captured_values(op)) values.push_back(captured);
  return values;
}

void replace_uses_inside(const Block& region, const Value* outer, Value* inner) {
  for (const Use& use : std::vector(outer->uses())) {
    if (region.ancestor_of(*use.user)) use.user->set_operand(use.index, inner);
  }
}

std::vector<Weight> weights_in(Block& block) {
  std::vector<Weight> weights;
  walk(block, [&](const Operation& op) {
    for (const AttrDef& def : op.def().attrs) {
      if (def.kind == Attribute::Kind::Tensor) weights.push_back(op.attr(def.name).as_weight());
    }
  });
  return weights;
}

bool has_effect(const Operation& op) {
  bool found = op.has(Trait::Effect);
  walk(op, [&](const Operation& inner) { found = found || inner.has(Trait::Effect); });
  return found;
}

}  // namespace pirogue
