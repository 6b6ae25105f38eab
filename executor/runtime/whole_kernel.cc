#include "executor/runtime/whole_kernel.h"

#include "dialects/attributes.h"
#include "pir/walk.h"

namespace pirogue {

std::unique_ptr<WholeKernel> WholeKernel::of(const Operation& op, FrameLayout& layout) {
  if (op.attr(kBackendAttr).empty()) return nullptr;
  Site site = {{&op}, op.has(Trait::Loop) ? op.region().arguments() : op.operands()};
  for (Value* captured : captured_values(op)) site.inputs.push_back(captured);
  return std::make_unique<WholeKernel>(site, layout);
}

WholeKernel::WholeKernel(const Site& site, FrameLayout& layout)
    : inputs_(site, layout), is_loop_(site.root().has(Trait::Loop)) {
  const Operation& op = site.root();
  for (const Value* output : is_loop_ ? op.region().arguments() : op.results()) {
    outputs_.push_back({layout.slot_of(output), layout.buffer_of(output), size_of(output->dtype())});
  }
  kernel_ = layout.registry().find(key_of(op, op.attr(kBackendAttr)))->compile(site);
}

bool WholeKernel::try_run(Frame& frame, int64_t trips_made) const {
  if (!inputs_.are_all_set(frame)) return false;
  const Launch& launch =
      inputs_.find_or(frame, [&](Prepared& fresh) { fresh.launch = kernel_({inputs_.facts(frame)}); }).launch;
  if (!launch.run) return false;

  CallSpace& space = frame.lanes[0];
  inputs_.start_call(frame, space);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    Slot& slot = frame.slots[outputs_[i].slot];
    if (!is_loop_) {
      slot.shape = launch.output_shapes[i];
      slot.data = frame.buffers[outputs_[i].buffer].reserve(element_count(slot.shape) * outputs_[i].element_size);
    }
    space.outputs.push_back(slot.data);
  }
  launch.run({space.inputs, space.outputs, space.scratch.reserve(launch.scratch_bytes), &frame.limits, trips_made});
  return true;
}

}  // namespace pirogue
