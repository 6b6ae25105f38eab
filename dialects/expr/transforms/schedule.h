#pragma once

#include "dialects/expr/statements.h"

/// Transforms that change the order of a kernel's work, and not what it computes. Each replaces the loops that it is
/// given, and the loops inside them. They leave plain index arithmetic, for `simplify_loops` to reduce.
namespace pirogue::expr {

/// The loop that `outer` holds, if it holds no other statement, passes its carries straight through, and does not
/// affect that loop's bounds: a perfect nest.
std::optional<Loop> nested_loop(const Loop& outer);

/// Collapses `outer` and its nested loop into one.
Loop merge(const Loop& outer);
/// Whether that would leave no division behind, because every access is contiguous from one row to the next.
bool is_free_to_merge(const Loop& outer);

/// A loop over tiles of `factor` trips, around a loop over one tile. Gives the former.
Loop split(const Loop& loop, int64_t factor);

/// For a loop whose one carry is a sum of floats: adds `factor` trips at a time to zero, and each such block to a total
/// of the dtype `totals`, so that rounding does not grow with the number of trips. Gives the loop over one block.
Loop sum_in_blocks(const Loop& loop, int64_t factor, DType totals);

/// Index-set splitting: a loop for each range in which a branch on `counter + a < b`, as a concatenation has, goes one
/// way, with that side inlined. Gives them in order, or `loop` itself if it has carries or no such branch.
std::vector<Loop> cut_at_branches(const Loop& loop);

/// Interchanges `outer` and its nested loop, which carry nothing. Gives the one that is now outside.
Loop reorder(const Loop& outer);

/// Unrolls by `factor`, with a remainder loop.
void unroll(const Loop& loop, int64_t factor);

enum class Remainder : uint8_t { Masked, ScalarLoop };

/// Makes `lanes` trips at once. The remainder is one masked vector, or a scalar loop, which is what `loop` becomes. A
/// divergent branch becomes masks too. Each carry must be a reduction, which is then taken in another order.
void vectorize(const Loop& loop, int64_t lanes, Remainder remainder = Remainder::Masked);

/// Restricts `loop`, which carries nothing, to chunk `part` of `parts`, so that as many calls of the kernel, in any
/// order or at once, do its work. Chunks begin at multiples of `granule` trips. The loop is changed in place.
void parallelize(const Loop& loop, Value* part, Value* parts, int64_t granule = 1);

/// Restricts `loop` to trip `part` and every `parts`th after it, so that neighbouring threads make neighbouring trips.
Loop interleave(const Loop& loop, Value* part, Value* parts);

/// How many trips `loop` makes.
Value* trip_count(Builder& b, const Loop& loop);
/// The counter at which the remainder begins, after whole groups of `factor` trips.
Value* end_of_groups(Builder& b, const Loop& loop, int64_t factor);

}  // namespace pirogue::expr
