#pragma once

#include <chrono>

#include "executor/compiled_kernels.h"
#include "executor/passes/pipeline.h"

namespace pirogue::runtime {
class State;
struct SessionCall;
}  // namespace pirogue::runtime

namespace pirogue {

class MachineCode;
struct DeviceCall;

using Clock = std::chrono::steady_clock;
/// Told of each op as it ends, those in regions too. For one that gives a device work, the time between the two is the
/// device's.
using Observer = std::function<void(const Operation& op, Clock::time_point start, Clock::time_point end, const Work&)>;

/// A program at the stage `plan`, and its thunks.
struct PlannedProgram {
  Program program;
  runtime::Plan plan;
};

/// A program, compiled to a plan and linked to its kernels. The methods that it shares with `runtime::Runner` are as
/// described there.
class Executable {
 public:
  /// Takes a program at any stage. Its context and `registry` must outlive this.
  Executable(Program program, const KernelRegistry& registry, const CompileOptions& options = {});
  /// Runs no pass. `code` is what its kernels take theirs from, if they were compiled ahead of time; it must outlive
  /// this too.
  Executable(PlannedProgram planned, const KernelRegistry& registry, const CompileOptions& options,
             const MachineCode* code = nullptr);
  Executable(Executable&&) noexcept;
  Executable& operator=(Executable&&) noexcept;
  ~Executable();

  /// At the stage `plan`.
  const Program& program() const;
  const runtime::Plan& plan() const;
  const CompiledKernels& kernels() const;
  /// For each call.
  int threads() const;

  std::vector<Tensor> run(const NamedTensors& inputs, const Observer& observer = {}, const Limits& limits = {},
                          runtime::SessionCall* session = nullptr, const DeviceCall* device_call = nullptr) const;
  NamedTensors state() const;
  void set_state(const NamedTensors& values) const;
  runtime::State copy_state() const;
  void trim() const;

 private:
  struct Compiled;
  std::unique_ptr<Compiled> compiled_;
};

}  // namespace pirogue
