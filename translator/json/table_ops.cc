// The ops that a row of the table describes.
#include <algorithm>
#include <cmath>

#include "dialects/cf/state.h"
#include "dialects/paddle/ops.h"
#include "pir/inference.h"
#include "translator/json/translator.h"

namespace pirogue::json {
namespace {

using Kind = Attribute::Kind;
using paddle::Signature;

/// A Paddle op under construction.
struct Pieces {
  Strings slots, complex_slots;
  Values operands;
  Attributes attributes;
};

/// The numbers in a value that `full` or `full_int_array` made.
std::optional<Floats> literal_in(const Value* value) {
  const Operation* op = value->producer();
  if (!op || !op->operands().empty()) return std::nullopt;
  if (op->is(paddle::kAssignValueOp) && op->attr("values").as_tensor().size() == 0) {
    return op->attr("int64_values").converted_to(Kind::Floats).as_floats();
  }
  if (!op->is(paddle::kFillConstantOp) ||
      !std::ranges::all_of(op->attr("shape").as_ints(), [](int64_t size) { return size == 1; })) {
    return std::nullopt;
  }
  const DType dtype = paddle::dtype_of_code(op->attr("dtype").as_int());
  return Tensor::of_floats(dtype, {}, {op->attr("value").as_float()}).floats();
}

std::optional<Attribute> as_attribute(const Block& block, const Values& values, Kind kind) {
  Floats numbers;
  for (const Value* value : values) {
    const auto literal = literal_in(value);
    // A value from another block may be updated in place by a loop.
    if (!literal || value->block() != &block) return std::nullopt;
    numbers.insert(numbers.end(), literal->begin(), literal->end());
  }
  Ints whole(numbers.size());
  std::ranges::transform(numbers, whole.begin(), truncate);
  if (kind == Kind::Ints) return whole;
  if (numbers.size() != 1) return std::nullopt;
  return kind == Kind::Int ? Attribute(whole[0]) : Attribute(numbers[0]);
}

/// Splits a tensor into single elements, for a slot that takes a list.
Values elements_of(Translator& t, Value* list, const Type& declared) {
  const Dim count = declared.has_rank() ? product(declared.dims()) : 1;
  if (!count.is_constant() || count.value() <= 1 || count.value() > kMaxTrackedElements) return {list};
  return t.add(paddle::kSplitOp, {list}, {{"num", count.value()}}, count.value()).results();
}

void add_operand(Translator& t, const Signature& signature, const Signature::Operand& operand, Id variable,
                 Pieces& pieces) {
  const auto& [values, is_vector] = t.content(variable);
  if (!operand.attr.empty()) {
    if (const auto value =
            as_attribute(t.builder().block(), values, paddle::find_attr(*signature.row, operand.attr)->kind)) {
      return pieces.attributes.push_back({operand.attr, *value});
    }
  }
  auto slot = std::ranges::find(operand.slots, is_vector, &Signature::Slot::is_list);
  if (slot == operand.slots.end()) slot = operand.slots.begin();
  const bool is_hidden = slot->name == operand.attr;
  Values given = values;
  if (slot->is_list && !is_vector && !operand.attr.empty()) {
    given = elements_of(t, values[0], type_of(t.declared_type(variable)));
  } else if (is_vector && !slot->is_list && !is_hidden && !operand.attr.empty()) {
    for (Value*& part : given) part = t.add(paddle::kReshape2Op, {part}, {{"shape", Ints{1}}}).result();
    given = t.add(paddle::kConcatOp, given, {{"slots", Strings(given.size(), "X")}}).results();
  }
  if (is_complex(t.declared_type(variable))) pieces.complex_slots.emplace_back(slot->name);
  pieces.slots.insert(pieces.slots.end(), given.size(), std::string(slot->name));
  pieces.operands.insert(pieces.operands.end(), given.begin(), given.end());
}

/// A row's `gradient` expects the operands in the order of its slots.
void sort_by_slot(const paddle::Row& row, Pieces& pieces) {
  Strings slots;
  Values operands;
  for (const std::string_view slot : row.inputs) {
    for (size_t i = 0; i < pieces.slots.size(); ++i) {
      if (pieces.slots[i] != slot) continue;
      slots.emplace_back(slot);
      operands.push_back(pieces.operands[i]);
    }
  }
  pieces.slots = std::move(slots);
  pieces.operands = std::move(operands);
}

/// The length of the op's vectors that are results of the row.
size_t vector_length(const Json& op, const Signature& signature) {
  for (size_t i = 0; i < std::min(signature.results.size(), op.at("O").size()); ++i) {
    const Json& type = op.at("O")[i].at("TT");
    if (signature.results[i].slot != "_" && is_vector(type)) return type.at("D").size();
  }
  return 0;
}

/// The variable that result `index` updates in place, or 0.
Id replaced_by(Translator& t, const Json& op, const Signature& signature, size_t index) {
  const std::string_view slot = signature.results[index].replaces;
  const bool works_in_place = name_of(op).ends_with('_');
  if (std::ranges::all_of(signature.results, [](const auto& result) { return result.replaces.empty(); })) {
    return works_in_place && index == 0 && !op.at("I").empty() ? t.variable(op.at("I")[0]) : 0;
  }
  for (size_t i = 0; i < std::min(signature.operands.size(), op.at("I").size()); ++i) {
    const auto& slots = signature.operands[i].slots;
    if (!slots.empty() && slots[0].name == slot && (works_in_place || slots[0].is_array)) {
      return t.variable(op.at("I")[i]);
    }
  }
  return 0;
}

void define_results(Translator& t, const Json& op, const Signature& signature, const Operation& added) {
  for (size_t i = 0; i < std::min(signature.results.size(), op.at("O").size()); ++i) {
    const Signature::Result& result = signature.results[i];
    if (result.slot == "_") continue;
    const Values values = paddle::results_in(added, result.slot);
    const Id replaced = result.is_list ? 0 : replaced_by(t, op, signature, i);
    if (replaced != 0) {
      t.update(op.at("O")[i], replaced, values[0]);
    } else {
      t.define(op.at("O")[i], {values, result.is_list});
    }
  }
}

}  // namespace

const Operation& translate_by_signature(Translator& t, const Json& op, const Signature& signature) {
  const paddle::Row& row = *signature.row;
  const Json& operands = op.at("I");
  // An in-place fill has the filled tensor as an extra operand.
  if (operands.size() > std::max<size_t>(signature.operands.size(), name_of(op).ends_with('_'))) {
    fail("takes {} operands, found {}", signature.operands.size(), operands.size());
  }
  Pieces pieces{.attributes = signature.implied};
  for (size_t i = 0; i < std::min(operands.size(), signature.operands.size()); ++i) {
    if (signature.operands[i].slots.empty()) {
      if (!signature.operands[i].filler && t.variable(operands[i]) != 0) fail("operand {} is not supported", i);
    } else if (const Id variable = t.variable(operands[i])) {
      add_operand(t, signature, signature.operands[i], variable, pieces);
    }
  }
  for (const Signature::Attr& attr : signature.attrs) {
    if (attr.inert || attr.source == paddle::kResultCount || !find_attr(op, attr.name)) continue;
    pieces.attributes.push_back({attr.source, attr_of(op, attr.name, paddle::find_attr(row, attr.source)->kind)});
  }
  // What later versions pass as an operand, earlier ones pass as an attribute.
  for (size_t i = operands.size(); i < signature.operands.size(); ++i) {
    const std::string_view name = signature.operands[i].attr;
    if (!name.empty()) pieces.attributes.push_back({name, attr_of(op, name, paddle::find_attr(row, name)->kind)});
  }
  size_t count = 0;
  for (const std::string_view slot : row.outputs) count += paddle::is_variadic(slot) ? vector_length(op, signature) : 1;
  if (paddle::find_attr(row, paddle::kResultCount)) {
    pieces.attributes.push_back({paddle::kResultCount, static_cast<int64_t>(count)});
  }
  for (size_t i = 0; i < std::min(signature.results.size(), op.at("O").size()); ++i) {
    const std::string_view slot = signature.results[i].slot;
    if (slot != "_" && is_complex(op.at("O")[i].at("TT"))) pieces.complex_slots.emplace_back(slot);
  }
  pieces.attributes.push_back({paddle::kComplexSlots, pieces.complex_slots});
  const bool draws = std::ranges::count(row.inputs, paddle::kCounter) > 0;
  if (draws) {
    pieces.slots.emplace_back(paddle::kCounter);
    pieces.operands.push_back(t.held_in(t.persistent_variable(cf::kRandomState)));
  }
  t.offsets().supply(row, pieces.slots, pieces.operands);
  if (row.gradient) sort_by_slot(row, pieces);
  pieces.attributes.push_back(paddle::slots_attribute(row, pieces.slots));

  const Operation& added = t.add("paddle." + std::string(row.type), pieces.operands, pieces.attributes, count);
  t.offsets().follow(added);
  define_results(t, op, signature, added);
  if (draws) t.write(t.persistent_variable(cf::kRandomState), paddle::results_in(added, paddle::kCounter)[0]);
  return added;
}

}  // namespace pirogue::json
