#include "translator/legacy/scope.h"

#include "support/text.h"

namespace pirogue::legacy {

Scope::Scope(const BlockDesc& desc, Block& target, Scope* outer) : desc_(desc), target_(target), outer_(outer) {
  for (const VarDesc& var : desc.vars()) variables_.emplace(var.name(), &var);
}

const VarDesc* Scope::find_variable(const std::string& name) const {
  const auto found = variables_.find(name);
  if (found != variables_.end()) return found->second;
  return outer_ ? outer_->find_variable(name) : nullptr;
}

const VarDesc& Scope::variable(const std::string& name) const {
  const VarDesc* var = find_variable(name);
  if (!var) fail("the variable {} is not declared", quote(name));
  return *var;
}

bool Scope::declares(const VarDesc& var) const {
  const auto found = variables_.find(var.name());
  return found != variables_.end() && found->second == &var;
}

Scope& Scope::home_of(const VarDesc& var) { return !outer_ || declares(var) ? *this : outer_->home_of(var); }

Value* Scope::value(const VarDesc& var) const {
  const auto found = values_.find(&var);
  if (found != values_.end()) return found->second;
  return outer_ ? outer_->value(var) : nullptr;
}

void Scope::bind(const VarDesc& var, Value* value) {
  if (values_.insert_or_assign(&var, value).second && !declares(var)) outer_writes_.push_back(&var);
}

}  // namespace pirogue::legacy
