#pragma once

#include <memory>

#include "executor/passes/pipeline.h"
#include "executor/runtime/frame.h"
#include "kernels/registry.h"
#include "pir/program.h"

namespace pirogue {

/// A compiled program. It serves any input shapes, and any number of threads at once; if it has state, they take turns.
class Executable {
 public:
  /// Takes a program at any stage. Its context and `registry` must outlive this. Every call counts against the
  /// `MemoryBudget` that is current now.
  Executable(Program program, const KernelRegistry& registry, const CompileOptions& options = {});
  Executable(Executable&&) noexcept;
  Executable& operator=(Executable&&) noexcept;
  ~Executable();

  /// At the stage `plan`.
  const Program& program() const;

  /// Gives the outputs in the program's order. Inputs are never changed, and after an error the next call works,
  /// and finds the state as it was. An input with the name of a state variable sets that first.
  std::vector<Tensor> run(const NamedTensors& inputs, const Observer& observer = {}, const Limits& limits = {}) const;
  /// A copy of every state variable.
  NamedTensors state() const;
  void set_state(const NamedTensors& values) const;
  /// Frees the buffers that ended calls have left for the next. One caller's prepared kernels stay.
  void trim() const;

 private:
  class Compiled;
  std::unique_ptr<Compiled> compiled_;
};

}  // namespace pirogue
