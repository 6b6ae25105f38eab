#pragma once

#include <unordered_set>

#include "dialects/expr/specialization.h"

namespace pirogue::expr {

/// A fused subgraph: tensor ops that one loop nest computes.
struct Fusion {
  /// In program order. Each can be sunk to the position of the last.
  std::vector<const Operation*> ops;
  /// The results that other ops read.
  Values outputs;
  /// `ones_of` the iteration space.
  Specialization domain;
  /// The same, with the reduced axes 1 too, so one element for each row. Without a reduction it is `domain`.
  Specialization row;
  /// The ops that are read at the loops' own indices. The rest are read through a broadcast or a movement op.
  std::unordered_set<const Operation*> aligned;
};

/// Whether `op` can be part of a fusion: it is element-wise, moves elements, or reduces.
bool is_fusible(const Operation& op);

/// Whether a reduction gives the first index of its extreme. It then has one `axis`, where the others have `axes`.
bool gives_index(const Operation& reduction);

/// Whether loops can compute a reduction of this kind and dtype, once its rank is known.
bool can_lower_reduction(const Operation& reduction);

/// Must hold only for ops that `to_loops` can lower.
using MayFuse = std::function<bool(const Operation&)>;

/// Partitions those of `ops` that may fuse into fusions, in program order. `ops` are in one block, and any other op is
/// assumed to come after them.
///
/// A fusion never repeats arithmetic, so only movements and casts are fused under a broadcast. Unknown sizes are
/// assumed to agree; with the specialisations of a real call, the answer is exact.
std::vector<Fusion> find_fusions(const std::vector<const Operation*>& ops, const SpecializationOf& specialization_of,
                                 const MayFuse& may_fuse = is_fusible);

/// Whether `op` only moves or converts elements, which is cheaper to do again than to keep.
bool is_free_to_repeat(const Operation& op);

}  // namespace pirogue::expr
