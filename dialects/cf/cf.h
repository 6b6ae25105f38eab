#pragma once

#include <functional>

#include "pir/builder.h"
#include "pir/context.h"

/// Structured control flow: `if`, `while`, their terminators, and the list type.
namespace pirogue::cf {

Dialect dialect();

/// The type of a list of tensors. `element` is `none` for a list that is known to be empty.
Type list_of(Type element);
bool is_list(const Type& type);

/// Fills a region, and gives what it yields.
using RegionBody = std::function<Values(Builder&)>;

Operation& build_if(Builder& b, Value* condition, const RegionBody& then, const RegionBody& otherwise);

}  // namespace pirogue::cf
