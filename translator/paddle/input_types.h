#pragma once

#include <map>

#include "pir/program.h"

namespace pirogue {

/// Gives the inputs of a program from Paddle their sizes, and then infers every other type. Each input must have its
/// dtype and its declared shape.
///
/// Paddle does not enforce declared sizes, and published models get them wrong, so each becomes a symbol. They are
/// believed only where the program cannot be typed otherwise: first the lengths of short lists of integers, which
/// may decide a rank, and then all.
/// `is_checked` is for a program whose declared sizes Paddle enforces, as it does those of one that is trained.
void settle_input_types(Program& program, bool is_checked = false);

/// Paddle does not enforce declared ranks either. These are the inputs of which no size is believed, in a program that
/// is still in Paddle's ops: lowering builds on the ranks.
Values inputs_of_any_rank(const Program& program);
/// Gives some of those a new rank, and infers every other type again.
void set_input_ranks(Program& program, const std::map<std::string, int64_t>& ranks);

}  // namespace pirogue
