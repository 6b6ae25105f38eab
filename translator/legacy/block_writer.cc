#include "translator/legacy/block_writer.h"

#include <algorithm>

#include "dialects/cf/lists.h"
#include "dialects/cf/ops.h"
#include "dialects/paddle/export/signature_choice.h"

namespace pirogue::legacy {
namespace {

using paddle::Signature;

Strings list_of(const std::set<std::string>& names) { return {names.begin(), names.end()}; }

}  // namespace

BlockWriter::BlockWriter(Shared& shared, BlockWriter* outer)
    : shared_(shared), top_(outer ? outer->top_ : *this), desc_(*shared.desc.add_blocks()) {
  desc_.set_index(shared.desc.blocks_size() - 1);
  desc_.set_parent(outer ? outer->desc_.index() : -1);
}

VarDesc& BlockWriter::declare(const std::string& name, VarKind kind) {
  declared_.insert(name);
  VarDesc& var = *desc_.add_vars();
  var.set_name(name);
  var.mutable_type()->set_kind(kind);
  return var;
}

VarDesc& BlockWriter::declare(const std::string& name, const Type& type) {
  const bool is_list = cf::is_list(type);
  VarDesc& var = declare(name, is_list ? kArray : kDense);
  TensorDesc& tensor =
      *(is_list ? var.mutable_type()->mutable_array() : var.mutable_type()->mutable_dense())->mutable_tensor();
  const Type& held = is_list ? type.parameters()[0] : type;
  tensor.set_dtype(static_cast<int>(paddle::code_of_dtype(held.dtype())));
  for (const int64_t size : open_shape(held)) tensor.add_dims(size);
  return var;
}

std::string BlockWriter::temporary(const std::string& hint, const Type& type) {
  return declare(shared_.names.like(hint), type).name();
}

std::string BlockWriter::define(const Value* value) {
  const auto reserved = shared_.reserved.find(value);
  const std::string name = reserved == shared_.reserved.end() ? shared_.names.like(value->name()) : reserved->second;
  return shared_.variables[value] = declare(name, type_to_declare(value)).name();
}

std::string BlockWriter::scope_variable() { return declare(shared_.names.like("scope"), kStepScopes).name(); }

void BlockWriter::note(std::set<std::string>& outer_names, const Strings& names) const {
  for (const std::string& name : names) {
    if (!declared_.contains(name)) outer_names.insert(name);
  }
}

OpDesc& BlockWriter::add(const std::string& type, const Slots& inputs, const Slots& outputs,
                         const Attributes& attributes) {
  OpDesc& op = *desc_.add_ops();
  op.set_type(type);
  for (const auto& [slot, names] : inputs) {
    add_input(op, slot, names);
    note(outer_reads_, names);
  }
  for (const auto& [slot, names] : outputs) {
    add_output(op, slot, names);
    note(outer_writes_, names);
  }
  for (const auto& [name, value] : attributes) add_attr(op, name, value, name == "sub_block" ? "block" : "");
  return op;
}

void BlockWriter::add_ops(const Block& block) {
  for (const Operation& op : block) {
    if (op.has(Trait::Constant)) {
      top_.add_weight(shared_.variables[op.result()] = shared_.names.like(op.result()->name()),
                      *op.result()->constant());
    } else if (op.is(cf::kListNewOp)) {
      define(op.result());
    } else if (op.has(Trait::Branch)) {
      add_branch(op);
    } else if (op.has(Trait::Loop)) {
      add_loop(op);
    } else if (!op.has(Trait::Terminator)) {
      with_location([&] { return op.describe(); },
                    [&] { add_by_signature(op, signature_for(op, paddle::Era::Paddle2).value()); });
    }
  }
}

void BlockWriter::add_weight(const std::string& name, const Weight& value) {
  shared_.weights[name] = value;
  declare(name, Type::of(value)).set_persistable(true);
}

void BlockWriter::add_by_signature(const Operation& op, const Signature& signature) {
  shared_.offsets.check_operands(op);
  shared_.offsets.follow(op);
  const auto variables_in = [&](std::string_view slot) {
    Strings names;
    for (const Value* value : paddle::operands_in(op, slot)) names.push_back(variable_of(value));
    return names;
  };
  const paddle::Row& row = *signature.row;
  Slots inputs, outputs;
  for (const Signature::Operand& operand : signature.operands) {
    const std::string_view slot = operand.slots[0].name;
    if (!paddle::find_attr(row, slot) && std::ranges::count(row.outputs, slot) == 0) {
      inputs.emplace_back(slot, variables_in(slot));
    }
  }
  for (const Signature::Result& result : signature.results) {
    // An output that is also an input slot is changed in place.
    Strings names = variables_in(result.replaces.empty() ? result.slot : result.replaces);
    const Values values = paddle::results_in(op, result.slot);
    if (cf::is_list(op.result()->type()) && !names.empty()) {
      note(outer_reads_, {shared_.variables[op.result()] = names[0]});
    } else if (!values.empty()) {
      names.clear();
      for (const Value* value : values) names.push_back(define(value));
    }
    while (values.empty() && names.size() < (result.is_list ? op.operands().size() : 1)) {
      names.push_back(temporary(std::string(result.slot), Type::unranked(result.dtype.value_or(op.result()->dtype()))));
    }
    outputs.emplace_back(result.slot, std::move(names));
  }
  OpDesc& added = add(std::string(row.type), inputs, outputs);
  for (const auto& [name, wire, source, inert] : signature.attrs) {
    if (const Strings hidden = variables_in(name); !hidden.empty()) {
      add_attr(added, name, hidden, hidden.size() == 1 ? "variable" : "variables");
      note(outer_reads_, hidden);
    } else if (inert && inert.kind() == Attribute::Kind::String) {
      add_attr(added, name, paddle::code_of_dtype(op.operand(0)->dtype()));
    } else {
      add_attr(added, name, inert ? inert : op.attr(source), wire);
    }
  }
}

/// Returns the variables that hold the block's results.
Strings BlockWriter::add_conditional_block(const Block& region, const std::string& condition) {
  BlockWriter inner(shared_, this);
  inner.add_ops(region);
  Strings results;
  for (const Value* value : region.terminator().operands()) {
    inner.assign(variable_of(value), results.emplace_back(temporary(value->name(), type_to_declare(value))));
  }
  add("conditional_block", {{"Cond", {condition}}, {"Input", list_of(inner.outer_reads_)}},
      {{"Out", list_of(inner.outer_writes_)}, {"Scope", {scope_variable()}}},
      {{"sub_block", inner.desc_.index()}, {"is_scalar_condition", true}});
  return results;
}

// Emits the same pattern as Paddle's `cond`, which other tools recognise.
void BlockWriter::add_branch(const Operation& op) {
  const Type& type = op.operand(0)->type();
  const std::string condition = variable_of(op.operand(0)), opposite = temporary("not", type),
                    mask = temporary("mask", type.with_dtype(DType::I32));
  const Strings if_true = add_conditional_block(op.region(0), condition);
  add("logical_not", {{"X", {condition}}}, {{"Out", {opposite}}});
  const Strings if_false = add_conditional_block(op.region(1), opposite);
  add("cast", {{"X", {condition}}}, {{"Out", {mask}}},
      {{"in_dtype", paddle::code_of_dtype(DType::Bool)}, {"out_dtype", paddle::code_of_dtype(DType::I32)}});
  for (const Value* result : op.results()) {
    add("select_input", {{"X", {if_false[result->index()], if_true[result->index()]}}, {"Mask", {mask}}},
        {{"Out", {define(result)}}});
  }
}

// The condition and each carried value get one variable, which the body assigns at its end.
void BlockWriter::add_loop(const Operation& op) {
  Strings carried = {temporary("condition", op.operand(0)->type())};
  for (const Value* result : op.results()) {
    carried.push_back(shared_.variables[op.region().argument(result->index())] = define(result));
  }
  for (size_t i = 0; i < carried.size(); ++i) assign(variable_of(op.operand(i)), carried[i]);

  BlockWriter inner(shared_, this);
  inner.add_ops(op.region());
  Strings next;
  for (const Value* value : op.region().terminator().operands()) {
    const std::string& source = variable_of(value);
    const bool is_overwritten_first = std::ranges::find(carried, source) < carried.begin() + std::ssize(next);
    next.push_back(is_overwritten_first ? inner.temporary(source, type_to_declare(value)) : source);
    if (is_overwritten_first) inner.assign(source, next.back());
  }
  for (size_t i = 0; i < carried.size(); ++i) {
    if (next[i] != carried[i]) inner.assign(next[i], carried[i]);
  }
  inner.outer_reads_.insert(carried.begin() + 1, carried.end());
  add("while", {{"Condition", {carried[0]}}, {"X", list_of(inner.outer_reads_)}},
      {{"Out", list_of(inner.outer_writes_)}, {"StepScopes", {scope_variable()}}},
      {{"sub_block", inner.desc_.index()}, {"is_test", true}});
}

}  // namespace pirogue::legacy
