#include "executor/runtime/kernel_instruction.h"

#include <algorithm>

#include "dialects/kernel/kernel.h"
#include "executor/analysis/timeline.h"
#include "kernels/evaluate.h"
#include "pir/inference.h"
#include "support/memory.h"

namespace pirogue {
namespace {

Work work_of(const Site& site, const Signature& signature) {
  const auto type = [&](const Value* value) -> const Type& { return signature.values.at(value).type; };
  const auto count = [&](const Value* value) {
    double elements = 1;
    for (const Dim& dim : type(value).dims()) elements *= static_cast<double>(dim.value());
    return elements;
  };
  Work work;
  for (const Operation* op : site.ops) {
    if (const auto multiplications = op->def().multiplications) {
      work.operations +=
          2 * static_cast<double>(
                  multiplications(*op, type(op->operand(0)), type(op->operand(1)), type(op->result())).value());
    } else if (op->def().formula || op->has(Trait::Reduces)) {
      work.operations += count(op->has(Trait::Reduces) ? op->operand(0) : op->result());
    }
  }
  for (const Values* values : {&site.inputs, &site.outputs}) {
    for (auto value = values->begin(); value != values->end(); ++value) {
      const bool is_read = !site.root().has(Trait::Measures) && std::find(values->begin(), value, *value) == value;
      if (is_read) work.bytes += count(*value) * static_cast<double>(size_of((*value)->dtype()));
    }
  }
  return work;
}

/// Preparing a kernel may itself take time and memory in proportion to its result.
void refuse_beyond_budget(size_t bytes) {
  if (const auto budget = BudgetScope::current(); budget && bytes > budget->limit()) require_room(bytes);
}

}  // namespace

KernelInstruction::KernelInstruction(const Operation& op, FrameLayout& layout)
    : Instruction(op),
      registry_(layout.registry()),
      site_(op.has(Trait::View) ? Site{{&op}, op.operands(), op.results()} : site_of(op)),
      keeps_memory_(op.has(Trait::View) || site_.root().has(Trait::InPlace)),
      runs_on_device_(kernel::runs_on_device(op)),
      inputs_(site_, layout) {
  for (const Value* input : site_.inputs) is_on_device_.push_back(layout.plan().is_on_device(input));
  const bool is_view = op.has(Trait::View);
  for (const Value* result : op.results()) {
    outputs_.push_back({layout.slot_of(result), is_view ? 0 : layout.buffer_of(result)});
  }
  if (!is_view) kernel_ = registry_.find(chosen_key(op))->compile(site_);
}

void KernelInstruction::run(Frame& frame) const {
  CallSpace& space = runs_on_device_ ? frame.on_device : frame.lanes[0];
  const Prepared& prepared = bind(frame, space);
  launch(prepared, space);
  if (frame.observer) frame.work = prepared.work;
}

const Prepared& KernelInstruction::bind(Frame& frame, CallSpace& space) const {
  const Prepared& prepared = inputs_.find_or(frame, [&](Prepared& fresh) { prepare(frame, fresh); });
  inputs_.start_call(frame, space);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    Slot& slot = frame.slots[outputs_[i].slot];
    slot.shape = prepared.output_shapes[i];
    slot.data = keeps_memory_ && i == 0 ? const_cast<void*>(space.inputs[0])
                                        : frame.buffers[outputs_[i].buffer].reserve(prepared.output_bytes[i]);
    space.outputs.push_back(slot.data);
  }
  return prepared;
}

void KernelInstruction::launch(const Prepared& prepared, CallSpace& space) {
  // oneDNN generates some code only when it first runs.
  std::optional<ForkGuard> guard;
  if (!std::exchange(prepared.has_run, true)) guard.emplace();
  if (prepared.launch.run) {
    prepared.launch.run({space.inputs, space.outputs, space.scratch.reserve(prepared.launch.scratch_bytes)});
  }
}

void KernelInstruction::prepare(const Frame& frame, Prepared& prepared) const {
  Signature signature = signature_of(site_, inputs_.facts(frame));
  signature.stream = frame.stream.get();
  for (size_t i = 0; i < outputs_.size(); ++i) {
    prepared.output_shapes.push_back(signature.output_shape(i));
    prepared.output_bytes.push_back(checked_byte_size(signature.output_dtype(i), prepared.output_shapes[i]));
  }
  if (!kernel_ || std::ranges::none_of(prepared.output_bytes, std::identity())) return;
  if (!runs_on_device_ && !keeps_memory_) refuse_beyond_budget(std::ranges::max(prepared.output_bytes));
  prepared.work = work_of(site_, signature);
  prepared.launch = kernel_(signature);
  if (prepared.launch.is_right) {
    prepared.launch.run = [fast = prepared.launch, slow = fall_back(registry_, site_, signature)](const Call& call) {
      fast.run(call);
      if (!fast.is_right(call)) slow.run(call);
    };
  }
  if (prepared.launch.run) return;
  prepared.launch = fall_back(registry_, site_, signature);
  if (runs_on_device_) prepared.launch = through_host(std::move(prepared.launch), signature, is_on_device_);
}

}  // namespace pirogue
