#pragma once

#include <optional>

#include "support/files.h"
#include "support/memory.h"

/// What Linux's control groups, of version 1 or 2, allow this process: the least of its own group and those above it.
/// `root` is where /proc and /sys lie.
namespace pirogue {

/// In cores.
std::optional<double> cpu_quota(const Path& root = "/");
std::optional<size_t> memory_quota(const Path& root = "/");

/// With zero, of the machine's memory and swap, or of the quota if that is less.
std::shared_ptr<MemoryBudget> budget_of(size_t bytes);

}  // namespace pirogue
