#pragma once

#include <string>
#include <vector>

#include "tests/support/engines.h"

namespace pirogue::test {

/// Ops that take the mean %y of %x, in which `{0}` stands for the number of terms.
struct LongSumCase {
  std::string name, input, ops;
};
std::vector<LongSumCase> long_sums();

/// Expects the mean of so many equal terms to be that term, to four digits.
void expect_no_drift(const LongSumCase& sum, const Strings& backends, int64_t terms);

}  // namespace pirogue::test
