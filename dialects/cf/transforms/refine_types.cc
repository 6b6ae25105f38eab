#include "dialects/cf/transforms/refine_types.h"

#include <algorithm>

#include "dialects/cf/ops.h"
#include "pir/builder.h"
#include "pir/inference.h"
#include "pir/walk.h"

namespace pirogue::cf {
namespace {

void replace_by_failure(Block& region, const std::string& message) {
  const Operation& owner = *region.parent();
  while (region.size() > 0) std::prev(region.end())->erase();
  Builder b(region);
  b.create(kFailOp, {}, {{kMessageAttr, message}});
  Values yields = owner.has(Trait::Loop) ? region.arguments() : Values(owner.results().size(), b(kUnsetOp, {}));
  if (owner.has(Trait::Loop)) yields.insert(yields.begin(), owner.operand(0));
  b.create(kYieldOp, yields);
}

}  // namespace

void refine_types(Block& block) {
  while (const auto failure = try_infer_types(block)) {
    // An op that lacks a value because its region became a `cf.fail` reports that first error.
    std::string message = failure->message;
    const bool lacks_value = std::ranges::any_of(failure->op->operands(), &Type::is_none, &Value::type);
    for (const Operation* op : lacks_value ? ops_with(Trait::Effect, block) : std::vector<Operation*>()) {
      if (op->is(kFailOp)) message = op->attr(kMessageAttr);
    }
    if (&failure->op->block() == &block) throw Error(message);
    replace_by_failure(failure->op->block(), message);
  }
}

}  // namespace pirogue::cf
