#include "kernels/llvm/fusion/region_kernel.h"

#include <algorithm>

#include "dialects/cf/ops.h"
#include "dialects/expr/expr.h"
#include "dialects/expr/transforms/legalize.h"
#include "kernels/llvm/fusion/region_generator.h"
#include "kernels/llvm/jit/jit.h"
#include "pir/walk.h"

namespace pirogue::jit {
namespace {

/// About what the code of one region takes, with its pages rounded up.
constexpr size_t kCodeBytes = size_t{32} << 10;

void for_each_op_in(const Operation& op, const std::function<void(const Operation&)>& visit) {
  for (const auto& region : op.regions()) walk(*region, visit);
}

bool is_tensor(const Value* value) { return value->type().is_tensor(); }

// A size that depends on data or on a trip would cost a compilation for each of its values.
bool has_settled_shape(const Value* value) {
  return value->type().is_none() ||
         (value->type().has_rank() && std::ranges::none_of(value->type().dims(), &Dim::is_unknown));
}

std::vector<Operation*> claim(Operation& op) {
  bool fits = std::ranges::all_of(values_read(op), has_settled_shape) && std::ranges::all_of(op.results(), is_tensor);
  for_each_op_in(op, [&](const Operation& inner) {
    fits = fits && can_generate(inner) && std::ranges::all_of(inner.operands(), is_tensor);
  });
  return fits ? std::vector{&op} : std::vector<Operation*>();
}

/// `origin` names `op` in errors. An op of an expansion has no parent to ask.
void add_substitute(const Operation& op, const std::string& origin, Substitutes& substitutes) {
  if (!op.def().expand && !op.def().formula) return;
  Block& block = *(substitutes[&op] = std::make_unique<Block>(op.context()));
  if (!op.def().expand) {
    expr::build_formula_block(block, op);
    return expr::legalize(block);
  }
  Builder b(block);
  b.set_origin(origin);
  b.create(cf::kYieldOp, op.def().expand(b, op));
  walk(block, [&](const Operation& inner) { add_substitute(inner, origin, substitutes); });
}

Launch prepare(const Site& site, const Substitutes& substitutes, const Signature& signature) {
  RegionData data;
  const auto code =
      compile([&](llvm::Module& module) { return generate_region(site, signature, substitutes, module, data); });
  const auto run = [code, data](const Call& call) {
    RegionCall arguments = {call.inputs.data(),     call.outputs.data(),    data.parameters.data(),
                            call.limits->interrupt, call.limits->max_trips, call.trips_made};
    if (const int64_t failure = reinterpret_cast<RegionFunction>(code->entry)(&arguments)) {
      data.failures[failure - 1](arguments.detail, *call.limits);
    }
  };
  return {.run = run, .held_bytes = kCodeBytes, .output_shapes = data.output_shapes};
}

Kernel compile_region(const Site& site) {
  const auto substitutes = std::make_shared<Substitutes>();
  for_each_op_in(site.root(), [&](const Operation& op) { add_substitute(op, op.parent()->describe(), *substitutes); });
  return [site, substitutes](const Signature& signature) -> Launch {
    try {
      return prepare(site, *substitutes, signature);
    } catch (const Declined&) {
      return {};
    }
  };
}

}  // namespace

KernelDef region_kernel(std::string op) {
  return {
      .op = std::move(op), .dtypes = {kAllDTypes.begin(), kAllDTypes.end()}, .compile = compile_region, .claim = claim};
}

}  // namespace pirogue::jit
