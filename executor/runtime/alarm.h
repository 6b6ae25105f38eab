#pragma once

#include <thread>

#include "support/limits.h"

namespace pirogue::runtime {

/// Turns a deadline into an interrupt, since generated loops look at one flag and never at the clock.
class Alarm {
 public:
  explicit Alarm(const Limits& limits);

  /// The given ones, with a flag that is set at the deadline too.
  const Limits& limits() const { return limits_; }

 private:
  Limits limits_;
  std::atomic<bool> has_rung_ = false;
  std::jthread watcher_;
};

}  // namespace pirogue::runtime
