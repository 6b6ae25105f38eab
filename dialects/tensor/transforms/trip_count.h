#pragma once

#include <optional>
#include <string>

#include "pir/operation.h"

namespace pirogue::tensor {

/// How many trips a loop makes whose condition compares a counter, which moves by a constant step, with a bound that
/// the loop does not change.
struct TripCount {
  /// The trips are `max(formula, least)`. A value that is known only at run time is in it as a symbol, `%name`, which
  /// unlike a size may be negative.
  Dim formula;
  int64_t least = 0;
  /// Set if the first condition is another test than the later ones. The count holds when it is true.
  const Value* guard = nullptr;
  /// Whether some bound could make the counter wrap around before the test fails. The count holds when it does not.
  bool may_overflow = false;

  std::optional<int64_t> constant() const;
  std::string str() const;
};

/// Nothing if the loop is of another kind, or is known not to end before its counter overflows.
std::optional<TripCount> trip_count(const Operation& op);

/// Writes each loop's count into its attribute `trips`.
///
///   while (%i = 0) { yield %i + 1 < 10, %i + 1 }    =>    while {trips = "10"} ...
void annotate_trip_counts(Block& block);

}  // namespace pirogue::tensor
