#pragma once

#include <map>
#include <string>

#include "pir/program.h"

namespace pirogue {

/// The version that the text form is written in. Every earlier one must stay readable.
inline constexpr int64_t kFormatVersion = 1;

/// Weights, under the keys by which a text refers to them.
using Weights = std::map<std::string, Weight>;

struct PrintedProgram {
  std::string text;
  Weights weights;
};

/// `weights_id`, unless empty, ties the text to the weights file that is written with it.
PrintedProgram print(const Program& program, std::string_view weights_id = {});

/// A block alone, with no names or origins: equal text means equal computation.
std::string print_structure(const Block& block);

}  // namespace pirogue
