#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <limits>
#include <optional>

namespace pirogue {

inline constexpr std::atomic<bool> kNeverSet = false;

/// What can end a run early.
struct Limits {
  /// For each run of a loop.
  int64_t max_trips = std::numeric_limits<int64_t>::max();
  /// Any thread or signal handler may set it. It is polled before each instruction and each trip, and by long kernels.
  const std::atomic<bool>* interrupt = &kNeverSet;
  /// A run that is still going then ends as one that is interrupted does, with an error that says why.
  std::optional<std::chrono::steady_clock::time_point> deadline;

  bool is_interrupted() const { return interrupt->load(std::memory_order_relaxed); }
  bool is_late() const { return deadline && std::chrono::steady_clock::now() >= *deadline; }
  /// For a run that is interrupted or late, or for a loop that would go on after its last allowed trip.
  [[noreturn]] void stop() const;
};

/// While this lives, the kernels that this thread calls poll `limits`, which must outlive it.
class LimitScope {
 public:
  explicit LimitScope(const Limits& limits);
  LimitScope(const LimitScope&) = delete;
  LimitScope& operator=(const LimitScope&) = delete;
  ~LimitScope();

  static const Limits& current();

 private:
  const Limits* outer_;
};

/// Throws if the run is interrupted. A long kernel calls it between pieces of its work. Parallel loops poll between
/// their tasks, and a long task may poll too.
void poll_limits();

/// Polls once in many calls, for an inner loop.
class Poller {
 public:
  void operator()() {
    if (++calls_ == 0) poll_limits();
  }

 private:
  uint16_t calls_ = 0;
};

/// Fails if `seconds` is negative or NaN.
std::chrono::steady_clock::time_point deadline_in(double seconds);

}  // namespace pirogue
