#include "pir/builder.h"

#include "pir/context.h"
#include "pir/inference.h"

namespace pirogue {
namespace {

void adopt(const Value* original, Value* copy, ValueMap& map) {
  copy->set_name(original->name());
  map.set(original, copy);
}

}  // namespace

Value* ValueMap::operator()(Value* value) const {
  const auto found = map_.find(value);
  return found == map_.end() ? value : found->second;
}

Values ValueMap::operator()(const Values& values) const {
  Values mapped;
  mapped.reserve(values.size());
  for (Value* value : values) mapped.push_back((*this)(value));
  return mapped;
}

void ValueMap::set(const Values& from, const Values& to) {
  for (size_t i = 0; i < from.size(); ++i) set(from[i], to.at(i));
}

const std::string& Builder::origin() const {
  if (!origin_) origin_ = before_->describe();
  return *origin_;
}

Builder Builder::inside(Block& block) const {
  Builder inner(block);
  inner.origin_ = origin();
  return inner;
}

Operation& Builder::start(std::string_view name, const Values& operands, const Attributes& attributes) {
  Operation& op = block_->insert(before_, context().op(name), operands, attributes);
  if (!op.has(Trait::Terminator | Trait::Constant)) op.set_origin(origin());
  return op;
}

Operation& Builder::finish(Operation& op) {
  try {
    for (Facts& facts : infer(op)) op.add_result(std::move(facts));
  } catch (const Error&) {
    op.erase();
    throw;
  }
  return op;
}

Operation& Builder::clone(const Operation& op, ValueMap& map) {
  Operation& copy = block_->insert(before_, op.def(), map(op.operands()), op.attrs());
  copy.set_origin(op.origin());
  for (size_t i = 0; i < op.regions().size(); ++i) {
    Block& region = copy.region(i);
    for (const Value* argument : op.region(i).arguments()) adopt(argument, region.add_argument(argument->type()), map);
    Builder inner(region);
    for (const Operation& nested : op.region(i)) inner.clone(nested, map);
  }
  for (const Value* result : op.results()) adopt(result, copy.add_result(result->facts()), map);
  return copy;
}

Values Builder::clone_body(const Block& block, ValueMap& map) {
  for (const Operation& op : block) {
    if (!op.has(Trait::Terminator)) clone(op, map);
  }
  return map(block.terminator().operands());
}

}  // namespace pirogue
