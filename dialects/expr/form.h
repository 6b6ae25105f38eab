#pragma once

#include <functional>

#include "pir/operation.h"

namespace pirogue::expr {

/// As much of a shape as generated code is specialised for: its rank, which sizes are 1, and a last size that is too
/// short for a vector. Every other size is `kOpen`, and is given when the code runs.
using Form = Ints;
inline constexpr int64_t kOpen = 0, kLongestFixedSize = 4;

using FormOf = std::function<Form(const Value*)>;

/// What is not known of `type` is taken to be no 1, and an unknown rank to be one axis.
Form form_of(const Type& type);
inline Form stated_form(const Value* value) { return form_of(value->type()); }

/// `form`, with every size but 1 open. Tensors that are broadcast together and agree in this have one shape.
Form ones_of(Form form);

}  // namespace pirogue::expr
