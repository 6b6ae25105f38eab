#include "dialects/expr/transforms/fuse_elementwise.h"

#include <algorithm>
#include <unordered_set>

#include "dialects/expr/expr.h"
#include "pir/rewriter.h"
#include "pir/walk.h"

namespace pirogue::expr {
namespace {

/// Bounds the time to compile one kernel, and the registers that it needs.
constexpr size_t kMaxOpsInGroup = 48;

/// In program order. Only the last op's result is read outside.
using Group = std::vector<Operation*>;
using Filter = std::function<bool(const Operation&)>;

bool has_shape_of(const Value* value, const Value* other) {
  return value->type() == other->type().with_dtype(value->dtype());
}

Group grow_group(Operation& root, const Filter& may_fuse) {
  Group group = {&root};
  const auto in_group = [&](const Operation* op) { return std::ranges::count(group, op) > 0; };
  // A producer is looked at again as each of its users joins, so the last one lets it in.
  for (size_t i = 0; i < group.size(); ++i) {
    for (const Value* operand : group[i]->operands()) {
      Operation* producer = operand->producer();
      if (group.size() < kMaxOpsInGroup && producer && &producer->block() == &root.block() && !in_group(producer) &&
          may_fuse(*producer) && has_shape_of(operand, root.result()) &&
          std::ranges::all_of(operand->uses(), in_group, &Use::user)) {
        group.push_back(producer);
      }
    }
  }
  std::ranges::sort(group, [](const Operation* a, const Operation* b) { return a->is_before(*b); });
  return group;
}

void replace_with_map(const Group& group) {
  Rewriter rewriter(*group.back());
  Operation& map = rewriter.start("expr.map", {});
  Builder b(map.region());
  Values inputs;
  ValueMap element_of;
  for (const Operation* op : group) {
    for (Value* operand : op->operands()) {
      if (element_of(operand) != operand) continue;
      if (const Tensor* constant = operand->constant(); constant && constant->shape().empty()) {
        element_of.set(operand, b("expr.constant", {}, {{"value", *constant}}));
      } else {
        inputs.push_back(operand);
        element_of.set(operand, map.region().add_argument(Type::scalar(operand->dtype())));
      }
    }
    element_of.set(op->result(), build_formula(b, *op, element_of(op->operands())));
  }
  b.create("expr.yield", {element_of(group.back()->result())});
  map.set_operands(inputs);
  rewriter.replace(Builder::finish(map).result());
}

}  // namespace

void fuse_elementwise(Block& block, const Filter& may_fuse) {
  const Filter fusible = [&](const Operation& op) { return op.def().formula && may_fuse(op); };
  std::vector<Group> groups;
  for_each_open_block(block, [&](Block& inner) {
    std::unordered_set<const Operation*> grouped;
    for (Operation* op = &inner.terminator(); op; op = op->previous()) {
      if (grouped.contains(op) || !op->is_used() || !fusible(*op)) continue;
      const Group& group = groups.emplace_back(grow_group(*op, fusible));
      grouped.insert(group.begin(), group.end());
    }
  });
  for (const Group& group : groups) replace_with_map(group);
}

}  // namespace pirogue::expr
