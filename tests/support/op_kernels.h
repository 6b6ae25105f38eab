#pragma once

#include "tests/support/oracle.h"

namespace pirogue::test {

/// `expect_like_reference` for `body`, which defines `results`. The answers must also be the same, bit for bit, on one
/// thread and on three; and close inside a branch.
void expect_sound_kernel(const std::string& inputs, const std::string& body, const Strings& results,
                         const std::string& kernel, const std::vector<NamedTensors>& calls, Tolerance tolerance);

}  // namespace pirogue::test
