#include "tools/specialisation.h"

#include "dialects/cf/defaults.h"
#include "support/text.h"
#include "translator/paddle/input_types.h"

namespace pirogue {

InputRules::InputRules(const Program& source) {
  for (const Value* input : source.inputs()) {
    const bool has_default = cf::has_default(input);
    inputs_[input->name()] = {input->type(), has_default};
    if (has_default) needs_none_ = false;
  }
  for (const Value* input : inputs_of_any_rank(source)) {
    inputs_.at(input->name()).declared = source.declared_shape(input->index());
    needs_none_ = false;
  }
}

Specialisation InputRules::specialisation_for(const NamedTensors& inputs) const {
  Specialisation specialisation;
  for (const auto& [name, tensor] : inputs) {
    const auto found = inputs_.find(name);
    if (found == inputs_.end()) continue;
    const Input& input = found->second;
    const int64_t rank = std::ssize(tensor.shape());
    if (input.has_default) specialisation.fed.insert(name);
    if (input.declared && rank != input.type.rank()) specialisation.ranks[name] = rank;
  }
  return specialisation;
}

void InputRules::about(const Specialisation& specialisation, const std::function<void()>& body) const {
  const auto describe = [&](const auto& entry) {
    return fmt::format("input {} has rank {}, where the model declares {}", quote(entry.first), entry.second,
                       bracketed(inputs_.at(entry.first).declared.value()));
  };
  specialisation.ranks.empty() ? body() : with_location([&] { return join(specialisation.ranks, describe); }, body);
}

Program specialised(const Program& source, const Specialisation& specialisation) {
  Program program = cf::fold_defaults(source, specialisation.fed);
  set_input_ranks(program, specialisation.ranks);
  return program;
}

}  // namespace pirogue
