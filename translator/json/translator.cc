#include "translator/json/translator.h"

#include <algorithm>

#include "dialects/cf/ops.h"

namespace pirogue::json {
namespace {

Translator::Id id_of(const Json& value) { return integer_of(value.at(value.contains("%") ? "%" : "#")); }

/// An in-place op has the signature of the op without its trailing `_`.
auto signatures_named(const Vocabulary& vocabulary, std::string_view name) {
  if (!vocabulary.contains(name) && name.ends_with('_')) name.remove_suffix(1);
  const auto [first, last] = vocabulary.equal_range(name);
  return std::ranges::subrange(first, last);
}

/// Whether the op has no operand too many, and omits only optional ones.
bool fits(const paddle::Signature& signature, const Json& op) {
  if (op.at("I").size() > signature.operands.size()) return false;
  for (size_t i = 0; i < std::min(signature.operands.size(), op.at("I").size()); ++i) {
    const auto& slots = signature.operands[i].slots;
    if (id_of(op.at("I")[i]) == 0 ? !slots.empty() && !slots[0].is_optional : slots.empty()) return false;
  }
  return true;
}

std::string describe(const Json& op) {
  const Json& results = op.at("O");
  if (results.empty()) return name_of(op);
  return fmt::format("{0} -> {0}_{1}", name_of(op), id_of(results.is_array() ? results[0] : results));
}

}  // namespace

Vocabulary vocabulary_of(const Context& context) {
  Vocabulary vocabulary;
  for (const auto& [name, def] : context.ops()) {
    if (def.dialect() != "paddle") continue;
    for (paddle::Signature& signature :
         signatures_of(*static_cast<const paddle::Row*>(def.details.get()), paddle::Era::Paddle3)) {
      vocabulary.emplace(signature.name, std::move(signature));
    }
  }
  return vocabulary;
}

std::string name_of(const Json& op) {
  const auto& name = op.at("#").get_ref<const std::string&>();
  if (name == "p") return "parameter";
  if (name.starts_with("0.")) return "builtin." + name.substr(2);
  return name.substr(name.find('.') + 1);
}

Translator::Translator(const Vocabulary& vocabulary, const Weights& weights, Block& body)
    : shared_(new Shared{vocabulary, weights}), builder_(body) {}

Translator::Translator(Translator& outer, Block& region)
    : shared_(outer.shared_), outer_(&outer), depth_(outer.depth_ + 1), builder_(region) {
  if (depth_ >= kMaxNesting) fail("blocks nest deeper than the limit of {}", kMaxNesting);
}

bool Translator::supports(const Vocabulary& vocabulary, const std::string& name) {
  return name == "yield" || find_special(name) || !signatures_named(vocabulary, name).empty();
}

Values Translator::translate(const Json& block) {
  Values yielded;
  for (const Json& op : block.at("ops")) {
    if (name_of(op) == "yield") {
      for (const Json& operand : op.at("I")) {
        yielded.push_back(variable(operand) ? read(operand) : add(cf::kUnsetOp, {}).result());
      }
      break;
    }
    with_location([&] { return describe(op); }, [&] { translate_op(op); });
  }
  return yielded;
}

void Translator::translate_op(const Json& op) {
  const std::string name = name_of(op);
  if (const Special special = find_special(name)) {
    special(*this, op);
  } else {
    const auto named = signatures_named(shared_->vocabulary, name);
    const auto fitting = std::ranges::find_if(named, [&](const auto& entry) { return fits(entry.second, op); });
    translate_by_signature(*this, op, (fitting == named.end() ? named.begin() : fitting)->second);
  }
  if (!op.at("O").is_array()) return;
  for (const Json& result : op.at("O")) {
    const auto known = shared_->variables.find(id_of(result));
    if (known == shared_->variables.end()) continue;
    for (Value* value : content(known->second).values) {
      if (value->name().empty()) value->set_name(fmt::format("{}_{}", name, id_of(result)));
    }
  }
}

Translator::Id Translator::variable(const Json& operand) const {
  if (id_of(operand) == 0) return 0;
  const auto found = shared_->variables.find(id_of(operand));
  if (found == shared_->variables.end()) fail("the value {} is read, but no supported result is that", id_of(operand));
  return found->second;
}

const Translator::Content& Translator::content(Id variable) const {
  if (const auto found = contents_.find(variable); found != contents_.end()) return found->second;
  if (!outer_) fail("the value {} is read where it has no meaning", variable);
  return outer_->content(variable);
}

Value* Translator::read(const Json& operand) const {
  const Content& held = content(variable(operand));
  if (held.is_vector) fail("expected one tensor, but the value {} is a vector", id_of(operand));
  return held.values[0];
}

Translator::Id Translator::new_id(const Json& result, std::optional<Id> variable) {
  const Id id = id_of(result);
  if (id != 0 && !shared_->variables.emplace(id, variable.value_or(id)).second) {
    fail("the value {} is defined twice", id);
  }
  return id;
}

void Translator::define(const Json& result, Content content) {
  const Id id = new_id(result, std::nullopt);
  if (id == 0) return;
  shared_->types[id] = &result.at("TT");
  contents_[id] = std::move(content);
}

void Translator::update(const Json& result, Id variable, Value* value) {
  new_id(result, variable);
  write(variable, value);
  shared_->types[variable] = &result.at("TT");
}

void Translator::write(Id variable, Value* value) {
  if (content(variable).is_vector) fail("a vector cannot be changed in place");
  if (contents_.insert_or_assign(variable, Content{{value}}).second) outer_writes_.push_back(variable);
}

Operation& Translator::add(std::string_view name, const Values& operands, const Attributes& attributes, size_t count) {
  Operation& op = builder_.start(name, operands, attributes);
  for (size_t i = 0; i < count; ++i) op.add_result({});
  return op;
}

}  // namespace pirogue::json
