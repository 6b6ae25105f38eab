#pragma once

#include <memory>
#include <mutex>
#include <vector>

namespace pirogue::cuda {

/// Borrows a pooled cuDNN or cuBLASLt handle. Handles are never destroyed: that synchronises the device, and would
/// invalidate another thread's graph capture.
template <class Handle>
std::shared_ptr<Handle> borrow_handle(Handle* (*create)()) {
  struct Pool {
    std::mutex mutex;
    std::vector<Handle*> spare;
  };
  static Pool& pool = *new Pool;
  const std::scoped_lock lock(pool.mutex);
  if (pool.spare.empty()) pool.spare.push_back(create());
  Handle* handle = pool.spare.back();
  pool.spare.pop_back();
  return {handle, [](Handle* returned) {
            const std::scoped_lock lock(pool.mutex);
            pool.spare.push_back(returned);
          }};
}

}  // namespace pirogue::cuda
