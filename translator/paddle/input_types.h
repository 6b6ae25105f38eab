#pragma once

#include <map>

#include "pir/program.h"

namespace pirogue {

/// Sets the input types of a Paddle program, and infers all others. Each input needs its dtype and declared shape.
///
/// Paddle does not enforce declared sizes, and published models get them wrong, so each becomes a symbol. They are
/// trusted only if the program cannot be typed otherwise: first the lengths of short integer lists, which may decide a
/// rank, and then all. `is_checked` trusts them from the start, as Paddle does in training.
void settle_input_types(Program& program, bool is_checked = false);

/// The inputs whose rank may change, since Paddle does not enforce declared ranks either: those with no trusted size.
/// Empty once the program is lowered, because lowering depends on the ranks.
Values inputs_of_any_rank(const Program& program);
/// Gives some of those a new rank, and infers every other type again.
void set_input_ranks(Program& program, const std::map<std::string, int64_t>& ranks);

}  // namespace pirogue
