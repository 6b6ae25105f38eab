#include "translator/legacy/translator.h"

#include <algorithm>

#include "dialects/autodiff/ops.h"
#include "dialects/cf/ops.h"
#include "dialects/paddle/paddle.h"
#include "dialects/tensor/tensor.h"
#include "pir/program.h"
#include "support/text.h"
#include "translator/legacy/control_flow.h"
#include "translator/legacy/training.h"
#include "translator/paddle/weights.h"

namespace pirogue::legacy {
namespace {

/// Unknown attributes are ignored, as in Paddle, except those that its fusion passes add, which change the result.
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
  if (std::ranges::count(row.inputs, paddle::kSparseRows) > 0) {
    for (Value* rows : t.sparse_rows(t.read(input_in(op, "Grad")))) {
      operands.slots.emplace_back(paddle::kSparseRows);
      operands.values.push_back(rows);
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

Strings complex_slots(Translator& t, const OpDesc& op) {
  const auto holds_complex = [&](const std::string& name) {
    const VarDesc* var = t.scope().find_variable(name);
    return var && is_complex(*var);
  };
  Strings names;
  for (const auto* slots : {&op.inputs(), &op.outputs()}) {
    for (const OpDesc::Slot& slot : *slots) {
      if (std::ranges::any_of(slot.variables(), holds_complex)) names.push_back(slot.name());
    }
  }
  return names;
}

/// The variable for each result, or `kHole` if the file does not use it.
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
    : shared_(new Shared{program, weights, is_training_program(program)}),
      scope_(program.blocks(0), body, nullptr),
      builder_(body),
      gradients_(scope_.desc()) {}

Translator::Translator(Translator& outer, int64_t index, Block& region)
    : shared_(outer.shared_),
      scope_(shared_->take_block(index), region, &outer.scope_),
      builder_(region),
      gradients_(scope_.desc()) {
  if (scope_.depth() >= kMaxNesting) fail("blocks nest deeper than the limit of {}", kMaxNesting);
  if (outer.differentiated_) differentiated_.emplace();
  for (const BlockDesc& backward : shared_->program.blocks()) {
    if (backward.forward_block() != index) continue;
    if (!differentiated_) differentiated_.emplace();
    differentiated_->merge(variables_given_gradients(backward));
  }
}

bool Translator::supports(const Context& context, const std::string& op_type) {
  return is_feed_or_fetch(op_type) || find_control_flow(op_type) || paddle::find_row(context, op_type) ||
         is_gradient_op(context, op_type);
}

void Translator::translate_ops() {
  for (const OpDesc& op : scope_.desc().ops()) {
    if (is_feed_or_fetch(op.type())) continue;
    with_location([&] { return describe(op); }, [&] { translate_op(op); });
  }
}

void Translator::translate_op(const OpDesc& op) {
  if (const ControlFlow translate = find_control_flow(op.type())) {
    gradients_.note(*this, op, [&] { translate(*this, op); });
  } else if (paddle::find_row(builder_.context(), op.type())) {
    gradients_.note(*this, op, [&] { translate_ordinary(op); });
  } else {
    gradients_.translate_gradient(*this, op);
  }
  if (shared_->is_training && scope_.depth() == 0) mark_parameter_gradients(*this, op);
}

void Translator::translate_ordinary(const OpDesc& op) {
  const paddle::Row& row = *row_for(builder_.context(), op, shared_->is_training);
  refuse_unknown_inputs(op, row);
  const Operands operands = operands_of(*this, op, row);
  const Strings targets = targets_of(op, row);

  Attributes attributes = attributes_of(op, row);
  attributes.push_back(paddle::slots_attribute(row, operands.slots));
  attributes.push_back({paddle::kComplexSlots, complex_slots(*this, op)});
  if (paddle::find_attr(row, paddle::kResultCount)) attributes.push_back({paddle::kResultCount, std::ssize(targets)});
  if (paddle::find_attr(row, paddle::kScalarAsVector) && targets[0] != kHole) {
    attributes.push_back({paddle::kScalarAsVector, declared_shape(scope_.variable(targets[0])) == Shape{1}});
  }

  const Operation& added = add(fmt::format("paddle.{}", row.type), operands.values, attributes, targets.size());
  offsets().follow(added);
  for (Value* result : added.results()) {
    if (targets[result->index()] == kHole) continue;
    const VarDesc& var = scope_.variable(targets[result->index()]);
    for (const Value* operand : var.type().kind() == kSelectedRows ? operands.values : Values{}) {
      std::ranges::copy(sparse_rows(operand), std::back_inserter(sparse_rows(result)));
    }
    write(var, result);
  }
}

Value* Translator::weight_read(const VarDesc& var) const {
  const auto found = shared_->weights_read.find(&var);
  return found == shared_->weights_read.end() ? nullptr : found->second;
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
  Value* value = is_saved(var) ? tensor::constant(b, weight_named(weights(), var.name()))
                               : b(is_array(var) ? cf::kListNewOp : cf::kUnsetOp, {});
  if (is_saved(var)) shared_->weights_read[&var] = value;
  value->set_name(var.name());
  home.bind(var, value);
  return value;
}

Value* Translator::read(const std::string& name) {
  const VarDesc& var = scope_.variable(name);
  Value* value = current(var);
  // An outer variable may still be written by an earlier loop iteration.
  if (value->producer(cf::kUnsetOp) && value->block() == &builder_.block()) {
    fail("the variable {} is read, but no supported output writes it", quote(name));
  }
  if (!differentiated_ || differentiated_->contains(name) || !is_dense(var) || !is_float(declared_dtype(var))) {
    return value;
  }
  Value* constant = add(autodiff::kStopOp, {value}).result();
  if (Value* own = offsets().of(value)) offsets().attach(constant, own);
  return constant;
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
