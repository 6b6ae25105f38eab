#pragma once

#include <set>

#include "pir/context.h"
#include "pir/program.h"

/// Inputs that a call may leave out. `cf.default` says what such an input then holds. No pass or kernel takes that
/// op: a program is compiled for the inputs that are fed.
namespace pirogue::cf {

void add_default_op(Dialect& dialect);

/// Its `cf.default`, or null.
const Operation* default_of(const Value* input);
bool has_default(const Value* input);
bool has_defaults(const Program& program);
/// A copy with no defaults. Those inputs that are not `fed` have become constants of the same names.
Program fold_defaults(const Program& program, const std::set<std::string>& fed = {});

}  // namespace pirogue::cf
