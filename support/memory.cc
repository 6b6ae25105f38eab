#include "support/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "support/error.h"
#include "support/tensor.h"
#include "support/thread_state.h"

namespace pirogue {
namespace {

constexpr size_t kManyPages = 64 << 10, kHugePage = 2 << 20;

/// Arm's are 4, 16 or 64 KiB.
size_t page_bytes() { return sysconf(_SC_PAGESIZE); }

/// A fault for each small page takes longer than filling it does. The system is free to refuse.
void ask_for_pages(std::byte* memory, size_t bytes) {
  const size_t huge = bytes / kHugePage * kHugePage;
  madvise(memory, huge, MADV_HUGEPAGE);
  madvise(memory + huge, bytes - huge, MADV_POPULATE_WRITE);
}

}  // namespace

bool MemoryBudget::try_take(size_t bytes) {
  size_t before = used_;
  while (bytes <= limit_ - before) {
    if (used_.compare_exchange_weak(before, before + bytes)) return true;
  }
  return false;
}

BudgetScope::BudgetScope(std::shared_ptr<MemoryBudget> budget, std::function<void()> reclaim)
    : budget_(std::move(budget)), reclaim_(std::move(reclaim)), outer_(std::exchange(thread_state.budget, this)) {}

BudgetScope::~BudgetScope() { thread_state.budget = outer_; }

std::shared_ptr<MemoryBudget> BudgetScope::current() {
  return thread_state.budget ? thread_state.budget->budget_ : nullptr;
}

std::shared_ptr<MemoryBudget> BudgetScope::take(size_t bytes) {
  std::shared_ptr<MemoryBudget> budget = current();
  if (!budget || budget->try_take(bytes)) return budget;
  if (thread_state.budget->reclaim_) thread_state.budget->reclaim_();
  if (budget->try_take(bytes)) return budget;
  fail("out of memory: {} more bytes are needed, {} are in use, and the memory limit is {}", bytes, budget->used(),
       budget->limit());
}

void require_budget(size_t bytes) {
  if (const auto budget = BudgetScope::take(bytes)) budget->give_back(bytes);
}

std::shared_ptr<std::byte> allocate_bytes(size_t bytes) {
  const auto release = [budget = BudgetScope::take(bytes), bytes](void* memory) {
    std::free(memory);
    if (budget) budget->give_back(bytes);
  };
  const size_t alignment = bytes >= kHugePage ? kHugePage : bytes >= kManyPages ? page_bytes() : kCacheLine;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, (bytes / kCacheLine + 1) * kCacheLine) != 0) {
    release(nullptr);
    fail("out of memory: could not allocate {} bytes", bytes);
  }
  if (bytes >= kManyPages) ask_for_pages(static_cast<std::byte*>(memory), bytes);
  return {static_cast<std::byte*>(memory), release};
}

}  // namespace pirogue
