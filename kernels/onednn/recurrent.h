#pragma once

#include "kernels/registry.h"

namespace pirogue::onednn {

/// Takes a layer with constant weights, whose sequences all have every step.
std::vector<Operation*> claim_recurrent(Operation& root);
Kernel compile_recurrent(const Site& site);

}  // namespace pirogue::onednn
