#pragma once

#include <chrono>

#include "translator/arrays/npz.h"

namespace pirogue::cli {

/// Reports the progress of a run of many calls on standard error, at most once a second.
class Progress {
 public:
  explicit Progress(size_t calls) : calls_(calls) {}
  /// Outputs of one element, such as a loss, are shown.
  void end_call(const arrays::NamedArrays& outputs);

 private:
  using Clock = std::chrono::steady_clock;

  size_t calls_, done_ = 0;
  Clock::time_point start_ = Clock::now(), last_report_ = start_;
};

}  // namespace pirogue::cli
