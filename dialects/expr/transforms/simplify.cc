#include "dialects/expr/transforms/simplify.h"

#include <algorithm>

#include "dialects/expr/index_algebra.h"
#include "dialects/expr/ops.h"
#include "dialects/expr/statements.h"
#include "pir/cleanup.h"
#include "pir/rewriter.h"
#include "pir/walk.h"

namespace pirogue::expr {
namespace {

using Kind = Dim::Parts::Kind;

int depth_of(const Block& block) { return block.parent() ? 1 + depth_of(block.parent()->block()) : 0; }

/// A scalar, and the nesting depth of its innermost operand.
struct Built {
  Value* value;
  int depth;
};

// Operands are taken from the outside in, so that partial results can leave the inner loops.
Built build(Builder& b, const IndexAlgebra& algebra, const Dim& dim) {
  if (dim.is_constant()) return {index(b, dim.value()), 0};
  const auto [kind, operands] = dim.parts();
  if (kind == Kind::Leaf) {
    Value* leaf = algebra.value_of(dim.str());
    return {leaf, depth_of(*leaf->block())};
  }
  std::vector<Built> parts;
  for (const Dim& operand : operands) parts.push_back(build(b, algebra, operand));
  if (kind != Kind::Quotient) std::ranges::stable_sort(parts, {}, &Built::depth);
  const OpName name = kind == Kind::Sum        ? kAddOp
                      : kind == Kind::Product  ? kMulOp
                      : kind == Kind::Quotient ? kDivOp
                      : kind == Kind::Min      ? kMinOp
                                               : kMaxOp;
  Built total = parts[0];
  for (const Built& part : std::span(parts).subspan(1)) {
    total = {b(name, {total.value, part.value}), std::max(total.depth, part.depth)};
  }
  return total;
}

void normalize_indices(Block& kernel) {
  IndexAlgebra algebra;
  for (Operation* op : all_ops(kernel)) {
    if (op->results().size() == 1 && algebra.is_transparent(op->result())) continue;
    Builder b(*op);
    for (size_t i = 0; i < op->operands().size(); ++i) {
      if (algebra.is_transparent(op->operand(i))) {
        op->set_operand(i, build(b, algebra, algebra.of(op->operand(i))).value);
      }
    }
  }
}

// Arithmetic cannot fail, so it may leave a branch too. A buffer that leaves a loop serves each trip in turn.
void hoist(Block& kernel) {
  for (Operation* op : all_ops(kernel)) {
    const bool stays = !op->regions().empty() || op->has(Trait::Terminator | Trait::Effect);
    if (stays && !op->is(kAllocOp)) continue;
    Block* home = &kernel;
    for (const Value* operand : op->operands()) {
      if (depth_of(*operand->block()) > depth_of(*home)) home = operand->block();
    }
    if (home != &op->block()) op->move_before(*home->ancestor_of(*op));
  }
}

void remove_unused(Block& block) {
  const std::vector<Operation*> ops = block.snapshot();
  for (size_t i = ops.size(); i-- > 0;) {
    for (const auto& region : ops[i]->regions()) remove_unused(*region);
    if (is_dead(*ops[i])) ops[i]->erase();
  }
}

}  // namespace

void tidy(Block& kernel) {
  remove_unused(kernel);
  hoist(kernel);
  eliminate_common_subexpressions(kernel);
  simplify(kernel);
  walk(kernel, [](Operation& op) { op.set_origin({}); });
}

void simplify_loops(Block& kernel) {
  // Equal sizes must be one value before they can be one symbol.
  tidy(kernel);
  normalize_indices(kernel);
  tidy(kernel);
}

}  // namespace pirogue::expr
