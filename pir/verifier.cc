#include "pir/verifier.h"

#include <unordered_set>

#include "pir/inference.h"
#include "support/text.h"

namespace pirogue {
namespace {

using Scope = std::unordered_set<const Value*>;

void verify_op(const Operation& op, const Scope& visible) {
  for (size_t i = 0; i < op.operands().size(); ++i) {
    if (!visible.contains(op.operand(i))) fail("operand {} is not defined before this op", i);
  }
  if (op.has(Trait::Terminator) && op.next()) fail("must be the last op of its block");
}

void verify_block(const Block& block, Scope& visible) {
  block.terminator();
  visible.insert(block.arguments().begin(), block.arguments().end());
  for (const Operation& op : block) {
    const auto location = [&] { return op.describe(); };
    with_location(location, [&] { verify_op(op, visible); });
    for (const auto& region : op.regions()) verify_block(*region, visible);
    with_location(location, [&] { verify_results(op, infer(op)); });
    visible.insert(op.results().begin(), op.results().end());
  }
  for (const Value* argument : block.arguments()) visible.erase(argument);
  for (const Operation& op : block) {
    for (const Value* result : op.results()) visible.erase(result);
  }
}

void verify_signature(const Program& program) {
  std::unordered_set<std::string> names;
  for (const Value* input : program.inputs()) {
    if (!names.insert(input->name()).second) fail("two inputs are named {}", quote(input->name()));
    if (!input->type().is_tensor()) fail("input {} must be a tensor, found {}", quote(input->name()), input->type());
  }
  if (program.outputs().size() != program.output_names().size()) {
    fail("the program names {} outputs and returns {}", program.output_names().size(), program.outputs().size());
  }
  for (size_t i = 0; i < program.outputs().size(); ++i) {
    const Type& type = program.outputs()[i]->type();
    if (!type.is_tensor()) fail("output {} must be a tensor, found {}", quote(program.output_names()[i]), type);
  }
}

}  // namespace

void verify_results(const Operation& op, const std::vector<Facts>& inferred) {
  if (inferred.size() != op.results().size()) fail("gives {} results, not {}", inferred.size(), op.results().size());
  for (const Value* result : op.results()) {
    const Type& type = inferred[result->index()].type;
    if (!compatible(type, result->type())) fail("result {} is {}, not {}", result->index(), type, result->type());
  }
}

void verify(const Program& program) {
  Scope visible;
  verify_block(program.body(), visible);
  verify_signature(program);
}

}  // namespace pirogue
