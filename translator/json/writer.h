#pragma once

#include <set>

#include "pir/printer.h"
#include "pir/program.h"

namespace pirogue::json {

/// Serialises a program that was legalised for Paddle 3. Its parameters and state are added to `weights`. The
/// variables in `optimizer_state` enter by `data` ops, and the others as parameters.
std::string text_of(const Program& program, Weights& weights, const std::set<std::string>& optimizer_state);

}  // namespace pirogue::json
