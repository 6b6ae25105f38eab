#include "executor/analysis/placement.h"

#include <algorithm>

#include "dialects/cf/ops.h"
#include "dialects/kernel/residence.h"
#include "pir/walk.h"

namespace pirogue {
namespace {

/// As many as a shape has.
constexpr int64_t kFewElements = 8;

bool is_small(const Type& type) { return type.has_rank() && provably_less(product(type.dims()), kFewElements + 1); }
bool is_flow(const Operation& op) { return op.has(Trait::Branch | Trait::Loop); }

/// A declared shape is only a hint, and so is enough to go by.
bool is_resident_input(const Program& program, const Value& input) {
  const auto shape = input.type().static_shape() ? input.type().static_shape() : program.declared_shape(input.index());
  if (input.name().ends_with(kOffsetsSuffix)) return false;
  if (!shape || std::ranges::any_of(*shape, [](int64_t size) { return size < 0 || size > kFewElements; })) return true;
  return element_count(*shape) > (is_float(input.dtype()) || shape->size() > 1 ? 1 : kFewElements);
}

kernel::Spread resident_values(const Program& program) {
  kernel::Spread resident(program.body());
  const std::vector<Operation*> ops = all_ops(program.body());
  for (const Operation* op : ops) {
    if (op->def().dialect() == "cf" || op->has(Trait::Measures)) continue;
    for (size_t i = 0; i < op->operands().size(); ++i) {
      if (op->def().is_size_operand(i)) continue;
      for (const Value* result : op->results()) resident.connect(op->operand(i), result);
    }
  }
  for (const Value* input : program.inputs()) {
    if (is_resident_input(program, *input)) resident.mark(input);
  }
  for (const Operation* op : ops) {
    if (op->has(Trait::Constant | Trait::Repeats) && !is_small(op->result()->type())) resident.mark(op->result());
    // Counters stay on the host. The floats of an optimiser would otherwise cross on each call.
    if (op->is(cf::kStateOp) && (is_float(op->result()->dtype()) || !is_small(op->result()->type()))) {
      resident.mark(op->result());
    }
  }
  return resident;
}

bool touches(const Operation& op, const kernel::Spread& resident) {
  const auto is_resident = [&](const Value* value) { return resident.has(value); };
  bool found = std::ranges::any_of(op.results(), is_resident);
  walk(op, [&](const Operation& inner) {
    found = found || std::ranges::any_of(inner.operands(), is_resident) ||
            std::ranges::any_of(inner.results(), is_resident);
  });
  return found || (is_flow(op) && std::ranges::any_of(op.operands(), is_resident));
}

bool carries_only_tensors(const Operation& flow) {
  return std::ranges::all_of(flow.results(), [](const Value* result) { return result->type().is_tensor(); });
}

/// Divides the ops inside a branch or a loop into those that only work out sizes, which the host does once for all
/// trips, and the device's work.
class Interior {
 public:
  Interior(const Operation& flow, const Placement::KernelOf& kernel_of) {
    for (const auto& region : flow.regions()) is_closed_ = is_closed_ && divide(*region, kernel_of);
  }

  /// Whether nothing passes between the host and the device in it.
  bool is_closed() const { return is_closed_; }
  const std::vector<const Operation*>& work() const { return work_; }

 private:
  /// Goes backwards, so that all the users of an op are settled before it is.
  bool divide(Block& block, const Placement::KernelOf& kernel_of) {
    const auto is_size = [&](const Value* value) { return sizes_.contains(value); };
    const auto is_data = [&](const Value* value) { return data_.contains(value); };
    for (Operation* op = &block.terminator(); op; op = op->previous()) {
      if (op->has(Trait::Constant)) continue;
      if (op->has(Trait::Measures) || std::ranges::any_of(op->results(), is_size)) {
        if (op->def().dialect() == "cf" || std::ranges::any_of(op->results(), is_data)) return false;
        if (!op->has(Trait::Measures)) sizes_.insert(op->operands().begin(), op->operands().end());
        continue;
      }
      const KernelDef* kernel = kernel_of(*op);
      if (!kernel && !op->has(Trait::View | Trait::Terminator) && !(is_flow(*op) && carries_only_tensors(*op))) {
        return false;
      }
      work_.push_back(op);
      for (size_t i = 0; i < op->operands().size(); ++i) {
        ((kernel ? kernel->needs_on_host(*op, i) : op->def().is_size_operand(i)) ? sizes_ : data_)
            .insert(op->operand(i));
      }
      for (const auto& region : op->regions()) {
        if (!divide(*region, kernel_of)) return false;
      }
    }
    return std::ranges::none_of(block.arguments(), is_size);
  }

  std::unordered_set<const Value*> sizes_, data_;
  std::vector<const Operation*> work_;
  bool is_closed_ = true;
};

}  // namespace

Placement::Placement(const Program& program, const KernelOf& kernel_of, bool device_runs_flow) {
  kernel::Spread resident = resident_values(program);
  const std::vector<Operation*> ops = all_ops(program.body());
  std::unordered_set<const Operation*> sizing;
  for (const Operation* op : ops) {
    if (!device_runs_flow || !is_flow(*op) || device_flow_.contains(op) || !carries_only_tensors(*op)) continue;
    if (op->has(Trait::Loop) ? !touches(*op, resident) : !resident.has(op->operand(0))) continue;
    const Interior interior(*op, kernel_of);
    if (!interior.is_closed()) continue;
    walk(*op, [&](const Operation& inner) { sizing.insert(&inner); });
    std::vector<const Operation*> work = interior.work();
    work.push_back(op);
    for (const Operation* each : work) {
      sizing.erase(each);
      resident.mark_values_of(*each);
      if (is_flow(*each)) device_flow_.insert(each);
    }
  }
  for (const Operation* op : ops) {
    if (!sizing.contains(op) && touches(*op, resident)) device_ops_.insert(op);
  }
}

}  // namespace pirogue
