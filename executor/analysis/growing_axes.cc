#include "executor/analysis/growing_axes.h"

#include <algorithm>

#include "dialects/kernel/ops.h"
#include "pir/walk.h"

namespace pirogue {

Values receivers_of(const Use& use) {
  const Operation* flow = use.user->has(Trait::Terminator) ? use.user->parent() : use.user;
  if (!flow) return {};
  if (flow->is(kernel::kCopyOp) || (flow->has(Trait::Branch) && flow != use.user)) return {flow->result(use.index)};
  if (!flow->has(Trait::Loop) || use.index == 0) return {};
  return {flow->region().argument(use.index - 1), flow->result(use.index - 1)};
}

GrowingAxes::GrowingAxes(const Program& program) {
  walk(program.body(), [&](const Operation& op) {
    if (!op.is(kernel::kAppendOp)) return;
    const int64_t axis = op.result()->type().axis(op.attr(kAxisAttr));
    mark(op.result(), axis);
    const Value* past = op.operand(0);
    if (!past->producer() && past->block() == &program.body()) mark(past, axis);
  });
}

std::optional<int64_t> GrowingAxes::axis_of(const Value* value) const {
  return may_have_room(value) ? axes_.at(value) : std::nullopt;
}

void GrowingAxes::mark(const Value* value, std::optional<int64_t> axis) {
  for (std::vector open = {value}; !open.empty();) {
    const Value* last = open.back();
    open.pop_back();
    const auto [entry, is_new] = axes_.emplace(last, axis);
    if (!is_new && (!entry->second || entry->second == axis)) continue;
    if (!is_new) entry->second.reset();
    for (const Use& use : last->uses()) std::ranges::copy(receivers_of(use), std::back_inserter(open));
  }
}

}  // namespace pirogue
