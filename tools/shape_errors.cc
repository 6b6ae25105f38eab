#include "tools/shape_errors.h"

#include <algorithm>

#include "dialects/attributes.h"
#include "dialects/tensor/window.h"
#include "pir/inference.h"
#include "pir/walk.h"

namespace pirogue {
namespace {

std::string location_of(const Operation& op) {
  return op.parent() ? fmt::format("{}: {}", location_of(*op.parent()), op.describe()) : op.describe();
}

/// Absent too for an op that only reads the result of one that failed.
std::optional<std::string> complaint_of(const Operation& op) {
  const auto is_untyped = [](const Value* value) { return value->type().is_none(); };
  if (!op.regions().empty() || std::ranges::any_of(op.operands(), is_untyped)) return std::nullopt;
  try {
    infer(op);
    return std::nullopt;
  } catch (const Error& error) {
    return fmt::format("{}: {}", location_of(op), error.what());
  }
}

bool has_channels_last(const Program& program) {
  return std::ranges::any_of(all_ops(program.body()), [](const Operation* op) {
    return op->has_attr(kLayoutAttr) && op->attr(kLayoutAttr) == tensor::kChannelsLast;
  });
}

}  // namespace

std::string explain(const runtime::ShapeError& error, const Program& compiled, Program source,
                    const NamedTensors& inputs) {
  for (Value* input : source.inputs()) {
    if (inputs.contains(input->name())) input->set_facts(facts_of(inputs.at(input->name())));
  }
  try_infer_types(source.body());
  std::string message = error.what();
  for (const Operation* op : all_ops(source.body())) {
    // A region may not have run, so an op in one counts only if the kernel came from it.
    if (op->parent() && message.find(op->describe() + ":") == std::string::npos) continue;
    if (auto complaint = complaint_of(*op)) return std::move(*complaint);
  }
  if (!has_channels_last(compiled)) return message;
  return message + " (the shapes may have their channels last; --disable-pass assign-layouts shows the model's own)";
}

}  // namespace pirogue
