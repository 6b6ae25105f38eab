#pragma once

#include "executor/executable.h"
#include "translator/arrays/npz.h"

namespace pirogue::cli {

/// Tells, on standard error and at most once a second, how far a run of many calls has come.
class Progress {
 public:
  explicit Progress(size_t calls) : calls_(calls) {}
  /// Outputs of one element, such as a loss, are shown.
  void end_call(const arrays::NamedArrays& outputs);

 private:
  size_t calls_, done_ = 0;
  Clock::time_point start_ = Clock::now(), last_told_ = start_;
};

}  // namespace pirogue::cli
