#include "executor/passes/op_to_kernel.h"

#include <algorithm>

#include "dialects/attributes.h"
#include "dialects/cf/state.h"
#include "dialects/expr/fusion.h"
#include "dialects/kernel/kernel.h"
#include "dialects/kernel/ops.h"
#include "dialects/tensor/transforms/layouts.h"
#include "dialects/tensor/window.h"
#include "executor/analysis/placement.h"
#include "pir/rewriter.h"
#include "pir/walk.h"

namespace pirogue {
namespace {

struct Claim {
  KernelKey key;
  std::vector<Operation*> ops;
};

/// The rest need no kernel: the runtime does them itself.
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

/// Among the back ends of the device, or of the host.
std::optional<Claim> best_claim(const KernelRegistry& registry, Operation& op, bool on_device) {
  for (const std::string& backend : registry.backends()) {
    const KernelKey key = key_of(op, backend);
    const KernelDef* def = registry.is_on_device(backend) == on_device ? registry.find(key) : nullptr;
    if (!def) continue;
    if (auto ops = def->claim ? def->claim(op) : std::vector{&op}; !ops.empty()) return Claim{key, std::move(ops)};
  }
  return std::nullopt;
}

bool outranks(const KernelRegistry& registry, const std::string& backend, const std::string& other) {
  return std::ranges::find(registry.backends(), backend) < std::ranges::find(registry.backends(), other);
}

/// A back end may compile a region whole only if no better one has taken an op in it, and nothing in it grows.
std::string region_backend(const KernelRegistry& registry, Operation& op) {
  const auto claim = best_claim(registry, op, false);
  bool is_best = claim.has_value();
  walk(op, [&](const Operation& inner) {
    is_best = is_best && !inner.is(kernel::kAppendOp) &&
              (!inner.is(kernel::kCallOp) || !outranks(registry, inner.attr(kBackendAttr), claim->key.backend));
  });
  return is_best ? claim->key.backend : "";
}

/// The key of the best kernel on the host or the device for a fusion that ends in `last`.
std::optional<KernelKey> fusion_key(const KernelRegistry& registry, const Operation& last, bool on_device) {
  for (const std::string& backend : registry.backends()) {
    KernelKey key = {std::string(kFusion), backend, key_of(last, backend).dtype};
    if (registry.is_on_device(backend) == on_device && registry.find(key)) return key;
  }
  return std::nullopt;
}

/// The one that would take `op` if it stood alone, or null.
const KernelDef* device_kernel(const KernelRegistry& registry, Operation& op) {
  if (!computes(op)) return nullptr;
  if (const auto claim = best_claim(registry, op, true)) return registry.find(claim->key);
  const auto key = expr::is_fusible(op) ? fusion_key(registry, op, true) : std::nullopt;
  return key ? registry.find(*key) : nullptr;
}

void expand_composites(Program& program, const KernelRegistry& registry) {
  rewrite(program.body(), [&](Rewriter& b, Operation& op) {
    if (!op.def().expand) return false;
    const auto claim = best_claim(registry, op, registry.device() != nullptr);
    const bool stays_whole = claim && (claim->key.backend != registry.fallback() || registry.backends().size() == 1);
    return !stays_whole && b.replace(op.def().expand(b, op));
  });
}

/// Wraps the ops of a block that the host or the device can take. The device's turn comes first, and the host takes all
/// the rest.
class Chooser {
 public:
  Chooser(const KernelRegistry& registry, const Placement& placement, bool on_device)
      : registry_(registry), placement_(placement), on_device_(on_device) {}

  void wrap_all(Block& block) const {
    wrap_preferred(block);
    // Contractions go next, since they take in their epilogues.
    wrap_ops(block, false);
    wrap_fusions(block);
    wrap_ops(block, true);
  }

 private:
  bool is_offered(const Operation& op) const { return !on_device_ || placement_.is_on_device(op); }

  void wrap(const Claim& claim) const {
    const auto& [name, backend, dtype, layout, operands] = claim.key;
    const std::string device = on_device_ ? registry_.device()->name() : "";
    const auto algorithm = registry_.find(claim.key)->algorithm;
    kernel::wrap(claim.ops, {{kBackendAttr, backend},
                             {kOpAttr, name},
                             {kDtypeAttr, dtype},
                             {kLayoutAttr, layout},
                             {kDeviceAttr, device},
                             {kAlgorithmAttr, algorithm ? algorithm(claim.ops) : ""}});
  }

  /// Wraps each op that could be fused, but has a kernel of its own in a better back end than would fuse it, or one
  /// that packs its operand.
  void wrap_preferred(Block& block) const {
    for (Operation* op : block.snapshot()) {
      if (&op->block() != &block || !expr::is_fusible(*op) || !computes(*op) || !is_offered(*op)) continue;
      const auto claim = best_claim(registry_, *op, on_device_);
      if (!claim || claim->key.backend == registry_.fallback()) continue;
      const auto fusion = fusion_key(registry_, *op, on_device_);
      const auto packs = registry_.find(claim->key)->packs;
      if (!fusion || (packs && packs(*op, 0)) || outranks(registry_, claim->key.backend, fusion->backend)) wrap(*claim);
    }
  }

  void wrap_ops(Block& block, bool with_fusible) const {
    for (Operation* op : block.snapshot()) {
      const bool is_taken = &op->block() != &block;
      if (is_taken || !computes(*op) || !is_offered(*op) || (!with_fusible && expr::is_fusible(*op))) continue;
      if (const auto claim = best_claim(registry_, *op, on_device_)) {
        wrap(*claim);
      } else if (!on_device_) {
        fail("{}: no back end has a kernel for {} on {}", op->describe(), op->name(), key_of(*op, "").dtype);
      }
    }
  }

  bool has_fast_kernel(Operation& op) const {
    const auto own = best_claim(registry_, op, on_device_);
    return own && own->key.backend != registry_.fallback();
  }

  void wrap_fusions(Block& block) const {
    const std::vector<Operation*> ops = block.snapshot();
    const auto may_fuse = [&](const Operation& op) { return expr::is_fusible(op) && is_offered(op); };
    for (const expr::Fusion& fusion :
         expr::find_fusions({ops.begin(), ops.end()}, expr::stated_specialization, may_fuse)) {
      std::vector<Operation*> members;
      for (const Operation* op : fusion.ops) members.push_back(op->result()->producer());
      if (members.size() == 1 && has_fast_kernel(*members[0])) continue;
      if (const auto key = fusion_key(registry_, *members.back(), on_device_)) wrap({*key, members});
    }
  }

  const KernelRegistry& registry_;
  const Placement& placement_;
  bool on_device_;
};

}  // namespace

void expand_plugin_ops(Program& program, const KernelRegistry& registry) {
  rewrite(program.body(), [&](Rewriter& b, const Operation& op) {
    if (op.def().dialect() == "tensor" || op.def().dialect() == "cf") return false;
    if (!op.def().expand && !op.regions().empty()) fail("an op with a region needs an expansion to run");
    const auto has_kernel = [&](const std::string& backend) { return registry.find(key_of(op, backend)) != nullptr; };
    const bool stays =
        !op.def().expand || (op.regions().empty() && std::ranges::any_of(registry.backends(), has_kernel));
    return !stays && b.replace(op.def().expand(b, op));
  });
}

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
  const Device* device = registry.device();
  const auto kernel_of = [&](Operation& op) { return device_kernel(registry, op); };
  const Placement placement = device ? Placement(program, kernel_of, device->runs_control_flow()) : Placement();
  for_each_open_block(program.body(), [&](Block& block) {
    if (device) Chooser(registry, placement, true).wrap_all(block);
    Chooser(registry, placement, false).wrap_all(block);
  });
  for (Operation* op : ops_with(Trait::Branch | Trait::Loop, program.body())) {
    op->set_attr(kBackendAttr, placement.is_on_device(*op) ? "" : region_backend(registry, *op));
    op->set_attr(kDeviceAttr, placement.is_device_flow(*op) ? device->name() : "");
  }
  for (const auto& [name, variable] : cf::state_variables(program)) {
    variable->set_attr(kDeviceAttr, placement.is_on_device(*variable) ? device->name() : "");
  }
}

}  // namespace pirogue
