#pragma once

#include <set>

#include "dialects/paddle/paddle.h"
#include "pir/builder.h"
#include "pir/printer.h"
#include "pir/program.h"

/// What the training programs of Paddle's two formats share.
namespace pirogue {

/// In a training program, the row `TYPE_train` replaces `TYPE`, unless the op is marked `is_test`.
inline constexpr std::string_view kTrainingSuffix = "_train";
/// The op `TYPE_grad` computes the gradients of the operands of a `TYPE`.
inline constexpr std::string_view kGradientOpSuffix = "_grad";

/// Adds an `autodiff.gradient` for one forward op, and returns its untyped results, one for each of `inputs`. Those
/// must include all that the op reads, so that differentiation stops at them.
Values request_gradients(Builder& b, const Values& outputs, const Values& seeds, const Values& inputs);

struct PersistentVariable {
  std::string name;
  Type declared;
  /// The constant that the program read for it, and what it holds at the end. Either may be null.
  Value *first = nullptr, *last = nullptr;
};

/// Makes it a state variable if it was read and then written; with `takes_all`, if it has any value. `body` must have
/// its terminator.
void keep_as_state(Block& body, const PersistentVariable& variable, const Weights& weights, bool takes_all);

/// Whether any variable but the counter of random draws lasts from call to call.
bool has_state(const Program& program);
/// The state variables that the forward pass does not read: moments, learning rates and counters.
std::set<std::string> optimizer_variables(const Program& program);

}  // namespace pirogue
