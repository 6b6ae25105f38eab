#include "tools/call_forms.h"

#include "dialects/cf/defaults.h"
#include "support/text.h"
#include "translator/paddle/input_types.h"

namespace pirogue {

CallForms::CallForms(const Program& source) {
  for (const Value* input : source.inputs()) {
    const bool has_default = cf::has_default(input);
    inputs_[input->name()] = {input->type(), has_default};
    if (has_default) is_only_one_ = false;
  }
  for (const Value* input : inputs_of_any_rank(source)) {
    inputs_.at(input->name()).declared = source.declared_shape(input->index());
    is_only_one_ = false;
  }
}

CallForm CallForms::of(const NamedTensors& inputs) const {
  CallForm form;
  for (const auto& [name, tensor] : inputs) {
    const auto found = inputs_.find(name);
    if (found == inputs_.end()) continue;
    const Input& input = found->second;
    const int64_t rank = std::ssize(tensor.shape());
    if (input.has_default) form.fed.insert(name);
    if (input.declared && rank != input.type.rank()) form.ranks[name] = rank;
  }
  return form;
}

std::optional<DType> CallForms::dtype_of(const std::string& name) const {
  const auto found = inputs_.find(name);
  return found == inputs_.end() ? std::nullopt : std::optional(found->second.type.dtype());
}

void CallForms::about(const CallForm& form, const std::function<void()>& body) const {
  const auto describe = [&](const auto& entry) {
    return fmt::format("input {} has rank {}, where the model declares {}", quote(entry.first), entry.second,
                       bracketed(inputs_.at(entry.first).declared.value()));
  };
  form.ranks.empty() ? body() : with_location([&] { return join(form.ranks, describe); }, body);
}

Program specialised(const Program& source, const CallForm& form) {
  Program program = cf::fold_defaults(source, form.fed);
  set_input_ranks(program, form.ranks);
  return program;
}

}  // namespace pirogue
