#include "executor/kernel_instruction.h"

#include <algorithm>

#include "dialects/kernel/kernel.h"
#include "executor/timeline.h"
#include "kernels/evaluate.h"
#include "pir/inference.h"

namespace pirogue {

KernelInstruction::KernelInstruction(const Operation& op, FrameLayout& layout)
    : Instruction(op),
      registry_(layout.registry()),
      site_{op.has(Trait::View) ? std::vector{&op} : kernel::ops_of(op), direct_reads(op)},
      keeps_memory_(site_.root().has(Trait::View | Trait::InPlace)),
      inputs_(site_, layout) {
  const bool is_view = op.has(Trait::View);
  for (const Value* result : op.results()) {
    outputs_.push_back({layout.slot_of(result), is_view ? 0 : layout.buffer_of(result)});
  }
  if (!is_view) kernel_ = registry_.find(key_of(site_.root(), op.attr("backend").as_string()))->compile(site_);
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
  if (prepared.launch.run) {
    prepared.launch.run({space.inputs, space.outputs, space.scratch.reserve(prepared.launch.scratch_bytes)});
  }
}

Signature KernelInstruction::signature_in(const Frame& frame) const {
  Signature signature = {inputs_.facts(frame)};
  std::unordered_map<const Value*, Facts> known;
  for (size_t i = 0; i < site_.inputs.size(); ++i) known[site_.inputs[i]] = signature.inputs[i];
  for (const Operation* op : site_.ops) {
    std::vector<Facts> operands;
    for (const Value* operand : op->operands()) operands.push_back(known.at(operand));
    signature.outputs = infer(*op, operands);
    for (const Value* result : op->results()) known[result] = signature.outputs[result->index()];
  }
  return signature;
}

void KernelInstruction::prepare(const Frame& frame, Prepared& prepared) const {
  const Signature signature = signature_in(frame);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    prepared.output_shapes.push_back(signature.output_shape(i));
    prepared.output_bytes.push_back(checked_byte_size(signature.output_dtype(i), prepared.output_shapes[i]));
  }
  if (!kernel_ || std::ranges::none_of(prepared.output_bytes, std::identity())) return;
  prepared.launch = kernel_(signature);
  if (!prepared.launch.run) prepared.launch = fall_back(registry_, site_, signature);
}

}  // namespace pirogue
