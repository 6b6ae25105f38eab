#pragma once

#include <memory>
#include <vector>

#include "executor/runtime/frame.h"
#include "executor/runtime/state.h"
#include "kernels/registry.h"

namespace pirogue {

/// One step of a compiled program. It is immutable, and finds its values in the frame by number.
class Instruction {
 public:
  explicit Instruction(const Operation& op) : op_(op) {}
  Instruction(const Instruction&) = delete;
  Instruction& operator=(const Instruction&) = delete;
  virtual ~Instruction() = default;

  const Operation& op() const { return op_; }
  /// Runs, names the op in any error, and tells the frame's observer.
  virtual void execute(Frame& frame) const;

 private:
  virtual void run(Frame& frame) const = 0;

  const Operation& op_;
};

/// Gives out the numbers by which instructions find things in a frame.
class FrameLayout {
 public:
  FrameLayout(const Program& program, const KernelRegistry& registry, std::optional<uint64_t> shuffle_seed);

  const MemoryPlan& plan() const { return plan_; }
  const KernelRegistry& registry() const { return registry_; }
  State& state() { return state_; }
  std::optional<uint64_t> next_shuffle_seed();

  size_t slot_of(const Value* value);
  size_t shape_slot(const Value* constant) {
    initial_slots_.push_back({nullptr, constant->constant()->shape()});
    return initial_slots_.size() - 1;
  }
  size_t buffer_of(const Value* value) const;
  /// A place in `Frame::last_prepared`.
  size_t new_prepared_index() { return prepared_count_++; }
  /// A place in `Frame::trials`.
  size_t new_trial_index() { return trial_count_++; }

  std::unique_ptr<Frame> make_frame(size_t cache_bytes) const;

 private:
  MemoryPlan plan_;
  const KernelRegistry& registry_;
  State state_;
  std::optional<uint64_t> shuffle_seed_;
  std::unordered_map<const Value*, size_t> slots_;
  std::vector<Slot> initial_slots_;
  std::vector<Tensor> constants_;
  std::vector<std::shared_ptr<std::byte>> device_constants_;
  size_t prepared_count_ = 0, trial_count_ = 0;
};

/// The instructions of one block, but its terminator.
class Sequence {
 public:
  Sequence(const Block& block, FrameLayout& layout);
  void run(Frame& frame) const;

 private:
  std::vector<std::unique_ptr<Instruction>> instructions_;
};

/// For kernels that may run side by side.
std::unique_ptr<Instruction> make_group_instruction(std::span<const Operation* const> ops, FrameLayout& layout);
std::unique_ptr<Instruction> make_copy_instruction(const Operation& op, FrameLayout& layout);
std::unique_ptr<Instruction> make_list_instruction(const Operation& op, FrameLayout& layout);
std::unique_ptr<Instruction> make_state_instruction(const Operation& op, FrameLayout& layout);
std::unique_ptr<Instruction> make_branch_instruction(const Operation& op, FrameLayout& layout);
std::unique_ptr<Instruction> make_loop_instruction(const Operation& op, FrameLayout& layout);

}  // namespace pirogue
