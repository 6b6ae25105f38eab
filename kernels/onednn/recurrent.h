#pragma once

#include "kernels/registry.h"

namespace pirogue::onednn {

/// Takes an op with constant weights, whose sequences all have every step.
std::vector<Operation*> claim_recurrent(Operation& root);
bool is_recurrent_weight(const Operation& op, size_t operand);
Kernel compile_recurrent(const Site& site);

}  // namespace pirogue::onednn
