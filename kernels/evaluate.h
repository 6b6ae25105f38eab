#pragma once

#include "kernels/registry.h"

namespace pirogue {

/// Whether `evaluate` can compute `op`.
bool can_evaluate(const KernelRegistry& registry, const Operation& op);

/// Computes one op at once, with the fallback back end.
std::vector<Tensor> evaluate(const KernelRegistry& registry, const Operation& op, const std::vector<Tensor>& operands);

/// Computes the ops of `site` one by one in that way, for shapes that their own kernel declines.
Launch fall_back(const KernelRegistry& registry, const Site& site, const Signature& signature);

/// Runs a host launch for a device's kernel: downloads the inputs that are marked, and uploads the outputs.
Launch through_host(Launch launch, const Signature& signature, std::vector<bool> is_on_device);

}  // namespace pirogue
