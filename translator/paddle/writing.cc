#include "translator/paddle/writing.h"

#include <algorithm>

#include "dialects/cf/lists.h"
#include "dialects/cf/ops.h"
#include "pir/builder.h"
#include "pir/inference.h"
#include "pir/walk.h"

namespace pirogue {
namespace {

/// The value that a list flows into through this use.
const Value* successor(const Use& use) {
  const Operation* owner = use.user->has(Trait::Terminator) ? use.user->parent() : use.user;
  if (!owner) return nullptr;
  return owner->result(owner->has(Trait::Loop) ? use.index - 1 : owner->has(Trait::Branch) ? use.index : 0);
}

bool is_unranked(const Value* value) { return value->type().is_tensor() && !value->type().has_rank(); }

bool has_unranked(Block& body) {
  bool found = false;
  walk(body, [&](const Operation& op) { found |= std::ranges::any_of(op.results(), is_unranked); });
  return found;
}

void trust_declared_sizes(Program& program) {
  std::vector<Facts> before;
  for (Value* input : program.inputs()) {
    before.push_back(input->facts());
    input->set_facts({type_to_declare(program, input)});
  }
  if (!try_infer_types(program.body())) return;
  for (Value* input : program.inputs()) input->set_facts(before[input->index()]);
  infer_types(program.body());
}

/// The likely placeholder among the values that join in `result`: a loop's initial one, or the lower-ranked branch's.
Use likely_placeholder(const Value* result) {
  Operation& op = *result->producer();
  if (op.has(Trait::Loop)) return {&op, result->index() + 1};
  const auto rank_in = [&](size_t region_index) {
    const Type& type = op.region(region_index).terminator().operand(result->index())->type();
    return type.has_rank() ? type.rank() : -1;
  };
  return {&op.region(rank_in(0) < rank_in(1) ? 0 : 1).terminator(), result->index()};
}

}  // namespace

std::string FreshNames::like(const std::string& hint) {
  std::string name = hint;
  while (name.empty() || !take(name)) name = fmt::format("{}_{}", hint.empty() ? "tmp" : hint, count_++);
  return name;
}

Type type_to_declare(const Value* value) {
  const Type empty = cf::list_of({});
  for (const Use& use : value->type() == empty ? value->uses() : std::vector<Use>{}) {
    const Value* next = successor(use);
    if (next && cf::is_list(next->type())) return type_to_declare(next);
  }
  return value->type() == empty ? cf::list_of(Type::unranked(DType::F32)) : value->type();
}

Shape open_shape(const Type& type) {
  Shape shape;
  for (const Dim& size : type.has_rank() ? type.dims() : Dims{Dim::unknown()}) {
    shape.push_back(size.is_constant() ? size.value() : -1);
  }
  return shape;
}

Type type_to_declare(const Program& program, const Value* input) {
  if (!input->type().has_rank()) fail("the input {} must be a tensor of known rank", input->name());
  Dims dims = input->type().dims();
  const Shape declared = program.declared_shape(input->index()).value_or(Shape{});
  for (size_t axis = 0; axis < std::min(dims.size(), declared.size()); ++axis) {
    if (declared[axis] >= 0) dims[axis] = declared[axis];
  }
  return input->type().with_dims(std::move(dims));
}

void settle_ranks(Program& program) {
  if (!has_unranked(program.body())) return;
  trust_declared_sizes(program);
  // Hide the placeholders from inference one at a time, and restore them at the end.
  Operation& unset = Builder(program.body().front()).create(cf::kUnsetOp, {});
  std::vector<std::pair<Use, Value*>> hidden;
  for (const Trait kind : {Trait::Loop, Trait::Branch}) {
    for (Operation* op : ops_with(kind, program.body())) {
      for (const Value* result : op->results()) {
        if (!is_unranked(result)) continue;
        const Use use = likely_placeholder(result);
        Value* placeholder = use.user->operand(use.index);
        use.user->set_operand(use.index, unset.result());
        if (!try_infer_types(program.body()) && result->type().is_tensor()) {
          hidden.emplace_back(use, placeholder);
          continue;
        }
        use.user->set_operand(use.index, placeholder);
        infer_types(program.body());
      }
    }
  }
  for (const auto& [use, placeholder] : hidden) use.user->set_operand(use.index, placeholder);
  unset.erase();
}

}  // namespace pirogue
