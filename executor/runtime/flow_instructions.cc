// The instructions that move values and control, and compute nothing.

#include <algorithm>

#include "dialects/kernel/ops.h"
#include "executor/runtime/device_flow.h"
#include "executor/runtime/instruction.h"
#include "executor/runtime/whole_kernel.h"
#include "support/text.h"

namespace pirogue {
namespace {

/// `stream` is that of the device which holds the condition, or null.
bool is_true(const Slot& condition, Stream* stream) {
  if (!condition.data) fail("the condition was never set");
  if (element_count(condition.shape) != 1) {
    fail("a condition must be one bool, found the shape {}", bracketed(condition.shape));
  }
  if (!stream) return *static_cast<const uint8_t*>(condition.data) != 0;
  uint8_t holds = 0;
  stream->download(condition.data, &holds, sizeof holds);
  return holds != 0;
}

/// Gives values to other names, all at once, and their memory with them. No data moves.
class Handover {
 public:
  /// From the last operands of `source`.
  Handover(const Operation& source, const Values& to, FrameLayout& layout)
      : Handover(Values(source.operands().end() - std::ssize(to), source.operands().end()), to, layout) {}

  Handover(const Values& from, const Values& to, FrameLayout& layout) {
    std::vector<size_t> sources;
    for (size_t i = 0; i < to.size(); ++i) {
      if (from[i] != to[i]) moves_.emplace_back(layout.slot_of(from[i]), layout.slot_of(to[i]));
      sources.push_back(layout.buffer_of(from[i]));
    }
    // Each swap settles one target, and may carry off memory that a later one is waiting for.
    for (size_t i = 0; i < to.size(); ++i) {
      const size_t source = sources[i], target = layout.buffer_of(to[i]);
      if (source == target) continue;
      swaps_.emplace_back(source, target);
      std::ranges::replace(sources, target, source);
    }
  }

  void operator()(Frame& frame) const {
    if (frame.in_transit.size() < moves_.size()) frame.in_transit.resize(moves_.size());
    for (size_t i = 0; i < moves_.size(); ++i) frame.in_transit[i] = frame.slots[moves_[i].first];
    for (size_t i = 0; i < moves_.size(); ++i) frame.slots[moves_[i].second] = frame.in_transit[i];
    for (const auto& [a, b] : swaps_) std::swap(frame.buffers[a], frame.buffers[b]);
  }

 private:
  std::vector<std::pair<size_t, size_t>> moves_, swaps_;
};

class CopyInstruction : public Instruction {
 public:
  CopyInstruction(const Operation& op, FrameLayout& layout)
      : Instruction(op),
        from_(layout.slot_of(op.operand(0))),
        to_(layout.slot_of(op.result())),
        buffer_(layout.buffer_of(op.result())),
        element_size_(op.result()->type().is_tensor() ? size_of(op.result()->dtype()) : 0),
        transfer_(op.is(kernel::kToDeviceOp) ? &Stream::upload
                  : op.is(kernel::kToHostOp) ? &Stream::download
                                             : nullptr) {}

  void run(Frame& frame) const override {
    const Slot& from = frame.slots[from_];
    Slot& to = frame.slots[to_];
    if (!transfer_ || !from.data) return frame.buffers[buffer_].hold_copy(from, element_size_, to);
    const size_t bytes = element_count(to.shape = from.shape) * element_size_;
    (*frame.stream.*transfer_)(from.data, to.data = frame.buffers[buffer_].reserve(bytes), bytes);
  }

 private:
  size_t from_, to_, buffer_, element_size_;
  void (Stream::*transfer_)(const void*, void*, size_t);  // null within one side
};

class BranchInstruction : public Instruction {
 public:
  BranchInstruction(const Operation& op, FrameLayout& layout)
      : Instruction(op),
        condition_(layout.slot_of(op.operand(0))),
        whole_(WholeKernel::of(op, layout)),
        steered_(DeviceFlow::of(op, layout)) {
    for (const auto& region : op.regions()) {
      sides_.push_back({Sequence(*region, layout), Handover(region->terminator(), op.results(), layout)});
    }
  }

  void run(Frame& frame) const override {
    if (steered_ && steered_->try_branch(frame, sides_[0].body, sides_[1].body)) return;
    const Side& side = sides_[is_true(frame.slots[condition_], steered_ ? frame.stream.get() : nullptr) ? 0 : 1];
    if (whole_ && whole_->try_run(frame)) return;
    side.body.run(frame);
    side.yield(frame);
  }

 private:
  struct Side {
    Sequence body;
    Handover yield;
  };

  size_t condition_;
  std::unique_ptr<WholeKernel> whole_;
  std::unique_ptr<DeviceFlow> steered_;
  std::vector<Side> sides_;
};

class LoopInstruction : public Instruction {
 public:
  LoopInstruction(const Operation& op, FrameLayout& layout)
      : Instruction(op),
        first_condition_(layout.slot_of(op.operand(0))),
        next_condition_(layout.slot_of(op.region().terminator().operand(0))),
        body_(op.region(), layout),
        enter_(op, op.region().arguments(), layout),
        repeat_(op.region().terminator(), op.region().arguments(), layout),
        leave_(op.region().arguments(), op.results(), layout),
        whole_(WholeKernel::of(op, layout)),
        steered_(DeviceFlow::of(op, layout)) {}

  void run(Frame& frame) const override {
    Stream* const stream = steered_ ? frame.stream.get() : nullptr;
    enter_(frame);
    bool again = !(steered_ && steered_->try_loop(frame, body_, 0)) && is_true(frame.slots[first_condition_], stream);
    for (int64_t trips = 0; again; ++trips) {
      // The first trip often sets a carry that was unset, or gives one the shape that it then keeps.
      if (whole_ && trips < 2 && whole_->try_run(frame, trips)) break;
      if (steered_ && trips == 1 && steered_->try_loop(frame, body_, trips)) break;
      if (trips >= frame.limits.max_trips || frame.limits.is_interrupted()) frame.limits.stop();
      body_.run(frame);
      again = is_true(frame.slots[next_condition_], stream);
      repeat_(frame);
    }
    leave_(frame);
  }

 private:
  size_t first_condition_, next_condition_;
  Sequence body_;
  Handover enter_, repeat_, leave_;
  std::unique_ptr<WholeKernel> whole_;
  std::unique_ptr<DeviceFlow> steered_;
};

}  // namespace

std::unique_ptr<Instruction> make_copy_instruction(const Operation& op, FrameLayout& layout) {
  return std::make_unique<CopyInstruction>(op, layout);
}
std::unique_ptr<Instruction> make_branch_instruction(const Operation& op, FrameLayout& layout) {
  return std::make_unique<BranchInstruction>(op, layout);
}
std::unique_ptr<Instruction> make_loop_instruction(const Operation& op, FrameLayout& layout) {
  return std::make_unique<LoopInstruction>(op, layout);
}

}  // namespace pirogue
