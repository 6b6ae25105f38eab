#include "executor/analysis/likely_shapes.h"

#include <algorithm>

#include "dialects/attributes.h"

namespace pirogue {
namespace {

constexpr int64_t kGuessedSize = 64;

/// A branch may not be taken, and a loop that has a back end runs as one kernel.
bool is_sure_to_run(const Operation& op) {
  const Operation* parent = op.parent();
  return !parent || (parent->has(Trait::Loop) && parent->attr(kBackendAttr).empty() && is_sure_to_run(*parent));
}

}  // namespace

LikelyShapes::LikelyShapes(const Program& program, const NamedTensors& inputs) {
  for (const Value* input : program.inputs()) {
    for (int64_t axis = 0; input->type().has_rank() && axis < input->type().rank(); ++axis) {
      if (const auto symbol = input->type().dim(axis).symbol_name()) {
        symbols_[*symbol] = inputs.at(input->name()).shape()[axis];
      }
    }
  }
}

std::optional<Signature> LikelyShapes::signature_for(const Operation& call, const Site& site, bool guesses) const {
  if (!is_sure_to_run(call)) return std::nullopt;
  const auto evaluated = [&](Dims dims) {
    for (Dim& dim : dims) {
      dim = dim.substitute(
          [&](const std::string& symbol) { return symbols_.contains(symbol) ? symbols_.at(symbol) : Dim::unknown(); });
    }
    return dims;
  };
  std::vector<Facts> inputs;
  for (const Value* input : site.inputs) {
    const auto& [type, elements] = input->facts();
    if (!type.has_rank()) return std::nullopt;
    Dims dims = evaluated(type.dims());
    if (const auto open = std::ranges::find_if(dims, &Dim::is_unknown); guesses && open != dims.end()) {
      *open = kGuessedSize;
    }
    if (!constant_values(dims)) return std::nullopt;
    inputs.push_back({type.with_dims(std::move(dims)), elements ? std::optional(evaluated(*elements)) : std::nullopt});
  }
  const auto has_its_sizes = [&](const Signature& signature, const Operation* op) {
    return std::ranges::all_of(op->def().size_operands, [&](size_t i) {
      if (i >= op->operands().size()) return true;
      const auto& elements = signature.values.at(op->operand(i)).elements;
      return elements && constant_values(*elements);
    });
  };
  Signature signature = signature_of(site, std::move(inputs));
  const bool is_concrete = std::ranges::all_of(site.ops, [&](const Operation* op) {
    return has_its_sizes(signature, op) && signature.values.at(op->result()).type.static_shape();
  });
  return is_concrete ? std::optional(std::move(signature)) : std::nullopt;
}

}  // namespace pirogue
