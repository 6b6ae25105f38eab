#pragma once

#include "pir/dim.h"

namespace pirogue::tensor {

/// The indices that `start:end:step` selects on an axis, as in Python.
struct SliceRange {
  Dim first, count;
};

SliceRange slice_range(const Dim& size, const Dim& start, const Dim& end, int64_t step);

/// `index` on an axis, counted from the end when negative. Fails if it is outside.
int64_t checked_index(int64_t index, int64_t size, bool negative_wraps = true);
[[noreturn]] void fail_index(int64_t index, int64_t size);

}  // namespace pirogue::tensor
