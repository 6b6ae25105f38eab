#pragma once

#include <cstdint>
#include <string>

#include "executor/executable.h"

namespace pirogue::test {

/// The text of a valid program that ends, with nested control flow, views and in-place updates. Its values stay
/// small and vary smoothly with its inputs, so that back ends can be compared.
std::string random_program(uint64_t seed, int steps = 16);

/// Inputs for any such program. `rows` is at least 1.
NamedTensors random_program_inputs(uint64_t seed, int64_t rows);

}  // namespace pirogue::test
