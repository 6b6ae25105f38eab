#pragma once

#include <barrier>
#include <thread>
#include <vector>

#include "support/threads.h"

namespace pirogue::test {

/// While this lives, other callers seem to fill the cores, so a call with up to `threads` gets no idle worker.
class BusyCores {
 public:
  explicit BusyCores(int threads) : count_(std::max(threads, available_threads())), step_(count_ + 1) {
    for (int i = 0; i < count_; ++i) {
      callers_.emplace_back([this] {
        const ThreadLimit limit(1);
        step_.arrive_and_wait();
        step_.arrive_and_wait();
      });
    }
    step_.arrive_and_wait();
  }
  ~BusyCores() { step_.arrive_and_wait(); }

 private:
  int count_;
  std::barrier<> step_;
  std::vector<std::jthread> callers_;
};

}  // namespace pirogue::test
