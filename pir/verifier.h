#pragma once

#include "pir/program.h"

namespace pirogue {

/// Fails, naming the op, unless every value is defined before it is used, every block ends in its only
/// terminator, and every op accepts its operands and could give its stated results.
void verify(const Program& program);

/// Fails unless `inferred` could be the stated results of `op`.
void verify_results(const Operation& op, const std::vector<Facts>& inferred);

}  // namespace pirogue
