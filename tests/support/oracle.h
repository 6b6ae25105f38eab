#pragma once

#include <string>
#include <vector>

#include "executor/executable.h"
#include "tests/support/matchers.h"

namespace pirogue::test {

/// Runs `calls` in order on one executable with the back end of `kernel`, then the first again, and holds each to plain
/// `reference`. Expects that `kernel` is among the choices (see `kernel_choices`), and that it takes each call's shapes
/// and does not fall back.
void expect_like_reference(const std::string& text, const std::string& kernel, const std::vector<NamedTensors>& calls,
                           Tolerance tolerance);

/// Random inputs for a text, with the symbols in its input types bound to `sizes`.
NamedTensors random_inputs(const std::string& text, const std::map<std::string, int64_t>& sizes, uint64_t seed = 1);

}  // namespace pirogue::test
