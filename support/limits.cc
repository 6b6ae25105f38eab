#include "support/limits.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "support/error.h"
#include "support/thread_state.h"

namespace pirogue {
namespace {

constexpr Limits kNone;

}  // namespace

void Limits::stop() const {
  if (is_late()) fail("the run did not end by its deadline");
  if (is_interrupted()) fail("interrupted");
  fail("the loop did not end within the limit of {} trips", max_trips);
}

LimitScope::LimitScope(const Limits& limits) : outer_(std::exchange(thread_state.limits, &limits)) {}
LimitScope::~LimitScope() { thread_state.limits = outer_; }
const Limits& LimitScope::current() { return thread_state.limits ? *thread_state.limits : kNone; }

void poll_limits() {
  if (const Limits& limits = LimitScope::current(); limits.is_interrupted()) limits.stop();
}

std::chrono::steady_clock::time_point deadline_in(double seconds) {
  if (std::isnan(seconds) || seconds < 0) fail("a timeout is zero or more seconds, not {}", seconds);
  constexpr double kCentury = 3e9;  // The clock counts to three of them.
  const std::chrono::duration<double> wait(std::min(seconds, kCentury));
  return std::chrono::steady_clock::now() + std::chrono::ceil<std::chrono::steady_clock::duration>(wait);
}

}  // namespace pirogue
