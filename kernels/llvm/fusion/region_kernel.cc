#include "kernels/llvm/fusion/region_kernel.h"

#include <algorithm>

#include "dialects/expr/expr.h"
#include "dialects/expr/transforms/legalize.h"
#include "dialects/expr/transforms/simplify.h"
#include "dialects/kernel/ops.h"
#include "dialects/tensor/tensor.h"
#include "kernels/declined.h"
#include "kernels/llvm/fusion/fused_kernel.h"
#include "kernels/llvm/fusion/region_lowering.h"
#include "kernels/llvm/fusion/region_ops.h"
#include "pir/walk.h"

namespace pirogue::jit {
namespace {

/// About what the code of one region takes, with its pages rounded up.
constexpr size_t kCodeBytes = size_t{32} << 10;
/// These bound the time to lower a region, and to compile it.
constexpr int64_t kMaxOps = 2048, kMaxInstructions = 4096;

bool is_tensor(const Value* value) { return value->type().is_tensor(); }

// A size that depends on data or on a trip would cost a compilation for each of its values.
bool has_stable_shape(const Value* value) {
  return value->type().is_none() ||
         (value->type().has_rank() && std::ranges::none_of(value->type().dims(), &Dim::is_unknown));
}

std::vector<Operation*> claim(Operation& op) {
  bool fits = std::ranges::all_of(values_read(op), has_stable_shape) && std::ranges::all_of(op.results(), is_tensor);
  int64_t count = 0;
  walk(op, [&](const Operation& inner) {
    const bool is_structure =
        inner.has(Trait::Constant | Trait::Terminator | Trait::Branch | Trait::Loop) || inner.is(kernel::kCallOp);
    fits = fits && (is_structure || (has_lowering(inner) && ++count <= kMaxOps)) &&
           std::ranges::all_of(inner.operands(), is_tensor);
  });
  return fits ? std::vector{&op} : std::vector<Operation*>();
}

/// Of the arithmetic, for 64-byte registers whatever the CPU, so that every machine compiles the same regions.
int64_t instruction_count(Block& kernel) {
  int64_t count = 0;
  walk(kernel, [&](const Operation& op) {
    if (!expr::meaning_of(op)) return;
    const int64_t lanes = std::max<int64_t>(expr::lanes_of(op.operand(0)), 1);
    count += op.is(expr::kCallOp) ? lanes : (lanes * static_cast<int64_t>(size_of(op.operand(0)->dtype())) + 63) / 64;
  });
  return count;
}

Launch prepare(const Site& site, const Signature& signature) {
  // Other threads may be running the program, so its own context must not change.
  Context context;
  context.add(expr::dialect());
  context.add(tensor::dialect());
  Program kernel(context);
  RegionData data = lower_region(site, signature, kernel);
  expr::simplify_loops(kernel.body());
  expr::legalize(kernel.body());
  if (instruction_count(kernel.body()) > kMaxInstructions) return {};

  auto run = [function = compile_loops(kernel), data, buffers = std::vector<void*>()](const Call& call) mutable {
    RegionStatus status = {};
    buffers.assign({&status, const_cast<std::atomic<bool>*>(call.limits->interrupt)});
    for (const void* input : call.inputs) buffers.push_back(const_cast<void*>(input));
    for (void* output : call.outputs) buffers.push_back(output);
    for (const Tensor& constant : data.constants) buffers.push_back(constant.data());
    data.sizes[0] = call.limits->max_trips;
    data.sizes[1] = call.trips_made;
    function(buffers.data(), data.sizes.data());
    if (status.failure >= 0) data.failures[status.failure](status.fault, *call.limits);
  };
  return {.run = std::move(run), .held_bytes = kCodeBytes, .output_shapes = data.output_shapes};
}

Kernel compile_region(const Site& site) {
  return [site](const Signature& signature) -> Launch {
    try {
      return prepare(site, signature);
    } catch (const Declined&) {
      return {};
    }
  };
}

}  // namespace

KernelDef region_kernel(std::string op) {
  return {.op = std::move(op),
          .dtypes = {kAllDTypes.begin(), kAllDTypes.end()},
          .compile = compile_region,
          .claim = claim,
          // It loads the constants once it knows that the region is small.
          .packs = [](const Operation&, size_t) { return true; }};
}

}  // namespace pirogue::jit
