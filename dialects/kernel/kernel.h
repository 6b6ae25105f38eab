#pragma once

#include <vector>

#include "pir/context.h"
#include "pir/operation.h"

/// Chosen kernels. `kernel.call` names one, and holds in its region the ops that it computes: they are its
/// meaning, they give its result types, and they read their operands from the enclosing block.
namespace pirogue::kernel {

Dialect dialect();
/// The same without its passes, for what only runs programs.
Dialect ops_alone();

/// Whether `op` gives its operand again in other memory: on the same side, on the device, or on the host.
bool is_copy(const Operation& op);

/// The ops that a call computes.
std::vector<const Operation*> ops_of(const Operation& call);

/// For people: `onednn f32 conv + add + relu`.
std::string describe_choice(const Operation& call);

/// The operands of `ops` that none of them produces, in order and with repeats. So the inputs of a kernel begin
/// with the operands of its first op.
Values inputs_of(const std::vector<const Operation*>& ops);

/// Moves `ops` into a new call that stands where the last did. Its results are the last op's, after any others that
/// are read outside, which must be after that place.
Operation& wrap(const std::vector<Operation*>& ops, const Attributes& choice);

/// Dissolves every call under `block` into its ops, and drops the copies, so that the choice can be made anew.
void unwrap_all(Block& block);

}  // namespace pirogue::kernel
