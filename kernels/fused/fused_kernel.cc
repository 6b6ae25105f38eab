#include "kernels/fused/fused_kernel.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "dialects/expr/expr.h"
#include "dialects/kernel/ops.h"
#include "pir/walk.h"

namespace pirogue::fused {
namespace {

class FusedKernel {
 public:
  FusedKernel(Site site, PieceCompiler compile) : site_(std::move(site)), compile_(std::move(compile)) {}

  Launch prepare(const Signature& signature) {
    const auto key = specialize(site_, signature.values);
    return key ? launch_pieces(site_, pieces_for(*key, signature.values), signature) : Launch();
  }

 private:
  std::shared_ptr<const Pieces> pieces_for(const SiteSpecialization& key, const KnownFacts& facts) {
    const expr::SpecializationOf specialization_of = [&](const Value* value) {
      return expr::specialize(facts.at(value).type);
    };
    const std::scoped_lock lock(mutex_);
    if (const auto found = compiled_.find(key); found != compiled_.end()) return found->second;
    Pieces pieces;
    for (const expr::Fusion& fusion : fusions_of(site_, specialization_of)) {
      pieces.push_back(compile_(fusion, specialization_of));
    }
    return compiled_[key] = std::make_shared<Pieces>(std::move(pieces));
  }

  Site site_;
  PieceCompiler compile_;
  std::mutex mutex_;
  std::map<SiteSpecialization, std::shared_ptr<const Pieces>> compiled_;
};

}  // namespace

std::optional<SiteSpecialization> specialize(const Site& site, const KnownFacts& facts) {
  SiteSpecialization all;
  for (const Operation* op : site.ops) {
    std::vector<expr::Specialization>& own = all.emplace_back();
    for (size_t i = 0; i <= op->operands().size(); ++i) {
      const bool is_result = i == op->operands().size();
      if (!is_result && op->def().is_size_operand(i)) continue;
      const Type& type = facts.at(is_result ? op->result() : op->operand(i)).type;
      if (product(type.dims()) == 0) return std::nullopt;
      own.push_back(expr::specialize(type));
    }
  }
  return all;
}

std::vector<expr::Fusion> fusions_of(const Site& site, const expr::SpecializationOf& specialization_of) {
  return expr::find_fusions(site.ops, specialization_of, [](const Operation&) { return true; });
}

Launch launch_pieces(const Site& site, const std::shared_ptr<const Pieces>& pieces, const Signature& signature) {
  Addresses addresses(site, signature.values);
  std::vector<Step> steps;
  for (const Piece& piece : *pieces) steps.push_back(piece(signature, addresses));
  const auto run = [pieces, steps](const Call& call) {
    for (const Step& step : steps) step(call);
  };
  return {run, addresses.scratch_bytes()};
}

Kernel compile_fusion(const Site& site, PieceCompiler compile) {
  return [kernel = std::make_shared<FusedKernel>(site, std::move(compile))](const Signature& signature) {
    return kernel->prepare(signature);
  };
}

KernelDef for_unranked_reductions(KernelDef fusion, OpName reduction) {
  fusion.op = reduction;
  fusion.claim = [](Operation& op) {
    return !op.result()->type().has_rank() && expr::can_lower_reduction(op) ? std::vector{&op}
                                                                            : std::vector<Operation*>{};
  };
  return fusion;
}

std::shared_ptr<Context> loop_context() {
  thread_local std::weak_ptr<Context> in_use;
  if (auto context = in_use.lock()) return context;
  auto context = std::make_shared<Context>();
  context->add(expr::ops_alone());
  in_use = context;
  return context;
}

void for_each_loop_kernel(const Program& program, expr::Reuse reuse,
                          const std::function<void(const std::string&, const Operation&, expr::LoopKernel&)>& visit) {
  const auto context = loop_context();
  const auto has_rank = [](const Operation* op) { return op->result()->type().has_rank(); };
  size_t count = 0;
  walk(program.body(), [&](const Operation& call) {
    if (!call.is(kernel::kCallOp) || call.attr(kOpAttr) != kFusion) return;
    const Site site = site_of(call);
    if (!std::ranges::all_of(site.ops, has_rank)) return;
    for (const expr::Fusion& fusion : expr::find_fusions(site.ops, expr::stated_specialization)) {
      expr::LoopKernel kernel = expr::to_loops(fusion, expr::stated_specialization, *context, reuse);
      visit(fmt::format("kernel_{}", count++), call, kernel);
    }
  });
}

}  // namespace pirogue::fused
