#pragma once

#include <list>
#include <mutex>

#include "executor/executable.h"
#include "support/fork.h"
#include "support/memory.h"
#include "tools/call_forms.h"
#include "tools/engine.h"

namespace pirogue {

/// A model's executables: the usual one, and one for each other form of call, which is compiled when it is first met.
/// So the usual one has its defaults folded and its ranks known. They share one state.
class Variants {
 public:
  /// Gives the source program in a new context, on any thread.
  using Reader = std::function<Program(Context&)>;

  /// All count against the `MemoryBudget` that is current now.
  Variants(Executable usual, CallForms forms, Reader read, EngineOptions engine, CompileOptions compile);

  const Executable& usual() const { return usual_; }
  const CallForms& forms() const { return forms_; }

  /// These are as `Executable`'s.
  std::vector<Tensor> run(const NamedTensors& inputs, const Observer& observer = {}, const Limits& limits = {}) const;
  NamedTensors state() const;
  void set_state(const NamedTensors& values) const;
  void trim() const;

 private:
  struct Variant;

  std::unique_lock<Turn> take_turn() const;
  std::shared_ptr<const Variant> variant_for(const CallForm& form, const NamedTensors& state) const;

  Executable usual_;
  CallForms forms_;
  Reader read_;
  EngineOptions engine_;
  CompileOptions compile_;
  std::shared_ptr<MemoryBudget> budget_;
  bool shares_state_;
  mutable Turn turn_;
  mutable std::mutex mutex_;
  /// The last to be used comes first.
  mutable std::list<std::shared_ptr<const Variant>> others_;
};

}  // namespace pirogue
