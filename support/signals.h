#pragma once

#include <atomic>

/// Two ways to turn Ctrl-C into the flag that `Limits::interrupt` names.
namespace pirogue {

/// For a library whose host has a handler of its own, as Python does. While this lives on the main thread, Ctrl-C sets
/// `flag` and then reaches that handler. On another thread, or with no handler, it does nothing.
class SignalWatch {
 public:
  explicit SignalWatch(std::atomic<bool>& flag);
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch();

  bool saw_signal() const;

 private:
  bool is_watching_;
};

/// For a program. While this lives, Ctrl-C only sets a flag. A second one ends the process at once.
class InterruptCatcher {
 public:
  InterruptCatcher();
  InterruptCatcher(const InterruptCatcher&) = delete;
  InterruptCatcher& operator=(const InterruptCatcher&) = delete;
  ~InterruptCatcher();

  static const std::atomic<bool>& flag();
};

/// If an `InterruptCatcher` caught Ctrl-C, ends the process by that signal, which tells a shell to stop its script.
void end_if_interrupted();

}  // namespace pirogue
