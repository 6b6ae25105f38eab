#pragma once

#include <functional>

#include "pir/operation.h"

namespace pirogue::expr {

/// The sizes of a tensor that generated code is specialised for, with `kDynamic` for those that it takes at run time.
using Specialization = Ints;
inline constexpr int64_t kDynamic = 0, kMaxFixedSize = 4;

using SpecializationOf = std::function<Specialization(const Value*)>;

/// Fixes the rank, the sizes that are 1, and a last size that is too short for a vector. An unknown size is assumed not
/// to be 1, and an unknown rank to be one axis.
Specialization specialize(const Type& type);
inline Specialization stated_specialization(const Value* value) { return specialize(value->type()); }

/// Makes every size but 1 dynamic. Tensors that are broadcast together and agree in this have the same shape.
Specialization ones_of(Specialization sizes);

}  // namespace pirogue::expr
