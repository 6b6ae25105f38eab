#pragma once

#include "kernels/registry.h"
#include "pir/program.h"

namespace pirogue {

/// Expands each op of another dialect than `tensor` and `cf` that no back end has a kernel for. It comes early, so that
/// every optimisation sees the pieces.
///
///     %y = demo.gap %x    =>    %y = reduce %x {kind = "mean", axes = [2, 3]}
void expand_plugin_ops(Program& program, const KernelRegistry& registry);

/// Layout assignment: puts channels last for each op whose best kernel wants them there.
///
///     %y = conv %x, %w    =>    %y = transpose (conv (transpose %x), %w {layout = "nhwc"})
void assign_layouts(Program& program, const KernelRegistry& registry);

/// Wraps each op that computes, inside regions too, in a `kernel.call` for the best back end that claims it.
/// Composites that only the fallback knows are expanded, and element-wise ops that no kernel took in are fused.
/// A branch or a loop that a back end offers to compile whole is marked with its name, and one that the device is
/// to run with the device's.
///
///     %h = matmul %x, %w          %r = call {backend = "llvm", op = "tensor.matmul"} { matmul, relu }
///     %r = relu %h          =>    %y = call {backend = "llvm", op = "fusion"} { reduce, sqrt }
///     %y = sqrt (reduce %r)
void choose_kernels(Program& program, const KernelRegistry& registry);

}  // namespace pirogue
