#include "dialects/kernel/residence.h"

#include "dialects/cf/lists.h"
#include "dialects/cf/ops.h"
#include "dialects/kernel/ops.h"
#include "pir/walk.h"

namespace pirogue::kernel {

bool runs_on_device(const Operation& op) { return op.has_attr(kDeviceAttr) && !op.attr(kDeviceAttr).empty(); }

Spread::Spread(Block& body) {
  for_each_open_block(body, [&](Block& block) {
    for (const Operation& op : block) connect_through(op);
  });
}

void Spread::connect(const Value* from, const Value* to) {
  next_[from].push_back(to);
  if (cf::is_list(from->type()) && cf::is_list(to->type())) next_[to].push_back(from);
}

void Spread::connect_through(const Operation& op) {
  if (op.has(Trait::Loop)) {
    for (const Value* argument : op.region().arguments()) {
      const size_t i = argument->index();
      connect(op.operand(i + 1), argument);
      connect(op.region().terminator().operand(i + 1), argument);
      connect(argument, op.result(i));
    }
  } else if (op.has(Trait::Branch)) {
    for (const auto& region : op.regions()) {
      for (const Value* result : op.results()) connect(region->terminator().operand(result->index()), result);
    }
  } else if (op.has(Trait::View) || op.is(kCopyOp) || (cf::reads_list(op) && !op.has(Trait::Measures))) {
    connect(op.operand(0), op.result());
    if (op.is(cf::kListWriteOp)) connect(op.operand(2), op.result());
    if (op.is(cf::kListReadOp) && op.operands().size() > 2) connect(op.operand(2), op.operand(0));
  }
}

void Spread::mark(const Value* value) {
  for (std::vector open = {value}; !open.empty();) {
    const Value* last = open.back();
    open.pop_back();
    if (!marked_.insert(last).second) continue;
    if (const auto next = next_.find(last); next != next_.end()) {
      open.insert(open.end(), next->second.begin(), next->second.end());
    }
  }
}

void Spread::mark_values_of(const Operation& op) {
  for (const Value* result : op.results()) mark(result);
  for (const auto& region : op.regions()) {
    for (const Value* argument : region->arguments()) mark(argument);
  }
}

Spread values_on_device(Block& body) {
  Spread spread(body);
  walk(body, [&](const Operation& op) {
    if (runs_on_device(op) || op.is(kToDeviceOp) || op.is(kDeviceConstantOp)) spread.mark_values_of(op);
  });
  return spread;
}

}  // namespace pirogue::kernel
