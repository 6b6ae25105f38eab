#pragma once

#include <functional>

#include "pir/operation.h"

namespace pirogue::expr {

/// Turns the element-wise ops that `may_fuse` accepts into `expr.map` ops, each of which takes in the producers
/// that only it reads. A producer of another shape stays out, since broadcasting would repeat its work.
void fuse_elementwise(Block& block, const std::function<bool(const Operation&)>& may_fuse);

}  // namespace pirogue::expr
