#pragma once

#include "dialects/expr/to_loops.h"
#include "dialects/tensor/ops.h"
#include "kernels/fused/addresses.h"
#include "kernels/registry.h"
#include "pir/context.h"

namespace pirogue::fused {

using Step = std::function<void(const Call&)>;
/// One fusion, compiled for one specialisation. It outlives the steps that it makes, each for one set of shapes.
using Piece = std::function<Step(const Signature&, Addresses&)>;
using Pieces = std::vector<Piece>;
using PieceCompiler = std::function<Piece(const expr::Fusion&, const expr::SpecializationOf&)>;

/// For each op of a site: the specialisation of each operand that holds data, and then of its result.
using SiteSpecialization = std::vector<std::vector<expr::Specialization>>;

/// Absent if a tensor is empty.
std::optional<SiteSpecialization> specialize(const Site& site, const KnownFacts& facts);
/// Those that `site` is computed as, in order.
std::vector<expr::Fusion> fusions_of(const Site& site, const expr::SpecializationOf& specialization_of);
/// Runs one piece after another.
Launch launch_pieces(const Site& site, const std::shared_ptr<const Pieces>& pieces, const Signature& signature);

/// The kernel for a fused subgraph.
///
/// Code is generated when a call first shows a new specialisation, and serves all its dynamic sizes. If the call
/// broadcasts a value that the types did not, the subgraph may run as several fusions.
Kernel compile_fusion(const Site& site, PieceCompiler compile);

/// Adapts the kernel for fusions to a reduction of unknown rank, which is never fused.
KernelDef for_unranked_reductions(KernelDef fusion, OpName reduction = tensor::kReduceOp);

/// The calling thread's own context with just the `expr` dialect, so that any thread can build loops.
std::shared_ptr<Context> loop_context();

/// Visits the fusions of a program at the stage `kernel`, as loops specialised for their static types. Those with an
/// unknown rank are left out.
void for_each_loop_kernel(
    const Program& program, expr::Reuse reuse,
    const std::function<void(const std::string& name, const Operation& call, expr::LoopKernel&)>& visit);

}  // namespace pirogue::fused
