#pragma once

#include <chrono>

#include "translator/arrays/npz.h"

namespace pirogue::cli {

/// Reports the progress of a run of many calls on standard error: as a bar on a terminal, and elsewhere as a line at
/// most once a second.
class Progress {
 public:
  explicit Progress(size_t calls);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { erase(); }

  /// Outputs of one element, such as a loss, are shown.
  void end_call(const arrays::NamedArrays& outputs);
  /// Takes the bar off the screen, so that something else may be printed. The next `end_call` draws it again.
  void erase();

 private:
  using Clock = std::chrono::steady_clock;

  std::string status(const arrays::NamedArrays& outputs) const;

  size_t calls_, done_ = 0;
  /// Zero if standard error is no terminal.
  size_t columns_;
  bool is_drawn_ = false;
  Clock::time_point start_ = Clock::now(), last_report_ = start_;
};

}  // namespace pirogue::cli
