#pragma once

#include "kernels/registry.h"
#include "pir/program.h"

namespace pirogue {

/// Expands each op of another dialect than `tensor` and `cf` that no back end has a kernel for. It comes early, so that
/// every optimisation sees the pieces.
void expand_plugin_ops(Program& program, const KernelRegistry& registry);

/// Puts channels last for each op whose best kernel wants them there.
void assign_layouts(Program& program, const KernelRegistry& registry);

/// Wraps each op that computes, inside regions too, in a `kernel.call` for the best back end that claims it.
/// Composites that only the fallback knows are expanded, and element-wise ops that no kernel took in are fused.
/// A branch or a loop that a back end offers to compile whole is marked with its name, and one that the device is
/// to run with the device's.
void choose_kernels(Program& program, const KernelRegistry& registry);

}  // namespace pirogue
