#include "executor/runtime/launch_cache.h"

#include <algorithm>

namespace pirogue {
namespace {

// Most launches take a kilobyte, and microseconds to prepare. So few are kept that memory soon stops growing.
constexpr size_t kKeptForAnyProgram = 4096, kKeptForAnInstruction = 16;

size_t cost_of(const Prepared& prepared) {
  constexpr size_t kBookkeeping = 1024;
  return kBookkeeping + prepared.launch.held_bytes;
}

}  // namespace

LaunchCache::LaunchCache(size_t limit, size_t instructions)
    : limit_(limit), most_kept_(std::max(kKeptForAnyProgram, kKeptForAnInstruction * instructions)) {}

std::shared_ptr<Prepared> LaunchCache::find(const Ints& key) {
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  by_recency_.splice(by_recency_.begin(), by_recency_, found->second);
  return *found->second;
}

void LaunchCache::add(const std::shared_ptr<Prepared>& prepared) {
  by_key_[prepared->key] = by_recency_.insert(by_recency_.begin(), prepared);
  for (bytes_ += cost_of(*prepared); bytes_ > limit_ || by_key_.size() > most_kept_; by_recency_.pop_back()) {
    bytes_ -= cost_of(*by_recency_.back());
    by_key_.erase(by_recency_.back()->key);
  }
}

}  // namespace pirogue
