#include "translator/legacy/translator.h"

#include <algorithm>

#include "dialects/paddle/paddle.h"
#include "dialects/tensor/tensor.h"
#include "pir/program.h"
#include "pir/text.h"
#include "translator/legacy/control_flow.h"

namespace pirogue::legacy {
namespace {

constexpr std::string_view kHole = "@EMPTY@";

bool is_feed_or_fetch(const std::string& type) { return type == "feed" || type == "fetch"; }

/// Paddle ignores attributes that an op does not define, but those that its own optimiser adds change the result.
void refuse_if_fused(const AttrDesc& attr, const Attribute& value) {
  const std::string &name = attr.name(), text = value.str();
  const bool fuses = (name.starts_with("fuse_") || name.starts_with("fused_")) && !name.ends_with("_threshold") &&
                     !name.ends_with("_scale");
  const bool is_off = text == "false" || text == "0" || text == "0.0" || text == "[]" || text == "\"\"";
  if ((fuses && !is_off) || (name == "mkldnn_data_type" && text == "\"int8\"")) {
    fail("{} = {} is not supported", name, text);
  }
}

void refuse_unknown_inputs(const OpDesc& op, const paddle::Row& row) {
  const auto refuse_unknown = [&](const std::string& slot, bool is_filled) {
    if (is_filled && std::ranges::count(row.inputs, slot) == 0) fail("the input {} is not supported", quote(slot));
  };
  for (const OpDesc::Slot& slot : op.inputs()) refuse_unknown(slot.name(), slot.variables_size() > 0);
  for (const AttrDesc& attr : op.attrs()) refuse_unknown(attr.name(), !variables_of(attr).empty());
}

struct Operands {
  Strings slots;
  Values values;
};

Operands operands_of(Translator& t, const OpDesc& op, const paddle::Row& row) {
  Operands operands;
  for (const std::string_view slot : row.inputs) {
    const AttrDesc* attr = find_attr(op, slot);
    const bool is_changed = std::ranges::count(row.outputs, slot) > 0;
    for (const std::string& name : attr         ? variables_of(*attr)
                                   : is_changed ? outputs_in(op, slot)
                                                : inputs_in(op, slot)) {
      if (name == kHole) continue;
      operands.slots.emplace_back(slot);
      operands.values.push_back(t.read(name));
    }
  }
  t.offsets().supply(row, operands.slots, operands.values);
  return operands;
}

Attributes attributes_of(const OpDesc& op, const paddle::Row& row) {
  Attributes attributes;
  for (const AttrDesc& attr : op.attrs()) {
    if (attr.name() == "op_callstack") continue;
    const auto value = value_of(attr);
    if (!value) continue;
    refuse_if_fused(attr, *value);
    if (paddle::find_attr(row, attr.name())) attributes.push_back({attr.name(), *value});
  }
  return attributes;
}

/// The variable that each result goes to. A hole where the file does not want it.
Strings targets_of(const OpDesc& op, const paddle::Row& row) {
  size_t each = 1;
  for (const std::string_view slot : row.outputs) each = std::max(each, outputs_in(op, paddle::base_of(slot)).size());
  Strings targets;
  for (const std::string_view slot : row.outputs) {
    const Strings variables = outputs_in(op, slot.substr(0, slot.ends_with("[]") ? slot.size() - 2 : slot.size()));
    const size_t count = paddle::is_variadic(slot) ? each : 1;
    if (!variables.empty() && variables.size() != count) {
      fail("the output {} must hold {} variables, found {}", paddle::base_of(slot), count, variables.size());
    }
    targets.insert(targets.end(), variables.begin(), variables.end());
    if (variables.empty()) targets.insert(targets.end(), count, std::string(kHole));
  }
  return targets;
}

}  // namespace

const BlockDesc& Translator::Shared::take_block(int64_t index) {
  if (index < 0 || index >= program.blocks_size()) fail("the program has no block {}", index);
  if (!blocks_taken.insert(index).second) fail("block {} is run from two places", index);
  return program.blocks(static_cast<int>(index));
}

Translator::Translator(const ProgramDesc& program, const Weights& weights, Block& body)
    : shared_(new Shared{program, weights}), scope_(program.blocks(0), body, nullptr), builder_(body) {}

Translator::Translator(Translator& outer, int64_t index, Block& region)
    : shared_(outer.shared_), scope_(shared_->take_block(index), region, &outer.scope_), builder_(region) {
  if (scope_.depth() >= kMaxNesting) fail("blocks nest deeper than the limit of {}", kMaxNesting);
}

bool Translator::supports(const Context& context, const std::string& op_type) {
  return is_feed_or_fetch(op_type) || find_control_flow(op_type) || paddle::find_row(context, op_type);
}

void Translator::translate_ops() {
  for (const OpDesc& op : scope_.desc().ops()) {
    if (is_feed_or_fetch(op.type())) continue;
    at_place([&] { return describe(op); },
             [&] {
               const ControlFlow translate = find_control_flow(op.type());
               return translate ? translate(*this, op) : translate_ordinary(op);
             });
  }
}

void Translator::translate_ordinary(const OpDesc& op) {
  const paddle::Row& row = *paddle::find_row(builder_.context(), op.type());
  refuse_unknown_inputs(op, row);
  const Operands operands = operands_of(*this, op, row);
  const Strings targets = targets_of(op, row);

  Attributes attributes = attributes_of(op, row);
  attributes.push_back(paddle::slots_attribute(row, operands.slots));
  if (paddle::find_attr(row, paddle::kResultCount)) attributes.push_back({paddle::kResultCount, std::ssize(targets)});
  if (paddle::find_attr(row, paddle::kScalarAsVector) && targets[0] != kHole) {
    attributes.push_back({paddle::kScalarAsVector, declared_shape(scope_.variable(targets[0])) == Shape{1}});
  }

  const Operation& added = add("paddle." + op.type(), operands.values, attributes, targets.size());
  offsets().follow(added);
  for (Value* result : added.results()) {
    if (const std::string& name = targets[result->index()]; name != kHole) write(scope_.variable(name), result);
  }
}

void Translator::refuse_changed_weights() const {
  for (const auto& [var, initial] : shared_->weights_read) {
    const Value* last = scope_.value(*var);
    if (last && last != initial) {
      fail("the program updates the persistent variable {}, which is not supported", quote(var->name()));
    }
  }
}

Value* Translator::current(const VarDesc& var) {
  Value* value = scope_.value(var);
  return value ? value : initialize(var);
}

Value* Translator::initialize(const VarDesc& var) {
  Scope& home = scope_.home_of(var);
  Operation* owner = builder_.block().parent();
  Operation* open_op = owner ? home.target().ancestor_of(*owner) : nullptr;
  Builder b = open_op ? Builder(*open_op) : builder_;
  b.set_origin({});
  Value* value = is_saved(var) ? tensor::constant(b, shared_->weights.at(var.name()))
                               : b(is_array(var) ? "cf.list_new" : "cf.unset", {});
  if (is_saved(var)) shared_->weights_read.emplace_back(&var, value);
  value->set_name(var.name());
  home.bind(var, value);
  return value;
}

Value* Translator::read(const std::string& name) {
  Value* value = current(scope_.variable(name));
  // An outer variable may yet be written by an earlier trip of a loop.
  if (value->producer("cf.unset") && value->block() == &builder_.block()) {
    fail("the variable {} is read, but no supported output writes it", quote(name));
  }
  return value;
}

void Translator::write(const VarDesc& var, Value* value) {
  if (value->name().empty()) value->set_name(var.name());
  scope_.bind(var, value);
}

Operation& Translator::add(std::string_view name, const Values& operands, const Attributes& attributes, size_t count) {
  Operation& op = builder_.start(name, operands, attributes);
  for (size_t i = 0; i < count; ++i) op.add_result({});
  return op;
}

}  // namespace pirogue::legacy
