#pragma once

#include "dialects/paddle/terms.h"

namespace pirogue::paddle {

/// `row` for training: it takes and gives `kCounter` too, and has the attribute `seed`.
Row drawing(Row row, std::string_view type);

/// The counter of such an op, once it has run.
inline Term next_counter(Lowering& l) { return term(l, kCounter) + 1; }

/// Whether to keep each element of `x`, of which a share `rate` is dropped. Each `stream` of one op is another.
Term kept_at_random(Lowering& l, const Term& x, const Term& rate, int64_t stream = 0);

}  // namespace pirogue::paddle
