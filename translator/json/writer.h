#pragma once

#include "pir/printer.h"
#include "pir/program.h"

namespace pirogue::json {

/// Serialises a program that was legalised for Paddle 3. Its parameters are added to `weights`.
std::string text_of(const Program& program, Weights& weights);

}  // namespace pirogue::json
