#pragma once

#include "pir/context.h"
#include "pir/program.h"

/// What lasts from one call to the next. `cf.state` gives what a variable holds as the call begins, and `cf.set_state`
/// says what it holds once the call has ended well. Both stand outside all regions, and a variable keeps its type.
namespace pirogue::cf {

/// The variable that counts the random ops which have run. Each takes its seed from it.
inline constexpr std::string_view kRandomState = "@RANDOM_STATE@";

void add_state_ops(Dialect& dialect);

/// The `cf.state` ops, by the names of their variables. Fails if two have one name.
std::map<std::string, Operation*> state_variables(const Program& program);
/// The `cf.set_state` of a variable, or null.
Operation* update_of(const Value* variable);
/// Has the variables that `values` names begin with those. Other names are ignored.
void set_initial_state(Program& program, const NamedTensors& values);
/// Releases the large initial values, for an owner that has a copy of its own.
void forget_initial_state(Program& program);

/// A first value for a variable of a fixed shape.
Tensor zeros_of(const Type& type);
/// `saved`, as a value of `type`. Fails if it is none.
Tensor restored_as(const Type& type, const Tensor& saved);

}  // namespace pirogue::cf
