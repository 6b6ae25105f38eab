#include "executor/runtime/instruction.h"

#include <utility>

#include "dialects/cf/lists.h"
#include "dialects/cf/ops.h"
#include "dialects/kernel/kernel.h"
#include "dialects/kernel/ops.h"
#include "executor/analysis/dependency_graph.h"
#include "executor/runtime/kernel_instruction.h"

namespace pirogue {
namespace {

class FailInstruction : public Instruction {
 public:
  using Instruction::Instruction;
  void execute(Frame& frame) const override { run(frame); }

 private:
  // The message names the op that cannot work.
  void run(Frame&) const override { throw Error(op().attr(kMessageAttr)); }
};

std::unique_ptr<Instruction> make_instruction(const Operation& op, FrameLayout& layout) {
  if (op.is(cf::kFailOp)) return std::make_unique<FailInstruction>(op);
  if (op.is(cf::kSetStateOp) || op.is(kernel::kCommitOp)) return make_state_instruction(op, layout);
  if (op.has(Trait::Branch)) return make_branch_instruction(op, layout);
  if (op.has(Trait::Loop)) return make_loop_instruction(op, layout);
  if (op.def().dialect() == "cf" || (op.is(kernel::kCopyOp) && cf::is_list(op.result()->type()))) {
    return make_list_instruction(op, layout);
  }
  return kernel::is_copy(op) ? make_copy_instruction(op, layout) : std::make_unique<KernelInstruction>(op, layout);
}

const Device* required_device(const KernelRegistry& registry) {
  if (registry.device()) registry.device()->require();
  return registry.device();
}

}  // namespace

FrameLayout::FrameLayout(const Program& program, const KernelRegistry& registry, std::optional<uint64_t> shuffle_seed)
    : plan_(program),
      registry_(registry),
      state_(program, plan_, required_device(registry)),
      shuffle_seed_(shuffle_seed) {}

std::optional<uint64_t> FrameLayout::next_shuffle_seed() {
  return shuffle_seed_ ? std::optional((*shuffle_seed_)++) : std::nullopt;
}

size_t FrameLayout::slot_of(const Value* value) {
  const auto [entry, is_new] = slots_.emplace(value, initial_slots_.size());
  if (!is_new) return entry->second;
  Slot& slot = initial_slots_.emplace_back();
  if (const Operation* variable = value->producer(cf::kStateOp)) slot = state_.slot_of(*variable);
  if (value->producer() && value->producer()->has(Trait::Constant)) {
    if (!value->constant()) fail("the weights are missing: this program was printed without them");
    slot = {constants_.emplace_back(value->constant()->load()).data(), value->constant()->shape()};
    if (plan_.is_on_device(value)) {
      slot.data = device_constants_.emplace_back(registry_.device()->upload(constants_.back())).get();
    }
  }
  return entry->second;
}

size_t FrameLayout::buffer_of(const Value* value) const {
  const auto buffer = plan_.buffer_of(value);
  if (!buffer) fail("an input or a constant would be overwritten: copies have not been inserted");
  return *buffer;
}

std::unique_ptr<Frame> FrameLayout::make_frame(size_t cache_bytes) const {
  auto frame =
      std::make_unique<Frame>(Frame{.slots = initial_slots_, .cache = LaunchCache(cache_bytes, prepared_count_)});
  if (registry_.device()) frame->stream = registry_.device()->open_stream();
  frame->on_device.scratch = Buffer(frame->stream.get());
  for (size_t i = 0; i < plan_.buffer_count(); ++i) {
    frame->buffers.emplace_back(plan_.is_on_device(i) ? frame->stream.get() : nullptr);
  }
  state_.share_with(frame->buffers);
  frame->last_prepared.resize(prepared_count_);
  frame->trials.resize(trial_count_);
  return frame;
}

void Instruction::execute(Frame& frame) const {
  const auto start = frame.observer ? Clock::now() : Clock::time_point();
  with_location([&] { return op_.describe(); },
                [&] {
                  if (frame.limits.is_interrupted()) frame.limits.stop();
                  run(frame);
                });
  if (!frame.observer) return;
  const auto on_device = frame.stream ? frame.stream->finish(true) : std::nullopt;
  (*frame.observer)(op_, start, on_device ? start + *on_device : Clock::now(), std::exchange(frame.work, {}));
}

Sequence::Sequence(const Block& block, FrameLayout& layout) {
  const std::vector<const Operation*> ops = DependencyGraph(block, &layout.plan()).order(layout.next_shuffle_seed());
  for (auto first = ops.begin(), last = first; !(*first)->has(Trait::Terminator); first = last) {
    for (++last; lane_of(**last) > 0 && (*last)->previous() == last[-1];) ++last;
    // Their slots stay as a frame begins.
    if ((*first)->is(cf::kUnsetOp) || (*first)->is(cf::kStateOp)) continue;
    with_location([&] { return (*first)->describe(); },
                  [&] {
                    instructions_.push_back(last - first > 1 ? make_group_instruction({first, last}, layout)
                                                             : make_instruction(**first, layout));
                  });
  }
}

void Sequence::run(Frame& frame) const {
  for (const auto& instruction : instructions_) instruction->execute(frame);
}

}  // namespace pirogue
