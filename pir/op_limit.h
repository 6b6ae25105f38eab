#pragma once

#include <cstdint>

#include "support/error.h"

namespace pirogue {

/// How many ops a file may hold, with those in its regions.
inline constexpr int64_t kMaxOps = 1'000'000;

inline void check_op_count(int64_t count) {
  if (count > kMaxOps) fail("there are more ops than the limit of {}", kMaxOps);
}

}  // namespace pirogue
