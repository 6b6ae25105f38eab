#pragma once

#include <atomic>
#include <mutex>

#include "executor/runtime/state.h"
#include "support/memory.h"

namespace pirogue::runtime {

struct RunOptions {
  /// For each call.
  int threads = 1;
  /// What each concurrent caller may keep of kernels prepared for shapes that it has met.
  size_t cache_bytes = size_t{64} << 20;
};

/// What a session adds to a call.
struct SessionCall {
  /// In place of the runner's own, from which it was copied. Calls with one need not take turns.
  State* state;
  /// The inputs that lie in an `AppendBuffer`, by name.
  std::map<std::string, Room> input_rooms;
  /// The outputs that may be left in one, by index. The call sets those that are.
  std::map<size_t, Room> output_rooms;
};

/// Runs a plan, for any input shapes and on any number of threads at once; if it has state, they take turns.
class Runner {
 public:
  /// `kernels` and `device`, which may be null, must outlive it. Every call counts against the `MemoryBudget` that is
  /// current now.
  Runner(Plan plan, const KernelLibrary& kernels, const Device* device, const RunOptions& options);

  const Plan& plan() const { return plan_; }

  /// Gives the outputs in the plan's order. Inputs are never changed, and after an error the next call works, and finds
  /// the state as it was. An input with the name of a state variable sets that first. A `device_call` must have an
  /// `allocate`, and the plan must only upload or measure its inputs.
  std::vector<Tensor> run(NamedTensors inputs, const Observer& observer = {}, const Limits& limits = {},
                          SessionCall* session = nullptr, const DeviceCall* device_call = nullptr);

  /// A copy of every state variable.
  NamedTensors state();
  void set_state(const NamedTensors& values);
  State copy_state();
  /// Frees the buffers that ended calls have left for the next. One caller's prepared kernels stay.
  void trim();

 private:
  /// With the number of threads that its kernels are prepared for.
  using IdleFrame = std::pair<int, std::unique_ptr<Frame>>;

  NamedTensors take_settings(NamedTensors& inputs) const;
  std::unique_lock<Turn> take_turn();
  std::unique_ptr<Frame> take_frame();
  std::unique_ptr<Frame> make_frame() const;
  void bind_inputs(NamedTensors& inputs, const SessionCall* session, Frame& frame) const;
  void run_body(Frame& frame, State& state) const;
  std::vector<Tensor> take_outputs(SessionCall* session, Frame& frame) const;

  Plan plan_;
  const KernelLibrary& kernels_;
  const Device* device_;
  RunOptions options_;
  std::shared_ptr<MemoryBudget> budget_ = BudgetScope::current();
  /// The elements of `Plan::constants`, on the host or the device.
  std::vector<std::shared_ptr<std::byte>> constants_;
  State state_;
  Turn turn_;
  std::atomic<bool> has_run_ = false;
  std::mutex mutex_;
  std::vector<IdleFrame> idle_frames_;
};

}  // namespace pirogue::runtime
