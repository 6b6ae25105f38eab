#include "translator/paddle/writing.h"

#include <algorithm>

#include "dialects/cf/lists.h"
#include "pir/inference.h"
#include "pir/walk.h"

namespace pirogue {
namespace {

/// The value that a list goes on to be, through one of its uses.
const Value* successor(const Use& use) {
  const Operation* owner = use.user->has(Trait::Terminator) ? use.user->parent() : use.user;
  if (!owner) return nullptr;
  return owner->result(owner->has(Trait::Loop) ? use.index - 1 : owner->has(Trait::Branch) ? use.index : 0);
}

}  // namespace

std::string FreshNames::like(const std::string& wish) {
  std::string name = wish;
  while (name.empty() || !take(name)) name = fmt::format("{}_{}", wish.empty() ? "tmp" : wish, count_++);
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
  bool is_open = false;
  walk(program.body(), [&](const Operation& op) {
    for (const Value* result : op.results()) is_open |= result->type().is_tensor() && !result->type().has_rank();
  });
  if (!is_open) return;
  std::vector<Facts> before;
  for (Value* input : program.inputs()) {
    before.push_back(input->facts());
    input->set_facts({type_to_declare(program, input)});
  }
  if (!try_infer_types(program.body())) return;
  for (Value* input : program.inputs()) input->set_facts(before[input->index()]);
  infer_types(program.body());
}

}  // namespace pirogue
