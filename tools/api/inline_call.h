#pragma once

#include <map>

#include "pir/program.h"

namespace pirogue {

/// Frees a program of what holds only for its own inputs' types: the choice of kernels, and folded sizes.
void prepare_callee(Program& callee);

struct Inlined {
  Values outputs;
  /// Of each state variable that is among the arguments.
  std::map<std::string, Value*> next_values;
};

/// Adds to the end of `block` a copy of `callee`, which is in its context, on `arguments`: its inputs and state
/// variables, by name. If it fails, it has built nothing.
Inlined inline_call(Block& block, const Program& callee, const std::map<std::string, Value*>& arguments);

/// Leaves one op for each weight, and for each op on weights alone, however many calls have copied them. So what is
/// folded from a weight, or saved, is there once too.
///
///   if %c { %a = constant W; ... }    =>    %a = constant W
///   %b = constant W                         if %c { ... }
void share_weights(Program& program);

}  // namespace pirogue
