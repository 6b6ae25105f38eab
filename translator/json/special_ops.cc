// The ops on variables, vectors and regions, which have no row in the table.
#include <algorithm>

#include "dialects/cf/ops.h"
#include "dialects/paddle/ops.h"
#include "dialects/tensor/ops.h"
#include "pir/walk.h"
#include "translator/json/translator.h"

namespace pirogue::json {
namespace {

using Kind = Attribute::Kind;

const Json& operand(const Json& op, size_t index = 0) { return op.at("I").at(index); }
const Json& result(const Json& op, size_t index = 0) { return op.at("O").at(index); }
const Json& block_of(const Json& op, size_t region) { return op.at("regions").at(region).at("blocks").at(0); }

void parameter(Translator& t, const Json& op) {
  const auto name = op.at("A").at(3).get<std::string>();
  if (t.persistent_variable(name)) return t.load(op.at("O"), name);
  if (!name.ends_with(kUnsavedSuffix)) fail("the parameter {} is not saved with the model", name);
  t.define(op.at("O"), t.add(cf::kUnsetOp, {}).result());
}

// Inputs are defined beforehand.
void data(Translator& t, const Json& op) {
  if (t.is_defined(result(op))) return;
  const std::string name = attr_of(op, "name", Kind::String).as_string();
  if (t.persistent_variable(name)) t.load(result(op), name);
}

// A vector of results that no row has, such as `einsum`'s caches, may be unpacked and packed for a `_grad` op.
bool has_undefined_operand(const Translator& t, const Json& op) {
  return std::ranges::any_of(op.at("I"), [&](const Json& each) { return id_of(each) != 0 && !t.is_defined(each); });
}

void combine(Translator& t, const Json& op) {
  if (has_undefined_operand(t, op)) return;
  Values values;
  for (const Json& each : op.at("I")) values.push_back(t.read(each));
  t.define(result(op), {values, true});
}

Value* element_of_vector(Translator& t, const Json& op, size_t index) {
  const Values& values = t.content(t.variable(operand(op))).values;
  if (index >= values.size()) fail("a vector of {} has no element {}", values.size(), index);
  return values[index];
}

void split_vector(Translator& t, const Json& op) {
  if (has_undefined_operand(t, op)) return;
  for (size_t i = 0; i < op.at("O").size(); ++i) t.define(result(op, i), element_of_vector(t, op, i));
}

void slice_vector(Translator& t, const Json& op) {
  t.define(result(op), element_of_vector(t, op, attr_of(op, "index", Kind::Int).as_int()));
}

void full_int_array(Translator& t, const Json& op) {
  const Attribute values = attr_of(op, "value", Kind::Ints);
  const Attributes attributes = {{"shape", Ints{std::ssize(values.as_ints())}},
                                 {"dtype", attr_of(op, "dtype", Kind::Int)},
                                 {"int64_values", values}};
  t.define(result(op), t.add(paddle::kAssignValueOp, {}, attributes).result());
}

/// Each value must belong to one variable, so that a loop can tell which variable its body reads.
Value* copy_of(Translator& t, const Json& source) {
  const Operation& copy = t.add(paddle::kAssignOp, {t.read(source)});
  t.offsets().follow(copy);
  return copy.result();
}

void copy(Translator& t, const Json& op) { t.define(result(op), copy_of(t, operand(op))); }

void assign_out(Translator& t, const Json& op) {
  t.update(result(op), t.variable(operand(op, 1)), copy_of(t, operand(op)));
}

void create_array(Translator& t, const Json& op) { t.define(result(op), t.add(cf::kListNewOp, {}).result()); }

void set_parameter(Translator& t, const Json& op) {
  const std::string name = attr_of(op, "parameter_name", Kind::String).as_string();
  if (!t.persistent_variable(name)) fail("the parameter {} is set to no op's result", name);
  t.store(operand(op), name, copy_of(t, operand(op)));
}

void shadow_output(Translator& t, const Json& op) {
  const std::string name = attr_of(op, "output_name", Kind::String).as_string();
  if (t.persistent_variable(name)) return t.store(operand(op), name, copy_of(t, operand(op)));
  if (Value* value = t.read(operand(op)); value->producer()) value->set_name(name);
}

void check_count(const Values& yielded, size_t count) {
  if (yielded.size() != count) fail("a region yields {} values, not {}", yielded.size(), count);
}

// Each variable that either branch updates in place becomes an extra result.
void branch(Translator& t, const Json& op) {
  Operation& added = t.add(cf::kIfOp, {t.read(operand(op))}, {}, op.at("O").size());
  std::array sides = {Translator(t, added.region(0)), Translator(t, added.region(1))};
  std::array<Values, 2> yielded;
  std::vector<Id> changed;
  for (size_t side = 0; side < 2; ++side) {
    const Json& blocks = op.at("regions").at(side).at("blocks");
    if (!blocks.empty()) yielded[side] = sides[side].translate(blocks[0]);
    check_count(yielded[side], op.at("O").size());
    std::ranges::copy_if(sides[side].outer_writes(), std::back_inserter(changed),
                         [&](Id id) { return std::ranges::count(changed, id) == 0; });
  }
  for (size_t side = 0; side < 2; ++side) {
    for (const Id variable : changed) yielded[side].push_back(sides[side].held_in(variable));
    sides[side].add(cf::kYieldOp, yielded[side], {}, 0);
  }
  for (size_t i = 0; i < op.at("O").size(); ++i) t.define(result(op, i), added.result(i));
  for (const Id variable : changed) t.write(variable, added.add_result({}));
}

// Each variable that the body updates in place becomes an extra loop-carried value.
void loop(Translator& t, const Json& op) {
  Values initial;
  for (const Json& each : op.at("I")) initial.push_back(t.read(each));
  const Json& arguments = block_of(op, 0).at("args");
  if (arguments.size() + 1 != initial.size() || arguments.size() != op.at("O").size()) {
    fail("its operands, arguments and results differ in number");
  }
  Operation& added = t.add(cf::kWhileOp, initial, {}, arguments.size());
  Block& body = added.region();
  Translator inner(t, body);
  for (const Json& argument : arguments) inner.define(argument, body.add_argument({}));
  Values next = inner.translate(block_of(op, 0));
  check_count(next, initial.size());
  Operation& yield = inner.add(cf::kYieldOp, next, {}, 0);
  for (size_t i = 0; i < arguments.size(); ++i) t.define(result(op, i), added.result(i));
  for (const Id variable : inner.outer_writes()) {
    initial.push_back(t.held_in(variable));
    replace_uses_inside(body, initial.back(), body.add_argument({}));
    next = yield.operands();
    next.push_back(inner.held_in(variable));
    yield.set_operands(next);
    t.write(variable, added.add_result({}));
  }
  added.set_operands(initial);
}

// The gradient is not saved.
void pylayer(Translator& t, const Json& op) {
  const Values yielded = t.translate(block_of(op, 0));
  check_count(yielded, op.at("O").size());
  for (size_t i = 0; i < yielded.size(); ++i) t.define(result(op, i), t.add(paddle::kAssignOp, {yielded[i]}).result());
}

void assertion(Translator& t, const Json& op) {
  const Values operands = {t.held_in(Translator::kAssertions), t.read(operand(op))};
  t.write(Translator::kAssertions,
          t.add(tensor::kCheckOp, operands, {{kMessageAttr, "an assertion of the model does not hold"}}).result());
}

void nothing(Translator&, const Json&) {}

}  // namespace

Special find_special(const std::string& name) {
  static const std::map<std::string, Special> kTable = {{"assert", assertion},
                                                        {"assign_out_", assign_out},
                                                        {"builtin.combine", combine},
                                                        {"builtin.set_parameter", set_parameter},
                                                        {"builtin.shadow_output", shadow_output},
                                                        {"builtin.slice", slice_vector},
                                                        {"builtin.split", split_vector},
                                                        {"create_array", create_array},
                                                        {"data", data},
                                                        {"feed", nothing},
                                                        {"fetch", copy},
                                                        {"full_int_array", full_int_array},
                                                        {"if", branch},
                                                        {"memcpy", copy},
                                                        {"memcpy_d2h", copy},
                                                        {"memcpy_h2d", copy},
                                                        {"parameter", parameter},
                                                        {"print", copy},
                                                        {"pylayer", pylayer},
                                                        {"share_data_", copy},
                                                        {"while", loop}};
  const auto found = kTable.find(name);
  return found == kTable.end() ? nullptr : found->second;
}

}  // namespace pirogue::json
