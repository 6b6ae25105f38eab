#pragma once

#include <functional>

#include "dialects/cf/lists.h"
#include "pir/builder.h"
#include "pir/context.h"

/// Structured control flow: `if`, `while`, their terminators, and the list type.
namespace pirogue::cf {

Dialect dialect();
/// The same without its passes, for what only runs programs.
Dialect ops_alone();

/// Fills a region, and gives what it yields.
using RegionBody = std::function<Values(Builder&)>;

Operation& build_if(Builder& b, Value* condition, const RegionBody& then, const RegionBody& otherwise);

}  // namespace pirogue::cf
