#pragma once

#include <list>
#include <mutex>

#include "support/fork.h"
#include "support/memory.h"
#include "tools/engine.h"
#include "tools/executables.h"
#include "tools/specialisation.h"

namespace pirogue {

/// A model's executables: the usual one, and one for each `Specialisation`, which is compiled on first use.
/// So the usual one has its defaults folded and its ranks known. They share one state.
class Variants : public Executables {
 public:
  /// Gives the source program in a new context, on any thread.
  using Reader = std::function<Program(Context&)>;

  /// All count against the `MemoryBudget` that is current now.
  Variants(Executable usual, InputRules rules, Reader read, EngineOptions engine, CompileOptions compile);

  std::vector<Tensor> run(const NamedTensors& inputs, const Observer& observer, const Limits& limits,
                          runtime::SessionCall* session, const DeviceCall* device_call) const override;
  NamedTensors state() const override;
  void set_state(const NamedTensors& values) const override;
  runtime::State copy_state() const override;
  void trim() const override;

 private:
  struct Variant;

  std::unique_lock<Turn> take_turn() const;
  std::shared_ptr<const Variant> variant_for(const Specialisation& specialisation, const NamedTensors& state) const;

  InputRules rules_;
  Reader read_;
  EngineOptions engine_;
  CompileOptions compile_;
  std::shared_ptr<MemoryBudget> budget_;
  bool shares_state_;
  mutable Turn turn_;
  mutable std::mutex mutex_;
  /// Most recently used first.
  mutable std::list<std::shared_ptr<const Variant>> others_;
};

}  // namespace pirogue
