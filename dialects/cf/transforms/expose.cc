#include "dialects/cf/transforms/expose.h"

#include "dialects/cf/ops.h"
#include "pir/builder.h"

namespace pirogue::cf {
namespace {

Value* yield_from(Operation& owner, Value* value) {
  Value* unset = Builder(owner)(kUnsetOp, {});
  for (const auto& region : owner.regions()) {
    region->terminator().append_operand(region.get() == value->block() ? value : unset);
  }
  if (owner.has(Trait::Loop)) {
    owner.append_operand(unset);
    owner.region().add_argument({});
  }
  Value* result = owner.add_result({});
  result->set_name(value->name());
  return result;
}

}  // namespace

Value* expose(Block& block, const std::string& name) {
  for (Operation* op = block.size() == 0 ? nullptr : &*std::prev(block.end()); op; op = op->previous()) {
    for (Value* result : op->results()) {
      if (result->name() == name) return result;
    }
    for (const auto& region : op->regions()) {
      if (Value* inner = op->has(Trait::Branch | Trait::Loop) ? expose(*region, name) : nullptr) {
        return yield_from(*op, inner);
      }
    }
  }
  return nullptr;
}

}  // namespace pirogue::cf
