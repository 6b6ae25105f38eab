#pragma once

#include "kernels/fused/sizes.h"

/// Analyses of a fusion's loops, for the schedules of every target.
namespace pirogue::fused {

using expr::Loop;
using Nest = std::vector<Loop>;

/// `outermost`, and the loops that are nested in it perfectly.
Nest whole_nest(const Loop& outermost);
/// Replaces `nest[level]` by `loop`, in a nest that is now `depth` deep.
void renew(Nest& nest, size_t level, const Loop& loop, size_t depth);
/// The loops along a row, one for each pass.
std::vector<Loop> passes_of(const expr::LoopKernel& kernel);

/// Merges each loop for which `should_merge` holds with the next one in.
void merge_nest(Nest& nest, Block& kernel, bool (*should_merge)(const Loop&));
/// Merges the loops over rows, and those of each pass, as far as that is free.
void merge_loops(expr::LoopKernel& kernel);

/// How many of the loads and stores in a loop have unit stride, and how many another that is not zero.
struct Steps {
  int dense = 0, scattered = 0;

  int merit() const { return dense - 2 * scattered; }
};
Steps steps_along(const Loop& loop);
/// Whether memory is denser along a row than from one row to the next.
bool prefers_rows(const expr::LoopKernel& kernel);
/// The trips of a loop that is too short to fill a vector.
std::optional<int64_t> few_trips(const Loop& loop);

/// Terms of a sum that are added in sequence. A longer sum is taken in blocks.
inline constexpr int64_t kTermsInBlock = 256;
/// Whether a loop of a pass carries a sum of floats.
bool is_float_sum(const Loop& loop);

/// `value` in terms of `size_symbol`. It must depend on nothing but sizes.
Dim polynomial_of(Value* value);
/// The same as a function.
using Count = std::function<int64_t(const Ints& sizes)>;
Count count_of(Value* value);

}  // namespace pirogue::fused
