#include "translator/paddle/sequence_offsets.h"

#include <algorithm>

#include "dialects/cf/ops.h"
#include "pir/builder.h"
#include "support/text.h"

namespace pirogue {

Value* SequenceOffsets::of(const Value* value) const {
  const auto found = offsets_.find(value);
  return found == offsets_.end() ? nullptr : found->second;
}

void SequenceOffsets::follow(const Operation& op) {
  const paddle::Row& row = *paddle::row_of(op);
  if (std::ranges::none_of(row.inputs, paddle::is_lod_slot) && std::ranges::none_of(row.outputs, paddle::is_lod_slot)) {
    const auto first = std::ranges::find_if(op.operands(), [&](const Value* operand) { return of(operand); });
    for (const Value* result : first == op.operands().end() ? Values{} : op.results()) attach(result, of(*first));
  }
  for (const std::string_view slot : row.outputs) {
    if (!paddle::is_lod_slot(slot)) continue;
    const Values owners = paddle::results_in(op, paddle::base_of(slot)), offsets = paddle::results_in(op, slot);
    for (size_t i = 0; i < owners.size(); ++i) attach(owners[i], offsets[i]);
  }
}

void SequenceOffsets::supply(const paddle::Row& row, Strings& slots, Values& operands) const {
  for (const std::string_view slot : row.inputs) {
    for (size_t i = 0; paddle::is_lod_slot(slot) && i < slots.size(); ++i) {
      if (slots[i] != paddle::base_of(slot) || !of(operands[i])) continue;
      slots.emplace_back(slot);
      operands.push_back(of(operands[i]));
    }
  }
}

void SequenceOffsets::add_outputs(Program& program, Values outputs, const Strings& names) const {
  program.set_output_names(names);
  Strings distinct = program.output_names();
  for (size_t i = 0; i < names.size(); ++i) {
    if (!of(outputs[i])) continue;
    outputs.push_back(of(outputs[i]));
    distinct.push_back(distinct[i] + std::string(kOffsetsSuffix));
  }
  Builder(program.body()).start(cf::kReturnOp, outputs);
  program.set_output_names(distinct);
}

void SequenceOffsets::check_operands(const Operation& op) const {
  for (const std::string_view slot : paddle::row_of(op)->inputs) {
    if (!paddle::is_lod_slot(slot)) continue;
    Values followed;
    for (const Value* owner : paddle::operands_in(op, paddle::base_of(slot))) {
      if (of(owner)) followed.push_back(of(owner));
    }
    if (followed != paddle::operands_in(op, slot)) {
      fail("Paddle would not have the sequence offsets of its input {}", paddle::base_of(slot));
    }
  }
}

std::vector<size_t> SequenceOffsets::plain_outputs(const Program& program, bool fetches_detached) const {
  std::vector<size_t> indices;
  for (size_t i = 0; i < program.outputs().size(); ++i) {
    const auto owner = owner_of_offsets(program.output_names(), i);
    if (!owner || (fetches_detached && !of(program.outputs()[*owner]))) {
      indices.push_back(i);
    } else if (of(program.outputs()[*owner]) != program.outputs()[i]) {
      fail("Paddle would not have the sequence offsets of the output {}", quote(program.output_names()[*owner]));
    }
  }
  return indices;
}

std::optional<size_t> owner_of_offsets(const Strings& names, size_t index) {
  const std::string& name = names[index];
  if (!name.ends_with(kOffsetsSuffix)) return std::nullopt;
  const auto owner = std::ranges::find(names, name.substr(0, name.size() - kOffsetsSuffix.size()));
  return owner == names.end() ? std::nullopt : std::optional<size_t>(owner - names.begin());
}

}  // namespace pirogue
