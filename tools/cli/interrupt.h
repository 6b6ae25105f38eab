#pragma once

#include <atomic>

namespace pirogue::cli {

/// While this lives, Ctrl-C sets a flag, so that the run can say where it was. A second one ends the process at once.
class InterruptCatcher {
 public:
  InterruptCatcher();
  InterruptCatcher(const InterruptCatcher&) = delete;
  InterruptCatcher& operator=(const InterruptCatcher&) = delete;
  ~InterruptCatcher();

  static const std::atomic<bool>& flag();
};

/// If Ctrl-C was caught, ends the process by that signal, which is how a shell learns to stop its script.
void end_if_interrupted();

}  // namespace pirogue::cli
