#pragma once

#include "pir/program.h"

/// The gradients of whole programs.
namespace pirogue::autodiff {

/// The gradient of `x` is named `x@GRAD`, as in Paddle.
inline constexpr std::string_view kGradientSuffix = "@GRAD";

/// Adds an input for the gradient of each float output, and an output for that of each input, weight, state variable
/// or other value that is named. No names means the float inputs that have no default.
void add_gradients(Program& program, const Strings& names);

/// The two halves of such a program, between which a caller may do what it likes.
struct Halves {
  /// Gives the original's outputs, and then what `backward` needs of the call.
  Program forward;
  /// Takes the gradients of the float outputs, and then those values, by their names. Gives the gradients asked for.
  Program backward;
};
/// `lowerings` are passes that replace ops where they stand. They run before it is decided what to save.
Halves split_gradients(const Program& program, const Strings& names, const Strings& lowerings = {});

}  // namespace pirogue::autodiff
