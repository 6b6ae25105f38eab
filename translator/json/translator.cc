#include "translator/json/translator.h"

#include <algorithm>
#include <tuple>

#include "dialects/cf/ops.h"
#include "translator/paddle/training.h"

namespace pirogue::json {
namespace {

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

bool is_gradient_op(const Vocabulary& vocabulary, std::string_view name) {
  return name.ends_with(kGradientOpSuffix) &&
         !signatures_named(vocabulary, name.substr(0, name.size() - kGradientOpSuffix.size())).empty();
}

bool is_set(const Json& op, std::string_view flag) {
  return find_attr(op, flag) && attr_of(op, flag, Attribute::Kind::Bool).as_bool();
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

Translator::Translator(const Vocabulary& vocabulary, Block& body, bool is_training)
    : shared_(new Shared{vocabulary, is_training}), builder_(body) {}

Translator::Translator(Translator& outer, Block& region)
    : shared_(outer.shared_), outer_(&outer), depth_(outer.depth_ + 1), builder_(region) {
  if (depth_ >= kMaxNesting) fail("blocks nest deeper than the limit of {}", kMaxNesting);
}

bool Translator::supports(const Vocabulary& vocabulary, const std::string& name) {
  return name == "yield" || find_special(name) || !signatures_named(vocabulary, name).empty() ||
         is_gradient_op(vocabulary, name);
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

const paddle::Signature& Translator::signature_of(const Json& op) const {
  const bool trains = shared_->is_training && (!is_set(op, "is_test") || is_set(op, "trainable_statistics"));
  const auto merit = [&](const Vocabulary::value_type& entry) {
    const bool is_for_training = entry.second.row->type.ends_with(kTrainingSuffix);
    return std::tuple(trains || !is_for_training, fits(entry.second, op), is_for_training);
  };
  const auto named = signatures_named(shared_->vocabulary, name_of(op));
  return std::ranges::max_element(named, {}, merit)->second;
}

void Translator::translate_op(const Json& op) {
  const std::string name = name_of(op);
  GradientBinder& gradients = shared_->gradients;
  if (const Special special = find_special(name)) {
    special(*this, op);
  } else if (is_gradient_op(shared_->vocabulary, name)) {
    gradients.translate_gradient(*this, op);
  } else if (const paddle::Signature& signature = signature_of(op); shared_->is_training) {
    gradients.note(*this, op, signature,
                   [&]() -> const Operation& { return translate_by_signature(*this, op, signature); });
  } else {
    translate_by_signature(*this, op, signature);
  }
  if (shared_->is_training) gradients.follow(*this, op);
  if (!op.at("O").is_array()) return;
  for (const Json& result : op.at("O")) {
    const auto known = shared_->variables.find(id_of(result));
    if (known == shared_->variables.end()) continue;
    for (Value* value : content(known->second).values) {
      if (value->name().empty()) value->set_name(fmt::format("{}_{}", name, id_of(result)));
    }
  }
}

Id Translator::variable(const Json& operand) const {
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

Id Translator::new_id(const Json& result, std::optional<Id> variable) {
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

void Translator::define_persistent(const std::string& name, Value* value) {
  const Id variable = kAssertions + 1 + std::ssize(shared_->persistent);
  shared_->persistent[name] = variable;
  define_unnamed(variable, value);
}

Id Translator::persistent_variable(std::string_view name) const {
  const auto found = shared_->persistent.find(name);
  return found == shared_->persistent.end() ? 0 : found->second;
}

Id Translator::persistent_variable(Id id) const {
  const auto found = shared_->variables.find(id);
  const bool is_persistent =
      found != shared_->variables.end() && found->second <= kAssertions + std::ssize(shared_->persistent);
  return is_persistent ? found->second : 0;
}

void Translator::load(const Json& result, const std::string& name) {
  new_id(result, persistent_variable(name));
  shared_->types[persistent_variable(name)] = &result.at("TT");
}

void Translator::store(const Json& operand, const std::string& name, Value* value) {
  shared_->types[persistent_variable(name)] = &declared_type(variable(operand));
  shared_->variables[id_of(operand)] = persistent_variable(name);
  write(persistent_variable(name), value);
}

Operation& Translator::add(std::string_view name, const Values& operands, const Attributes& attributes, size_t count) {
  Operation& op = builder_.start(name, operands, attributes);
  for (size_t i = 0; i < count; ++i) op.add_result({});
  return op;
}

}  // namespace pirogue::json
