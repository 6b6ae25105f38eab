#pragma once

#include "translator/legacy/translator.h"

/// What only training programs have: state, random counters and parameter gradients.
namespace pirogue::legacy {

/// A training program has neither feed nor fetch ops.
bool is_training_program(const ProgramDesc& program);

/// Makes each random op increment the variable `cf::kRandomState`.
void add_random_state(const Context& context, ProgramDesc& program);

/// The op's row. In a training program that is `TYPE_train`, if it exists and the op is not marked `is_test`.
const paddle::Row* row_for(const Context& context, const OpDesc& op, bool is_training);

/// Marks the gradients of persistent variables that `op` has written, unless it belongs to the optimiser.
void mark_parameter_gradients(Translator& t, const OpDesc& op);

/// Turns the persistent variables that were written into state; with `takes_all`, all that have a value. Call it when
/// block 0 has been translated.
void add_state(Translator& t, bool takes_all);

}  // namespace pirogue::legacy
