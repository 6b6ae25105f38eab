#include "executor/op_to_kernel.h"

#include <algorithm>

#include "dialects/expr/fusion.h"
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

void wrap(const Claim& claim) {
  const auto& [name, backend, dtype, layout] = claim.key;
  kernel::wrap(claim.ops, {{"backend", backend}, {"op", name}, {"dtype", dtype}, {"layout", layout}});
}

void wrap_ops(Block& block, const KernelRegistry& registry, bool with_fusible) {
  for (Operation* op : block.snapshot()) {
    const bool is_taken = &op->block() != &block;
    const bool may_fuse = expr::is_fusible(*op) || op->has(Trait::Normalizes);
    if (is_taken || !computes(*op) || (may_fuse && !with_fusible)) continue;
    const auto claim = best_claim(registry, *op);
    if (!claim) fail("{}: no back end has a kernel for {} on {}", op->describe(), op->name(), key_of(*op, "").dtype);
    wrap(*claim);
  }
}

/// A normalisation's own kernel is a little faster than a generated one, but not than two passes over memory.
void expand_normalizations_beside_formulas(Block& block, const KernelRegistry& registry) {
  const auto is_formula = [&](const Operation* op) { return op && &op->block() == &block && op->def().formula; };
  for (Operation* op : block.snapshot()) {
    if (!op->has(Trait::Normalizes) || !is_accelerated(registry, {std::string(kFusion), "", op->result()->dtype()})) {
      continue;
    }
    if (is_formula(op->operand(0)->producer()) || is_formula(op->result()->sole_user())) {
      Rewriter b(*op);
      b.replace(op->def().expand(b, *op));
    }
  }
}

/// Empty for an op that stands alone and has a fast kernel of its own.
std::optional<Claim> claim_fusion(const KernelRegistry& registry, std::vector<Operation*> ops) {
  if (const auto own = ops.size() == 1 ? best_claim(registry, *ops[0]) : std::nullopt;
      own && own->key.backend != registry.fallback()) {
    return std::nullopt;
  }
  for (const std::string& backend : registry.backends()) {
    const KernelKey key = {std::string(kFusion), backend, key_of(*ops.back(), backend).dtype};
    if (registry.find(key)) return Claim{key, std::move(ops)};
  }
  return std::nullopt;
}

void wrap_fusions(Block& block, const KernelRegistry& registry) {
  const std::vector<Operation*> ops = block.snapshot();
  for (const expr::Fusion& fusion : expr::find_fusions({ops.begin(), ops.end()}, expr::stated_form)) {
    std::vector<Operation*> members;
    for (const Operation* op : fusion.ops) members.push_back(op->result()->producer());
    if (const auto claim = claim_fusion(registry, members)) wrap(*claim);
  }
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
  for_each_open_block(program.body(), [&](Block& block) {
    // Layers go first, since they take in the element-wise ops after them.
    wrap_ops(block, registry, false);
    expand_normalizations_beside_formulas(block, registry);
    wrap_fusions(block, registry);
    wrap_ops(block, registry, true);
  });
  for (Operation* op : ops_with(Trait::Branch | Trait::Loop, program.body())) {
    const auto claim = best_claim(registry, *op);
    op->set_attr("backend", claim ? claim->key.backend : "");
  }
}

}  // namespace pirogue
