#include "executor/op_to_kernel.h"

#include <algorithm>

#include "dialects/expr/transforms/fuse_elementwise.h"
#include "dialects/kernel/kernel.h"
#include "dialects/tensor/transforms/layouts.h"
#include "dialects/tensor/window.h"
#include "pir/rewriter.h"
#include "pir/walk.h"

namespace pirogue {
namespace {

struct Claim {
  KernelKey key;
  std::vector<Operation*> ops;
};

/// The rest are the interpreter's own business.
bool computes(const Operation& op) {
  return !op.has(Trait::Constant | Trait::View) && op.def().dialect() != "kernel" && op.def().dialect() != "cf";
}

/// Whether a back end other than the fallback has a kernel for `key`, whichever back end that names.
bool is_accelerated(const KernelRegistry& registry, KernelKey key) {
  return std::ranges::any_of(registry.backends(), [&](const std::string& backend) {
    key.backend = backend;
    return backend != registry.fallback() && registry.find(key);
  });
}

std::optional<Claim> best_claim(const KernelRegistry& registry, Operation& op) {
  for (const bool specialists : {true, false}) {
    for (const std::string& backend : registry.backends()) {
      const KernelKey key = key_of(op, backend);
      const KernelDef* def = registry.find(key);
      if (!def || def->is_specialist != specialists) continue;
      if (auto ops = def->claim ? def->claim(op) : std::vector{&op}; !ops.empty()) return Claim{key, std::move(ops)};
    }
  }
  return std::nullopt;
}

void expand_composites(Program& program, const KernelRegistry& registry) {
  rewrite(program.body(), [&](Rewriter& b, Operation& op) {
    if (!op.def().expand) return false;
    const auto claim = best_claim(registry, op);
    const bool stays_whole = claim && (claim->key.backend != registry.fallback() || registry.backends().size() == 1);
    return !stays_whole && b.replace(op.def().expand(b, op));
  });
}

void wrap_ops(Program& program, const KernelRegistry& registry, bool with_elementwise) {
  for_each_open_block(program.body(), [&](Block& block) {
    for (Operation* op : block.snapshot()) {
      const bool is_taken = &op->block() != &block;
      if (is_taken || !computes(*op) || (op->def().formula && !with_elementwise)) continue;
      const auto claim = best_claim(registry, *op);
      if (!claim) fail("{}: no back end has a kernel for {} on {}", op->describe(), op->name(), key_of(*op, "").dtype);
      const auto& [name, backend, dtype, layout] = claim->key;
      kernel::wrap(claim->ops, {{"backend", backend}, {"op", name}, {"dtype", dtype}, {"layout", layout}});
    }
  });
}

}  // namespace

void assign_layouts(Program& program, const KernelRegistry& registry) {
  tensor::make_channels_last(program, [&](const Operation& op) {
    KernelKey key = key_of(op, "");
    if (is_accelerated(registry, key)) return false;
    key.layout = tensor::kChannelsLast;
    return is_accelerated(registry, key);
  });
}

void choose_kernels(Program& program, const KernelRegistry& registry) {
  expand_composites(program, registry);
  wrap_ops(program, registry, false);
  const auto can_map = [&](const Value* value) {
    return is_accelerated(registry, {.op = "expr.map", .dtype = value->dtype()});
  };
  expr::fuse_elementwise(program.body(), [&](const Operation& op) {
    return can_map(op.result()) && std::ranges::all_of(op.operands(), can_map);
  });
  wrap_ops(program, registry, true);
  for (Operation* op : ops_with(Trait::Branch | Trait::Loop, program.body())) {
    const auto claim = best_claim(registry, *op);
    op->set_attr("backend", claim ? claim->key.backend : "");
  }
}

}  // namespace pirogue
