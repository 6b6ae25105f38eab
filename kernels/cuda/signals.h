#pragma once

#include <map>

#include "kernels/cuda/arguments.h"
#include "kernels/cuda/runtime.h"
#include "kernels/kernel.h"
#include "pir/operation.h"

namespace pirogue::cuda {

/// Flags and fault reports shared by the host and a stream's kernels. They are in mapped host memory, so reading them
/// needs no copy.
class Signals {
 public:
  Signals() : must_stop_(new_word()), decision_(new_word()) {}

  /// Throws the `Error` for a fault.
  using Explain = void (*)(const Fault&, const Limits&);
  static void explain_index(const Fault& fault, const Limits&);

  /// Where a kernel reports a fault of `ops[number]`.
  Fault* fault_of(const std::vector<const Operation*>& ops, Explain explain = explain_index);
  Fault* fault_at(const Strings& locations, Explain explain);
  bool has_fault() const;
  /// If any kernel has faulted, throws a `LateError` for the one that was prepared first.
  void raise_fault(const Limits& limits) const;

  /// Setting this stops all device-side loops.
  volatile int64_t* must_stop() const { return must_stop_; }
  /// The condition of a branch or a loop that runs without a graph.
  int64_t* decision() const { return decision_; }

 private:
  using Source = std::pair<Strings, Explain>;
  using Page = std::array<Fault, 128>;

  Fault* new_fault();
  int64_t* new_word() { return &new_fault()->index; }

  std::vector<Owned<Page*, cudaFreeHost>> pages_;
  size_t used_ = 0;
  std::map<Source, Fault*> by_source_;
  std::vector<std::pair<const volatile Fault*, const Source*>> in_order_;
  int64_t *must_stop_, *decision_;
};

}  // namespace pirogue::cuda
