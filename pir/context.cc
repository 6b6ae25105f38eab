#include "pir/context.h"

#include <algorithm>

#include "support/text.h"

namespace pirogue {
namespace {

template <class Table, class Def>
void add_once(Table& table, Def def) {
  const std::string name = def.name;
  if (!table.emplace(name, std::move(def)).second) fail("{} is registered twice", name);
}

template <class Table>
const auto& look_up(const Table& table, std::string_view name, const char* what) {
  const auto found = table.find(name);
  if (found == table.end()) fail("unknown {} {}", what, quote(name));
  return found->second;
}

}  // namespace

bool OpDef::is_size_operand(size_t index) const { return std::ranges::count(size_operands, index) > 0; }

void Context::add(Dialect dialect) {
  for (OpDef& def : dialect.ops) {
    if (def.dialect() != dialect.name) fail("{} does not belong to the dialect {}", def.name, dialect.name);
    for (AttrDef& attr : def.attrs) {
      if (attr.fallback) attr.fallback = intern(attr.fallback);
    }
    add_once(ops_, std::move(def));
  }
  for (TypeDef& def : dialect.types) add_once(types_, std::move(def));
  for (PassDef& def : dialect.passes) add(std::move(def));
  if (dialect.materialize_constant) materialize_constant_ = dialect.materialize_constant;
}

void Context::add(PassDef pass) { add_once(passes_, std::move(pass)); }

const OpDef* Context::find_op(std::string_view name) const {
  const auto found = ops_.find(name);
  return found == ops_.end() ? nullptr : &found->second;
}

const OpDef& Context::op(std::string_view name) const { return look_up(ops_, name, "op"); }
const TypeDef& Context::type(std::string_view name) const { return look_up(types_, name, "type"); }
const PassDef& Context::pass(std::string_view name) const { return look_up(passes_, name, "pass"); }

Value* Context::materialize_constant(Builder& b, Weight value) const {
  if (!materialize_constant_) fail("no dialect has constant tensors");
  return materialize_constant_(b, std::move(value));
}

Type Context::intern(const Type& type) { return interned_types_.try_emplace(type.str(), type).first->second; }

Attribute Context::intern(const Attribute& attribute) {
  if (attribute.is_weight()) return attribute;
  // The kind tells apart empty lists, which print alike.
  const std::string key = static_cast<char>(attribute.kind()) + attribute.str();
  return interned_attributes_.try_emplace(key, attribute).first->second;
}

}  // namespace pirogue
