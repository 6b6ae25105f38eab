#include "support/tally.h"

#include <mutex>

#include "support/fork.h"

namespace pirogue {
namespace {

/// Reasons name shapes, of which a server may meet ever new ones.
constexpr size_t kMaxReasons = 256;

struct Counts {
  std::mutex mutex;
  std::map<std::string, int64_t> by_event;
};

// Never destroyed: a thread may still run a model at exit.
Counts& counts() {
  static Counts& all = *new Counts;
  return all;
}

void add(const std::string& event, const std::string& if_full) {
  const ForkGuard guard;
  auto& [mutex, by_event] = counts();
  const std::scoped_lock lock(mutex);
  ++by_event[by_event.size() < kMaxReasons || by_event.contains(event) ? event : if_full];
}

}  // namespace

void tally(const std::string& event) { add(event, event); }

void tally_fallback(const std::string& what, const std::string& reason) {
  add("fallback: " + what + ": " + reason, "fallback: " + what + ": for other reasons");
}

std::map<std::string, int64_t> tallies() {
  const ForkGuard guard;
  const std::scoped_lock lock(counts().mutex);
  return counts().by_event;
}

}  // namespace pirogue
