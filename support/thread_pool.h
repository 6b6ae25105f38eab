#pragma once

#include <cstdint>

/// The process's worker threads, which callers borrow for one parallel loop at a time. A worker is started when it is
/// first borrowed. One that has nothing to do spins briefly, and then sleeps.
namespace pirogue {

/// What the CPU affinity and quota allowed when the pool was first used.
int pool_cores();

/// Counts this thread as busy on a core, until `remove_caller`. Callers with more than one thread share the other
/// cores.
void add_caller(int threads);
void remove_caller();

struct Worker;

/// Workers that only this thread uses, for as long as this lives.
class BorrowedWorkers {
 public:
  BorrowedWorkers() = default;
  BorrowedWorkers(const BorrowedWorkers&) = delete;
  BorrowedWorkers& operator=(const BorrowedWorkers&) = delete;
  ~BorrowedWorkers();

  /// Takes up to `count` from this caller's share of the idle cores, so maybe none. Fails if a thread cannot be
  /// started.
  void borrow_idle(int count);
  /// Takes `count`, even if they outnumber the cores. Fails likewise.
  void borrow_exactly(int count);
  int size() const { return size_; }

  /// Offers each worker the call `job(data, rank)`, with ranks from 1. It must not throw.
  void fork(void (*job)(void* data, int rank), void* data) const;
  /// Withdraws the offers that no worker has taken yet, and waits for the other calls to return.
  void join() const;

 private:
  bool try_borrow(int index, bool is_surplus);

  Worker* last_ = nullptr;
  int size_ = 0;
};

}  // namespace pirogue
