#include "dialects/kernel/ops.h"
#include "executor/runtime/instruction.h"

namespace pirogue {
namespace {

/// From here on the call is not interrupted.
class CommitInstruction : public Instruction {
 public:
  using Instruction::Instruction;

 private:
  void run(Frame& frame) const override {
    // A device tells of a failure only when it is waited for.
    if (frame.stream) frame.stream->finish();
    frame.limits = {};
    frame.commit = std::make_unique<ForkGuard>();
  }
};

class SetStateInstruction : public Instruction {
 public:
  SetStateInstruction(const Operation& op, FrameLayout& layout)
      : Instruction(op),
        variable_(layout.slot_of(op.operand(0))),
        next_(layout.slot_of(op.operand(1))),
        bytes_(op.operand(0)->producer()->attr(kValueAttr).byte_size()),
        is_on_device_(layout.plan().is_on_device(op.operand(0))) {}

 private:
  void run(Frame& frame) const override {
    void *from = frame.slots[next_].data, *to = frame.slots[variable_].data;
    if (!from) fail("reads a value that was never set");
    if (from != to) copy_bytes(is_on_device_ ? frame.stream.get() : nullptr, from, to, bytes_);
  }

  size_t variable_, next_, bytes_;
  bool is_on_device_;
};

}  // namespace

std::unique_ptr<Instruction> make_state_instruction(const Operation& op, FrameLayout& layout) {
  if (op.is(kernel::kCommitOp)) return std::make_unique<CommitInstruction>(op);
  return std::make_unique<SetStateInstruction>(op, layout);
}

}  // namespace pirogue
