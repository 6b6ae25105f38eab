#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>

namespace pirogue {

/// Counts host memory against a limit, for any number of threads. A block counts until it is freed.
class MemoryBudget {
 public:
  explicit MemoryBudget(size_t limit) : limit_(limit) {}

  size_t limit() const { return limit_; }
  size_t used() const { return used_; }
  bool try_take(size_t bytes);
  void give_back(size_t bytes) { used_ -= bytes; }

 private:
  size_t limit_;
  std::atomic<size_t> used_ = 0;
};

/// While this lives, what `allocate_bytes` gives on this thread counts against `budget`, which may be null.
class BudgetScope {
 public:
  /// `reclaim` is called before a request is refused, to free what can be spared.
  explicit BudgetScope(std::shared_ptr<MemoryBudget> budget, std::function<void()> reclaim = {});
  BudgetScope(const BudgetScope&) = delete;
  BudgetScope& operator=(const BudgetScope&) = delete;
  ~BudgetScope();

  static std::shared_ptr<MemoryBudget> current();
  /// Fails if the current budget has no room. Gives the budget that the bytes must go back to, or null.
  static std::shared_ptr<MemoryBudget> take(size_t bytes);

 private:
  std::shared_ptr<MemoryBudget> budget_;
  std::function<void()> reclaim_;
  const BudgetScope* outer_;
};

/// Fails if the current budget has no room for working memory that does not come from `allocate_bytes`.
void require_budget(size_t bytes);

}  // namespace pirogue
