#pragma once

#include <atomic>
#include <cstdint>

/// A child of `fork` has only the thread that forked, so a lock that another held would stay held for ever.
namespace pirogue {

/// `fork` waits while any other thread has one of these. Hold one to compile, or to take a lock of ours or of a
/// library. They nest, and cover the holder's tasks too. The holder must not block indefinitely, as on a `Turn`.
class ForkGuard {
 public:
  ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();
};

/// A mutex that is held for a whole run, which `fork` cannot wait for. In a child it is free.
class Turn {
 public:
  void lock();
  void unlock();

 private:
  /// The generation of the holder's process, or zero.
  std::atomic<uint32_t> holder_ = 0;
};

}  // namespace pirogue
