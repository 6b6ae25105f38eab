#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

namespace pirogue {

/// Lets all who ask with one key share one object, for as long as any of them holds it.
template <class T>
class SharedByKey {
 public:
  /// The lock is not held during `make`, which would keep every other thread from what is there already.
  template <class Make>
  std::shared_ptr<const T> find_or(const std::string& key, const Make& make) {
    std::unique_lock lock(mutex_);
    if (auto found = alive_[key].lock()) return found;
    lock.unlock();
    std::shared_ptr<const T> made = make();
    lock.lock();
    std::erase_if(alive_, [](const auto& entry) { return entry.second.expired(); });
    alive_[key] = made;
    return made;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const T>> alive_;
};

}  // namespace pirogue
