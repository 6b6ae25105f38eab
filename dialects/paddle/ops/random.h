#pragma once

#include "dialects/paddle/terms.h"

namespace pirogue::paddle {

/// The variant of `row` that draws: it also takes and returns `kCounter`, and has the attribute `seed`.
Row drawing(Row row, std::string_view type, Spelling spelling = {"-", "-"});

/// The counter after such an op.
Term next_counter(Lowering& l);

/// Uniform in [0, 1), in f64. Each `stream` of one op is independent.
Term uniform_draws(Lowering& l, const Term& shape, int64_t stream = 0);

/// A dropout mask for `x`, false with probability `rate`.
Term kept_at_random(Lowering& l, const Term& x, const Term& rate, int64_t stream = 0);

}  // namespace pirogue::paddle
