#pragma once

#include <set>

#include "pir/program.h"

/// The weights of a source program under their names in its file, and their passage to state variables and back.
namespace pirogue {

/// The named constants and defaults of floats that the program reads. A name with two values is left out.
std::map<std::string, Weight> named_weights(const Program& program);
/// The names among those of the means and variances of its batch norms.
std::set<std::string> norm_statistics(const Program& program);

/// Makes these weights state variables, and gives those of a half type f32 if `widens`.
void weights_to_state(Program& program, const std::set<std::string>& names, bool widens);
/// Has each batch norm use the statistics of its batch, and update its running ones, which become state variables.
void train_batch_norms(Program& program);

/// Makes each state variable a constant, and drops its update. The random counter stays.
void state_to_weights(Program& program);
/// Replaces some weights. A float of another width is rounded.
void set_weights(Program& program, const NamedTensors& values);

}  // namespace pirogue
