#pragma once

#include "pir/printer.h"
#include "pir/program.h"

namespace pirogue::legacy {

/// Serialises a program that was legalised for Paddle 2. Its persistent variables are added to `weights`.
std::string bytes_of(const Program& program, Weights& weights);

}  // namespace pirogue::legacy
