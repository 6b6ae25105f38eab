#include "translator/json/gradient_owners.h"

#include <algorithm>

namespace pirogue::json {
namespace {

struct SpeltGradient {
  std::string_view forward, backward;
};

/// The ops whose gradient is one ordinary op. That of `add_n` is a `scale` for each term.
constexpr SpeltGradient kSpeltGradients[] = {{.forward = "add_n", .backward = "scale"},
                                             {.forward = "as_complex", .backward = "as_real"},
                                             {.forward = "as_real", .backward = "as_complex"},
                                             {.forward = "assign", .backward = "assign"},
                                             {.forward = "cast", .backward = "cast"},
                                             {.forward = "conj", .backward = "conj"},
                                             {.forward = "flip", .backward = "flip"},
                                             {.forward = "reverse", .backward = "reverse"},
                                             {.forward = "scale", .backward = "scale"},
                                             {.forward = "split", .backward = "concat"},
                                             {.forward = "split_with_num", .backward = "concat"},
                                             {.forward = "unbind", .backward = "stack"}};

Ints ids_of(const Json& values) {
  Ints ids;
  for (const Json& value : values) ids.push_back(id_of(value));
  return ids;
}

/// The owner that all the known ones agree on, or 0.
Id common(Ints owners) {
  std::erase(owners, 0);
  return !owners.empty() && std::ranges::count(owners, owners[0]) == std::ssize(owners) ? owners[0] : 0;
}

}  // namespace

Id GradientOwners::canonical(const Json& value) const {
  const auto found = canonical_.find(id_of(value));
  return found == canonical_.end() ? id_of(value) : found->second;
}

Id GradientOwners::owner(const Json& gradient) const {
  const auto found = owners_.find(id_of(gradient));
  return found == owners_.end() ? 0 : found->second;
}

Ints GradientOwners::owners_of(const Json& gradients) const {
  Ints owners;
  for (const Json& gradient : gradients) owners.push_back(owner(gradient));
  return owners;
}

void GradientOwners::follow(const Json& op) {
  const Json& results = op.at("O");
  if (!results.is_array() || results.empty()) return;
  const std::string name = name_of(op);
  for (const Json& result : results) producers_[id_of(result)] = &op;
  if (name == "builtin.combine") return pack(op);
  if (name == "builtin.split") return unpack(op);
  if (name == "if") return join_branches(op);
  if (name == "full_int_array") {
    const Attribute numbers = attr_of(op, "value", Attribute::Kind::Ints);
    canonical_[id_of(results[0])] = literals_.emplace(numbers.as_ints(), id_of(results[0])).first->second;
  }
  if (op.at("I").empty()) return;
  const Id first = canonical(op.at("I")[0]);
  if (name == "full_like") {
    // The loss's gradient, or that of an unused result.
    set_owner(results[0], first);
  } else if (name == "add_n" && elements_.contains(first)) {
    set_owner(results[0], common(owners_of(*elements_.at(first))));
  } else {
    set_owner(results[0], owner_if_spelt(op));
  }
}

void GradientOwners::pack(const Json& op) {
  const Json &vector = op.at("O")[0], &parts = op.at("I");
  canonical_[id_of(vector)] = vectors_.emplace(ids_of(parts), id_of(vector)).first->second;
  elements_.emplace(canonical(vector), &parts);
  if (const auto forward = vectors_.find(owners_of(parts)); forward != vectors_.end()) {
    set_owner(vector, forward->second);
  }
}

void GradientOwners::unpack(const Json& op) {
  const Json &vector = op.at("I").at(0), &parts = op.at("O");
  vectors_.emplace(ids_of(parts), canonical(vector));
  elements_.emplace(canonical(vector), &parts);
  const auto forward = elements_.find(owner(vector));
  if (forward == elements_.end() || forward->second->size() != parts.size()) return;
  for (size_t i = 0; i < parts.size(); ++i) set_owner(parts[i], canonical(forward->second->at(i)));
}

void GradientOwners::join_branches(const Json& op) {
  for (size_t i = 0; i < op.at("O").size(); ++i) {
    Ints owners;
    for (const Json& region : op.at("regions")) {
      for (const Json& inner : region.at("blocks").at(0).at("ops")) {
        if (name_of(inner) == "yield") owners.push_back(owner(inner.at("I").at(i)));
      }
    }
    set_owner(op.at("O")[i], common(owners));
  }
}

Id GradientOwners::owner_if_spelt(const Json& op) {
  const Json& seed = op.at("I")[0];
  const auto producer = producers_.find(owner(seed));
  if (owner(seed) == 0 || producer == producers_.end()) return 0;
  const Json& forward = *producer->second;
  const std::string name = out_of_place(name_of(forward));
  const auto* spelt = std::ranges::find(kSpeltGradients, name, &SpeltGradient::forward);
  if (spelt == std::end(kSpeltGradients) || spelt->backward != name_of(op)) return 0;
  const Id input = canonical(forward.at("I").at(0));
  if (name != "add_n") return input;
  const size_t term = copy_counts_[id_of(seed)]++;
  return elements_.contains(input) && term < elements_.at(input)->size() ? canonical(elements_.at(input)->at(term)) : 0;
}

}  // namespace pirogue::json
