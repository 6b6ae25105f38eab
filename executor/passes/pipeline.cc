#include "executor/passes/pipeline.h"

#include <algorithm>

#include "dialects/tensor/transforms/quantize_layers.h"
#include "executor/analysis/buffer_assignment.h"
#include "executor/passes/appends.h"
#include "executor/passes/evaluate_loops.h"
#include "executor/passes/fold_constants.h"
#include "executor/passes/fuse_quantized.h"
#include "executor/passes/insert_copies.h"
#include "executor/passes/insert_transfers.h"
#include "executor/passes/op_to_kernel.h"
#include "executor/passes/schedule.h"
#include "executor/passes/updates.h"

namespace pirogue {
namespace {

struct Step {
  Stage stage;
  bool is_needed;
  Strings passes;
};

/// The passes that ask to join the pipeline, by the pass that they follow.
using Followers = std::multimap<std::string, std::string>;

Followers followers_in(const Context& context) {
  Followers followers;
  for (const auto& [name, pass] : context.passes()) {
    if (!pass.after.empty()) {
      with_location("the pass " + name, [&] { followers.emplace(context.pass(pass.after).name, pass.name); });
    }
  }
  return followers;
}

void append(const std::string& pass, Followers& waiting, Strings& passes) {
  passes.push_back(pass);
  for (auto next = waiting.lower_bound(pass); next != waiting.end() && next->first == pass;
       next = waiting.lower_bound(pass)) {
    append(waiting.extract(next).mapped(), waiting, passes);
  }
}

void check(const Precision& precision) {
  const auto& [dtype, bits, keep_float] = precision;
  if (dtype != DType::F32 && dtype != DType::I8 && !is_half(dtype)) fail("the precision cannot be {}", dtype);
  if (bits != 0 && bits != 4 && bits != 8) fail("weights are quantised to 4 or 8 bits, not {}", bits);
  if (!keep_float.empty() && !precision.quantizes()) fail("layers are to be kept in float, but nothing is quantised");
}

}  // namespace

void add_executor_passes(Context& context, const KernelRegistry& registry) {
  const auto with_registry = [&](void (*run)(Program&, const KernelRegistry&)) {
    return [run, &registry](Program& program) { run(program, registry); };
  };
  context.add(PassDef{"fold-constants", "Compute what depends on no input", with_registry(fold_constants)});
  context.add(PassDef{"expand-plugin-ops", "Replace the plug-ins' ops that have no kernel by their expansions",
                      with_registry(expand_plugin_ops)});
  context.add(PassDef{"evaluate-loops", "Run the short loops that depend on no input", with_registry(evaluate_loops)});
  context.add(PassDef{"side-by-side", "Group independent kernels that cannot fill the cores",
                      with_registry(group_side_by_side)});
  context.add(
      PassDef{"assign-layouts", "Put channels last where the best kernel wants them", with_registry(assign_layouts)});
  context.add(PassDef{"append-in-place", "Give room to the carried tensors that grow", with_registry(append_in_place)});
  context.add(PassDef{"insert-compactions", "Make a tensor with room dense for the readers that need that",
                      with_registry(insert_compactions)});
  context.add(PassDef{"fuse-quantized", "Have layers read quantised weights and activations as they are",
                      with_registry(fuse_quantized)});
  context.add(PassDef{"sink-dequantizes", "Dequantise an activation where it is read", sink_dequantizes});
  context.add(PassDef{"op-to-kernel", "Choose a back end and a kernel for each op", with_registry(choose_kernels)});
  context.add(PassDef{"insert-transfers", "Copy each value that is read across the host and a device",
                      with_registry(insert_transfers)});
  context.add(
      PassDef{"insert-copies", "Copy a value that is still needed before an op takes over its memory", insert_copies});
  context.add(PassDef{"schedule", "Order the kernels for the lowest peak memory", schedule_for_memory});
  context.add(PassDef{"sink-updates", "Set the state last, so that the parts of an update can fuse", sink_updates});
  context.add(
      PassDef{"order-updates", "Put last what changes the state, so that it may do so in place", order_updates});
  context.add(PassDef{"plan-memory", "Bufferize, and show the buffer of each result",
                      [](Program& program) { BufferAssignment(program).annotate(program); }});
}

Strings passes_to(const Context& context, Stage stage, const CompileOptions& options) {
  using enum Stage;
  check(options.precision);
  const DType precision = options.precision.dtype;
  const std::vector<Step> steps = {
      // A file's choice of kernels was made for another machine, and its types are only claims.
      {Tensor, true, {"unwrap-kernels", "refine-types", "expand-gradients", "lower-paddle", "expand-plugin-ops"}},
      {Tensor, false, {"tie-embeddings", "fold-shapes", "fold-constants", "simplify", "raise-activations", "dce"}},
      {Tensor,
       false,
       {"evaluate-loops", "unroll-loops", "refine-types", "fold-shapes", "fold-constants", "simplify", "dce"}},
      {Tensor, false, {"refine-types", "fold-scales", "fold-constants", "simplify", "cse", "dce", "raise-composites"}},
      {Tensor, false, {"hoist-selections", "simplify", "cse"}},
      {Tensor, false, {"gather-one-hots"}},
      {Tensor, false, {"cheapen-layers", "fold-constants", "cheapen-layers", "fold-scales", "fold-constants", "dce"}},
      {Tensor, true, options.precision.quantizes() ? Strings{"quantize-layers"} : Strings{}},
      {Tensor, true, is_half(precision) ? Strings{fmt::format("lower-to-{}", precision)} : Strings{}},
      {Tensor, false, {"hoist-invariants", "cse", "count-trips"}},
      {Kernel,
       false,
       {"fuse-quantized", "raise-attention", "cse", "assign-layouts", "sink-transposes", "fold-constants", "simplify",
        "cse", "dce"}},
      {Kernel, true, {"refine-types", "sink-updates"}},
      {Kernel, false, {"sink-dequantizes", "repeat-centring", "append-in-place"}},
      {Kernel, true, {"op-to-kernel", "insert-transfers", "insert-compactions"}},
      {Plan, true, {"order-updates"}},
      {Plan, false, {"schedule", "side-by-side"}},
      {Plan, true, {"insert-copies", "plan-memory"}},
  };
  const auto is_disabled = [&](const std::string& pass) {
    return std::ranges::count(options.disabled_passes, pass) > 0;
  };
  Followers followers = followers_in(context);
  std::erase_if(followers, [&](const auto& entry) { return is_disabled(entry.second); });
  Strings passes;
  for (const Step& step : steps) {
    for (const std::string& pass : step.passes) {
      if (is_disabled(pass) && step.is_needed) fail("no program can run without the pass {}", pass);
      if (step.stage > stage || is_disabled(pass) || !(options.optimize || step.is_needed)) continue;
      append(pass, followers, passes);
    }
  }
  return passes;
}

PassManager configured(const Context& context, const Strings& passes, const CompileOptions& options) {
  PassManager manager(context, passes);
  if (!options.precision.quantizes()) return manager;
  return manager.configure("quantize-layers", [precision = options.precision](Program& program) {
    tensor::quantize_layers(program, precision);
  });
}

}  // namespace pirogue
