#pragma once

#include "dialects/paddle/terms.h"

namespace pirogue::paddle {

/// The training variant of `row`: it also takes and returns `kCounter`, and has the attribute `seed`.
Row drawing(Row row, std::string_view type);

/// The counter after such an op.
inline Term next_counter(Lowering& l) { return term(l, kCounter) + 1; }

/// A dropout mask for `x`, false with probability `rate`. Each `stream` of one op is independent.
Term kept_at_random(Lowering& l, const Term& x, const Term& rate, int64_t stream = 0);

}  // namespace pirogue::paddle
