#include "dialects/tensor/transforms/symbolic_sizes.h"

#include <algorithm>

#include "dialects/tensor/ops.h"
#include "pir/inference.h"

namespace pirogue::tensor {

SymbolicSizes::SymbolicSizes(Block& block) { visit(block); }

const Facts& SymbolicSizes::facts(const Value* value) const {
  const auto found = refined_.find(value);
  return found == refined_.end() ? value->facts() : found->second;
}

void SymbolicSizes::visit(Block& block) {
  for (const Value* argument : block.arguments()) name_unknowns(argument, argument->facts());
  for (const Operation& op : block) {
    for (const auto& region : op.regions()) visit(*region);
    std::vector<Facts> operands, results;
    for (const Value* operand : op.operands()) operands.push_back(facts(operand));
    const auto is_refined = [&](const Value* operand) { return refined_.contains(operand); };
    try {
      if (op.def().dialect() == kDialect && std::ranges::any_of(op.operands(), is_refined)) {
        results = infer(op, operands);
      }
    } catch (const Error&) {
      // The op fails if it ever runs, and is left to say so.
      results.clear();
    }
    for (const Value* result : op.results()) {
      name_unknowns(result, results.empty() ? result->facts() : results[result->index()]);
    }
  }
}

void SymbolicSizes::name_unknowns(const Value* value, Facts facts) {
  if (!facts.type.is_tensor() || !facts.type.has_rank()) return;
  Dims dims = facts.type.dims();
  for (Dim& dim : dims) {
    // No symbol of a program is spelt so.
    if (dim.is_unknown()) dim = Dim::symbol(fmt::format("?{}", symbol_count_++));
  }
  facts.type = facts.type.with_dims(std::move(dims));
  if (facts.type != value->type() || facts.elements != value->facts().elements) {
    refined_.emplace(value, std::move(facts));
  }
}

}  // namespace pirogue::tensor
