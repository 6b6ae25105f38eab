#include "executor/runtime/alarm.h"

#include <condition_variable>
#include <mutex>

namespace pirogue::runtime {
namespace {

/// A signal handler can set the caller's flag, but can wake no thread.
constexpr std::chrono::milliseconds kBetweenLooks(2);

bool is_due(const Limits& limits) { return limits.is_interrupted() || limits.is_late(); }

}  // namespace

Alarm::Alarm(const Limits& limits) : limits_(limits) {
  if (!limits.deadline) return;
  limits_.interrupt = &has_rung_;
  has_rung_ = is_due(limits);
  watcher_ = std::jthread([this, limits](const std::stop_token& run_has_ended) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any sleep;
    while (!is_due(limits)) {
      sleep.wait_for(lock, run_has_ended, kBetweenLooks, [] { return false; });
      if (run_has_ended.stop_requested()) return;
    }
    has_rung_ = true;
  });
}

}  // namespace pirogue::runtime
