#include "translator/legacy/gradients.h"

#include <algorithm>

#include "dialects/paddle/paddle.h"
#include "support/text.h"
#include "translator/legacy/control_flow.h"
#include "translator/legacy/translator.h"
#include "translator/paddle/training.h"

namespace pirogue::legacy {
namespace {

constexpr std::string_view kSuffix = "@GRAD";

std::string forward_type(const std::string& type) { return type.substr(0, type.size() - kGradientOpSuffix.size()); }

/// `x` for `x@GRAD`, `x@GRAD@RENAME@1` and `grad/x@GRAD`, whether that is a slot or a variable. Else empty.
std::string owner_of(std::string name) {
  if (name.find(kSuffix) == std::string::npos) return "";
  name.erase(name.rfind(kSuffix));
  while (name.starts_with("grad/")) name.erase(0, std::strlen("grad/"));
  return name;
}

/// Scores a match: how many of `gradient`'s variables, or their forward variables, are in the same slot of `forward`.
int64_t agreement(const OpDesc& gradient, const OpDesc& forward) {
  int64_t count = 0;
  for (const auto* slots : {&gradient.inputs(), &gradient.outputs()}) {
    for (const OpDesc::Slot& slot : *slots) {
      const bool is_of_gradients = slot.name().ends_with(kSuffix);
      const std::string own = is_of_gradients ? owner_of(slot.name()) : slot.name();
      for (const Strings& theirs : {inputs_in(forward, own), outputs_in(forward, own)}) {
        for (const std::string& name : slot.variables()) {
          count += std::ranges::count(theirs, is_of_gradients ? owner_of(name) : name);
        }
      }
    }
  }
  return count;
}

/// The forward output for each gradient in an input slot. Control-flow ops list them in a different order.
Strings outputs_seeded(const OpDesc& gradient, const OpDesc::Slot& slot, const OpDesc& forward) {
  // A few ops, such as `meshgrid_grad`, name the slot differently from their forward op.
  const std::string own = forward.outputs_size() == 1 ? forward.outputs(0).name() : owner_of(slot.name());
  const Strings outputs = outputs_in(forward, own);
  Strings names = attr_or(gradient, "original_output_grad", Strings{}).as_strings();
  if (std::ssize(names) != slot.variables_size()) names.assign(slot.variables().begin(), slot.variables().end());
  for (size_t i = 0; i < names.size(); ++i) {
    names[i] = owner_of(names[i]);
    if (std::ranges::count(outputs, names[i]) == 0) names[i] = names.size() == outputs.size() ? outputs[i] : "";
  }
  return names;
}

/// The forward input for each gradient in an output slot.
Strings inputs_asked(const OpDesc& gradient, const OpDesc::Slot& slot, const OpDesc& forward) {
  const Strings inputs = inputs_in(forward, owner_of(slot.name())), own = inputs_in(gradient, owner_of(slot.name()));
  if (std::ssize(inputs) == slot.variables_size()) return std::ranges::is_permutation(own, inputs) ? own : inputs;
  Strings names;
  for (const std::string& name : slot.variables()) names.push_back(owner_of(name));
  return names;
}

}  // namespace

bool is_gradient_op(const Context& context, const std::string& op_type) {
  if (!op_type.ends_with(kGradientOpSuffix)) return false;
  const std::string type = forward_type(op_type);
  return type == "while" || type == "conditional_block" || type == "recurrent" || paddle::find_row(context, type);
}

std::set<std::string> variables_given_gradients(const BlockDesc& block) {
  std::set<std::string> names;
  for (const OpDesc& op : block.ops()) {
    for (const OpDesc::Slot& slot : op.outputs()) {
      for (const std::string& name : slot.variables()) names.insert(owner_of(name));
    }
  }
  return names;
}

GradientBinder::GradientBinder(const BlockDesc& block) {
  for (const OpDesc& op : block.ops()) {
    if (op.type().ends_with(kGradientOpSuffix)) by_type_[forward_type(op.type())];
  }
}

void GradientBinder::note(Translator& t, const OpDesc& op, const std::function<void()>& translate) {
  if (!by_type_.contains(op.type())) return translate();
  const auto note_values = [&](const auto& slots, bool are_read, ByName& values) {
    for (const OpDesc::Slot& slot : slots) {
      for (const std::string& name : slot.variables()) {
        const VarDesc* var = t.scope().find_variable(name);
        if (Value* value = !var ? nullptr : are_read ? t.current(*var) : t.scope().value(*var)) values[name] = value;
      }
    }
  };
  Forward forward{&op};
  note_values(op.inputs(), true, forward.before);
  // A skipped branch passes on the old values of its outputs.
  note_values(op.outputs(), false, forward.before);
  translate();
  note_values(op.outputs(), false, forward.after);
  by_type_.at(op.type()).push_back(std::move(forward));
}

// Among equal matches, prefers the last that has no gradient yet.
GradientBinder::Forward& GradientBinder::forward_of(const OpDesc& gradient) {
  Forward* best = nullptr;
  std::pair<int64_t, bool> highest = {1, false};
  for (Forward& forward : by_type_.at(forward_type(gradient.type()))) {
    const std::pair merit = {agreement(gradient, *forward.op), !forward.is_bound};
    if (merit >= highest) std::tie(best, highest) = std::pair(&forward, merit);
  }
  if (!best) fail("its forward op does not come before it in its block");
  best->is_bound = true;
  return *best;
}

void GradientBinder::translate_gradient(Translator& t, const OpDesc& op) {
  const Forward& forward = forward_of(op);
  Values results, seeds, operands;
  for (const OpDesc::Slot& slot : op.inputs()) {
    const Strings outputs = slot.name().ends_with(kSuffix) ? outputs_seeded(op, slot, *forward.op) : Strings{};
    for (int i = 0; i < std::ssize(outputs); ++i) {
      const VarDesc* seed = t.scope().find_variable(slot.variables(i));
      if (!seed || !forward.after.contains(outputs[i])) continue;
      results.push_back(forward.after.at(outputs[i]));
      seeds.push_back(t.current(*seed));
    }
  }
  if (seeds.empty() && !find_control_flow(forward.op->type())) fail("it takes the gradient of no supported output");

  Strings targets;
  for (const OpDesc::Slot& slot : op.outputs()) {
    const Strings inputs = slot.name().ends_with(kSuffix) ? inputs_asked(op, slot, *forward.op) : Strings{};
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (slot.variables(i) == kHole) continue;
      if (!forward.before.contains(inputs[i])) {
        fail("{} is the gradient of nothing that it reads", quote(slot.variables(i)));
      }
      operands.push_back(forward.before.at(inputs[i]));
      targets.push_back(slot.variables(i));
    }
  }
  for (const auto& [name, value] : forward.before) operands.push_back(value);

  const Values gradients = request_gradients(t.builder(), results, seeds, operands);
  const Strings ids = attr_or(*forward.op, "is_sparse", false).as_bool() ? inputs_in(*forward.op, "Ids") : Strings{};
  for (size_t i = 0; i < targets.size(); ++i) {
    for (const std::string& name : ids) t.sparse_rows(gradients[i]).push_back(forward.before.at(name));
    if (Value* offsets = t.offsets().of(operands[i])) t.offsets().attach(gradients[i], offsets);
    t.write(t.scope().variable(targets[i]), gradients[i]);
  }
}

}  // namespace pirogue::legacy
