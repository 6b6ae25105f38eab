#pragma once

#include "dialects/expr/statements.h"

/// Transforms that change the order of a kernel's work, and not what it computes. Each replaces the loops that it is
/// given, and the loops inside them. They leave plain index arithmetic, for `simplify_loops` to reduce.
namespace pirogue::expr {

/// The loop that `outer` holds, if it holds no other statement, passes its carries straight through, and has no
/// bearing on that loop's bounds.
std::optional<Loop> nested_loop(const Loop& outer);

/// One loop for `outer` and its nested loop.
Loop merge(const Loop& outer);
/// Whether that would leave no division behind, because every index runs on from one row to the next.
bool is_free_to_merge(const Loop& outer);

/// A loop over tiles of `factor` trips, around a loop over one tile. Gives the former.
Loop split(const Loop& loop, int64_t factor);

/// For a loop whose one carry is a sum of floats: adds `factor` trips at a time to zero, and each such block to a total
/// of the dtype `totals`, so that rounding does not grow with the number of trips. Gives the loop over one block.
Loop sum_in_blocks(const Loop& loop, int64_t factor, DType totals);

/// Loops over the ranges in which each branch on `counter + a < b`, as a concatenation has, goes one way, and with that
/// way in the branch's place. Gives them in order, or `loop` itself if it has carries or no such branch.
std::vector<Loop> cut_at_branches(const Loop& loop);

/// Exchanges `outer` and its nested loop, which carry nothing. Gives the one that is now outside.
Loop reorder(const Loop& outer);

/// Makes `factor` trips in each one, and then those that are left over.
void unroll(const Loop& loop, int64_t factor);

enum class Leftovers : uint8_t { Masked, OneByOne };

/// Makes `lanes` trips at once, and then those that are left over. A branch that differs between lanes
/// becomes masks too. Each carry must be a reduction, which is then taken in another order.
void vectorize(const Loop& loop, int64_t lanes, Leftovers leftovers = Leftovers::Masked);

/// Leaves `loop`, which carries nothing, only share `part` of `parts`, so that as many calls of the kernel, in any
/// order or at once, do its work. Shares begin at multiples of `granule` trips. The loop stays the op that it was.
void parallelize(const Loop& loop, Value* part, Value* parts, int64_t granule = 1);

/// Leaves `loop` only trip `part` and every `parts`th after it, so that neighbouring threads make neighbouring trips.
Loop interleave(const Loop& loop, Value* part, Value* parts);

/// How many trips `loop` makes.
Value* trip_count(Builder& b, const Loop& loop);
/// Where the trips of `loop` stop filling groups of `factor`.
Value* end_of_groups(Builder& b, const Loop& loop, int64_t factor);

}  // namespace pirogue::expr
