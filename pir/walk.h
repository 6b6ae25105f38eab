#pragma once

#include <functional>

#include "pir/operation.h"

namespace pirogue {

/// Visits every op under `block` in program order, each before the ops in its regions. `visit` must not erase.
void walk(Block& block, const std::function<void(Operation&)>& visit);
/// Visits the ops in the regions of `op`, but not `op` itself.
void walk(const Operation& op, const std::function<void(Operation&)>& visit);

/// The ops that `walk` visits, for a pass that adds or moves some.
std::vector<Operation*> all_ops(Block& block);

/// Visits `block` and the blocks under it that passes may change, inner ones first.
void for_each_open_block(Block& block, const std::function<void(Block&)>& visit);

/// The ops under `block`, outside sealed regions, that have `trait`; those in a region come before its owner.
std::vector<Operation*> ops_with(Trait trait, Block& block);

/// The values that the regions of `op` read from outside it, each once, in order of first use.
Values captured_values(const Operation& op);

/// The operands of `op`, then the values that it captures.
Values values_read(const Operation& op);

/// Makes the ops under `region` read `inner` where they read `outer`.
void replace_uses_inside(const Block& region, const Value* outer, Value* inner);

/// The weights among the attributes of the ops under `block`.
std::vector<Weight> weights_in(Block& block);

/// Whether `op`, or any op inside it, has an effect.
bool has_effect(const Operation& op);

}  // namespace pirogue
