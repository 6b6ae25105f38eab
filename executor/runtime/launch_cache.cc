#include "executor/runtime/launch_cache.h"

#include <algorithm>

namespace pirogue::runtime {
namespace {

// Most launches take a kilobyte, and microseconds to prepare. A cap on their number bounds memory early.
constexpr size_t kMinEntries = 4096, kEntriesPerThunk = 16;

size_t cost_of(const Prepared& prepared) {
  constexpr size_t kBookkeeping = 1024;
  return kBookkeeping + prepared.launch.held_bytes;
}

}  // namespace

LaunchCache::LaunchCache(size_t limit, size_t thunks)
    : limit_(limit), max_entries_(std::max(kMinEntries, kEntriesPerThunk * thunks)) {}

std::shared_ptr<Prepared> LaunchCache::find(const Ints& key) {
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  by_recency_.splice(by_recency_.begin(), by_recency_, found->second);
  return *found->second;
}

void LaunchCache::add(const std::shared_ptr<Prepared>& prepared) {
  by_key_[prepared->key] = by_recency_.insert(by_recency_.begin(), prepared);
  for (bytes_ += cost_of(*prepared); bytes_ > limit_ || by_key_.size() > max_entries_; by_recency_.pop_back()) {
    bytes_ -= cost_of(*by_recency_.back());
    by_key_.erase(by_recency_.back()->key);
  }
}

}  // namespace pirogue::runtime
