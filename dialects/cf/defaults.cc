#include "dialects/cf/defaults.h"

#include <algorithm>

#include "dialects/cf/ops.h"
#include "dialects/cf/transforms/refine_types.h"
#include "pir/builder.h"
#include "pir/inference.h"
#include "support/text.h"

namespace pirogue::cf {
namespace {

bool is_default(const Use& use) { return use.user->is(kDefaultOp); }

Type with_sizes(const Type& type, const std::map<std::string, Dim>& sizes) {
  if (!type.has_rank()) return type;
  Dims dims = type.dims();
  for (Dim& dim : dims) {
    dim = dim.substitute(
        [&](const std::string& name) { return sizes.contains(name) ? sizes.at(name) : Dim::symbol(name); });
  }
  return type.with_dims(std::move(dims));
}

void infer_default(Inference& c) {
  const Value* input = c.op().operand(0);
  if (c.op().parent()) fail("may not stand in a region");
  if (input->producer()) fail("the operand must be an input of the program");
  if (std::ranges::count_if(input->uses(), is_default) > 1) fail("the input {} has two", quote(input->name()));
  const Type type = Type::of(c.attr(kValueAttr));
  if (!compatible(type, c.tensor(0))) fail("the input {} is {}, not {}", quote(input->name()), c.tensor(0), type);
}

}  // namespace

void add_default_op(Dialect& dialect) {
  dialect.ops.push_back(
      {.name = kDefaultOp, .operands = 1, .attrs = {kValueAttr}, .traits = Trait::Effect, .infer = infer_default});
}

const Operation* default_of(const Value* input) {
  const auto found = std::ranges::find_if(input->uses(), is_default);
  return found == input->uses().end() ? nullptr : found->user;
}

bool has_default(const Value* input) { return default_of(input) != nullptr; }
bool has_defaults(const Program& program) { return std::ranges::any_of(program.inputs(), has_default); }

Program fold_defaults(const Program& program, const std::set<std::string>& fed) {
  Program copy(program.context());
  Builder b(copy.body());
  ValueMap map;
  // Other inputs, such as the gradients of outputs, may have sizes that a folded one gave.
  std::map<std::string, Dim> sizes;
  for (Value* input : program.inputs()) {
    const Operation* fallback = fed.contains(input->name()) ? nullptr : default_of(input);
    if (!fallback) continue;
    map.set(input, b.context().materialize_constant(b, fallback->attr(kValueAttr)));
    map(input)->set_name(input->name());
    for (int64_t axis = 0; input->type().has_rank() && axis < input->type().rank(); ++axis) {
      const auto symbol = input->type().dim(axis).symbol_name();
      if (symbol) sizes.emplace(*symbol, map(input)->type().dim(axis));
    }
  }
  for (Value* input : program.inputs()) {
    if (map(input) != input) continue;
    map.set(input,
            copy.add_input(input->name(), with_sizes(input->type(), sizes), program.declared_shape(input->index())));
  }
  for (const Operation& op : program.body()) {
    if (!op.is(kDefaultOp)) b.clone(op, map);
  }
  copy.set_output_names(program.output_names());
  refine_types(copy.body());
  return copy;
}

}  // namespace pirogue::cf
