#pragma once

#include "pir/program.h"

namespace pirogue::test {

/// A kernel of two nested loops, over `sizes[0]` rows and `sizes[1]` columns. It reads buffers 0 and 1, and writes a
/// random expression of them to buffer 2; all three have that many elements. If it `reduces`, the inner loop also
/// carries a reduction, which goes to the row's place in buffer 3.
///
/// Every op in it has one right answer, in whatever order the trips are made.
Program random_kernel(Context& context, uint64_t seed, DType dtype, bool reduces);

}  // namespace pirogue::test
