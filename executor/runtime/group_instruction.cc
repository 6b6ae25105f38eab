#include <algorithm>
#include <deque>
#include <exception>
#include <utility>

#include "executor/runtime/kernel_instruction.h"
#include "support/threads.h"

namespace pirogue {
namespace {

/// Runs of each way that are timed before one is chosen.
constexpr int kTimedRuns = 3;
/// Waking another thread takes a good part of this.
constexpr std::chrono::microseconds kMinTime(20);
/// Kernels that run side by side cannot be stopped, so under a deadline longer ones run in turn.
constexpr std::chrono::milliseconds kMaxTimeUnderDeadline(10);

/// Independent kernels. It times them in turn and side by side, and keeps to the faster way while their shapes stay.
/// The answers are the same either way.
class GroupInstruction : public Instruction {
 public:
  GroupInstruction(std::span<const Operation* const> ops, FrameLayout& layout)
      : Instruction(*ops.front()), trial_(layout.new_trial_index()) {
    for (const Operation* op : ops) members_.emplace_back(*op, layout);
  }

  // Each member names itself.
  void execute(Frame& frame) const override { run(frame); }

 private:
  void run(Frame& frame) const override {
    Trial& trial = bind(frame);
    const bool is_tried = trial.runs >= 2 * kTimedRuns;
    const bool may_spread =
        trial.in_turn > kMinTime && (!frame.limits.deadline || trial.in_turn < kMaxTimeUnderDeadline);
    const bool spreads = may_spread && (is_tried ? trial.side_by_side < trial.in_turn : trial.runs >= kTimedRuns);
    const auto start = is_tried ? Clock::time_point() : Clock::now();
    launch(frame, trial, spreads);
    if (is_tried) return;
    Clock::duration& best = spreads ? trial.side_by_side : trial.in_turn;
    best = std::min(best, Clock::now() - start);
    ++trial.runs;
  }

  Trial& bind(Frame& frame) const {
    Trial& trial = frame.trials[trial_];
    trial.members.resize(members_.size());
    for (size_t i = 0; i < members_.size(); ++i) {
      const Prepared* prepared = with_location([&] { return members_[i].op().describe(); },
                                               [&] { return &members_[i].bind(frame, frame.lanes[i]); });
      if (std::exchange(trial.members[i], prepared) != prepared) trial = {std::move(trial.members)};
    }
    return trial;
  }

  void launch(Frame& frame, const Trial& trial, bool spreads) const {
    struct Outcome {
      Clock::time_point start, end;
      std::exception_ptr error;
    };
    std::array<Outcome, kMaxLanes> outcomes;
    parallel_for(std::ssize(members_), spreads ? 1 : kMaxLanes, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        if (frame.observer) outcomes[i].start = Clock::now();
        try {
          with_location([&] { return members_[i].op().describe(); },
                        [&] { KernelInstruction::launch(*trial.members[i], frame.lanes[i]); });
        } catch (...) {
          outcomes[i].error = std::current_exception();
        }
        if (frame.observer) outcomes[i].end = Clock::now();
      }
    });
    for (size_t i = 0; i < members_.size(); ++i) {
      if (outcomes[i].error) std::rethrow_exception(outcomes[i].error);
      if (frame.observer) {
        (*frame.observer)(members_[i].op(), outcomes[i].start, outcomes[i].end, trial.members[i]->work);
      }
    }
  }

  std::deque<KernelInstruction> members_;
  size_t trial_;
};

}  // namespace

std::unique_ptr<Instruction> make_group_instruction(std::span<const Operation* const> ops, FrameLayout& layout) {
  return std::make_unique<GroupInstruction>(ops, layout);
}

}  // namespace pirogue
