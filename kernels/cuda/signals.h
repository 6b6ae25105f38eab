#pragma once

#include <map>

#include "kernels/cuda/arguments.h"
#include "kernels/cuda/runtime.h"
#include "kernels/kernel.h"
#include "pir/operation.h"

namespace pirogue::cuda {

/// What a stream's kernels and the host tell each other while they run. It lies in the host's memory, so that looking
/// at it takes no copy.
class Signals {
 public:
  Signals() : must_stop_(new_word()), decision_(new_word()) {}

  /// Throws the `Error` that a fault stands for.
  using Explain = void (*)(const Fault&, const Limits&);
  static void explain_index(const Fault& fault, const Limits&);

  /// Where a kernel reports a fault of `ops[number]`.
  Fault* fault_of(const std::vector<const Operation*>& ops, Explain explain = explain_index);
  Fault* fault_at(const Strings& locations, Explain explain);
  bool has_fault() const;
  /// Throws a `LateError` for the fault whose kernel was prepared first, if there is any.
  void raise_fault(const Limits& limits) const;

  /// Ends every loop on the device soon after it is set.
  volatile int64_t* must_stop() const { return must_stop_; }
  /// The answer for a branch or a loop that the host steers after all.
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
