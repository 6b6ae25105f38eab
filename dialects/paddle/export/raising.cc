#include "dialects/paddle/export/raising.h"

#include <algorithm>

namespace pirogue::paddle {

Values Raising::all_of(std::string_view type, const Slots& operands, Attributes attributes) {
  const Row& row = *find_row(context(), type);
  const std::vector<Signature> signatures = signatures_of(row, era_);
  for (const NamedAttribute& implied : signatures.at(0).implied) {
    if (std::ranges::count(attributes, implied.name, &NamedAttribute::name) == 0) attributes.push_back(implied);
  }
  Strings slots;
  Values values;
  for (const auto& [slot, value] : operands) {
    slots.emplace_back(slot);
    values.push_back(value);
  }
  attributes.push_back(slots_attribute(row, std::move(slots)));
  return create("paddle." + std::string(type), values, attributes).results();
}

void Raising::give(const Term& sizes, std::string_view attr_name, std::string_view slot, Slots& operands,
                   Attributes& attributes) {
  auto values = tensor::known_elements(sizes);
  // Paddle 2 stores these as i32. Clamping so distant a bound does not change its meaning.
  for (size_t i = 0; values && i < values->size(); ++i) {
    (*values)[i] = std::clamp<int64_t>((*values)[i], -INT32_MAX, INT32_MAX);
  }
  if (values) {
    attributes.push_back({attr_name, *values});
  } else if (slot.ends_with("List")) {
    for (const Term& size : singletons(sizes)) operands.emplace_back(slot, size);
  } else {
    operands.emplace_back(slot, sizes);
  }
}

Term wrapped(const Term& indices, const Term& size) {
  const auto& elements = indices.facts().elements;
  if (elements && std::ranges::all_of(*elements, &Dim::is_nonnegative)) return indices;
  return indices + indices.like(size) * indices.like(indices < 0);
}

Terms singletons(const Term& list) {
  const Dim& count = list.type().dim(0);
  if (!count.is_constant()) fail("the length of the list {} must be known before the run", list.type());
  return count == 1 ? Terms{list} : list.split(0, count.value());
}

}  // namespace pirogue::paddle
