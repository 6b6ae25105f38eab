#include "pir/operation.h"

#include <algorithm>

#include "pir/context.h"
#include "support/text.h"

namespace pirogue {
namespace {

/// The order of an op that was inserted or moved since the block was numbered.
constexpr size_t kUnnumbered = 0;

size_t attr_position(const OpDef& def, std::string_view name) {
  return std::ranges::find(def.attrs, name, &AttrDef::name) - def.attrs.begin();
}

}  // namespace

Value::Value(Context& context, Operation* producer, Block* owner, size_t index, Facts facts)
    : context_(context), producer_(producer), owner_(owner), index_(index) {
  set_facts(std::move(facts));
}

// Uses are left only in IR that an error abandoned half built.
Value::~Value() {
  for (const Use& use : uses_) use.user->operands_[use.index] = nullptr;
}

void Value::set_facts(Facts facts) {
  if (facts.type != facts_.type) facts_.type = context_.intern(facts.type);
  facts_.elements = std::move(facts.elements);
}

Operation* Value::producer(std::string_view name) const {
  return producer_ && producer_->is(name) ? producer_ : nullptr;
}

Block* Value::block() const { return producer_ ? &producer_->block() : owner_; }

const Weight* Value::constant() const {
  if (!producer_ || !producer_->has(Trait::Constant)) return nullptr;
  const Weight& weight = producer_->attr(kValueAttr);
  return weight.has_data() ? &weight : nullptr;
}

void Value::replace_uses_with(Value* other) {
  while (other != this && !uses_.empty()) uses_.back().user->set_operand(uses_.back().index, other);
}

Operation::Operation(Block& block, const OpDef& def, const Values& operands, const Attributes& attributes)
    : def_(def), block_(&block), serial_(block.next_serial_++) {
  const auto [min, max] = def.operands;
  if (operands.size() < min || operands.size() > max) {
    const char* bound = min == max ? "" : operands.size() < min ? "at least " : "at most ";
    fail("takes {}{} operands, found {}", bound, std::clamp(operands.size(), min, max), operands.size());
  }
  for (const AttrDef& attr : def.attrs) attrs_.push_back(attr.fallback);
  for (const auto& [name, value] : attributes) set_attr(name, value);
  for (size_t i = 0; i < attrs_.size(); ++i) {
    if (!attrs_[i]) fail("needs the attribute {}", def.attrs[i].name);
  }
  for (size_t i = 0; i < def.regions.size(); ++i) regions_.push_back(std::make_unique<Block>(context(), this));
  set_operands(operands);
}

Operation::~Operation() {
  set_operands({});
  for (const Value* result : results_) delete result;
}

Context& Operation::context() const { return block_->context(); }

void Operation::link(size_t index) {
  std::vector<Use>& uses = operands_[index]->uses_;
  use_positions_[index] = uses.size();
  uses.push_back({this, index});
}

void Operation::unlink(size_t index) {
  if (!operands_[index]) return;
  std::vector<Use>& uses = operands_[index]->uses_;
  const Use moved = uses.back();
  uses[use_positions_[index]] = moved;
  moved.user->use_positions_[moved.index] = use_positions_[index];
  uses.pop_back();
}

void Operation::set_operand(size_t index, Value* value) {
  unlink(index);
  operands_[index] = value;
  link(index);
}

void Operation::set_operands(Values values) {
  for (size_t i = 0; i < operands_.size(); ++i) unlink(i);
  operands_ = std::move(values);
  use_positions_.resize(operands_.size());
  for (size_t i = 0; i < operands_.size(); ++i) link(i);
}

void Operation::append_operand(Value* value) {
  operands_.push_back(value);
  use_positions_.emplace_back();
  link(operands_.size() - 1);
}

Value* Operation::add_result(Facts facts) {
  return results_.emplace_back(new Value(context(), this, nullptr, results_.size(), std::move(facts)));
}

void Operation::erase_result(size_t index) {
  delete results_[index];
  results_.erase(results_.begin() + static_cast<ptrdiff_t>(index));
  for (; index < results_.size(); ++index) results_[index]->index_ = index;
}

bool Operation::is_used() const {
  return std::ranges::any_of(results_, [](const Value* result) { return !result->uses().empty(); });
}

Attributes Operation::attrs() const {
  Attributes named;
  for (size_t i = 0; i < attrs_.size(); ++i) named.push_back({def_.attrs[i].name, attrs_[i]});
  return named;
}

bool Operation::has_attr(std::string_view name) const { return attr_position(def_, name) < attrs_.size(); }

const Attribute& Operation::attr(std::string_view name) const {
  const size_t position = attr_position(def_, name);
  if (position == attrs_.size()) fail("has no attribute {}", quote(name));
  return attrs_[position];
}

void Operation::set_attr(std::string_view name, const Attribute& value) {
  const size_t position = attr_position(def_, name);
  if (position == attrs_.size()) fail("has no attribute {}", quote(name));
  // Most attributes of a copy are the defaults, which are interned already.
  if (value && value.identity() == attrs_[position].identity()) return;
  attrs_[position] = with_location([&] { return fmt::format("attribute {}", name); },
                                   [&] { return context().intern(value.converted_to(def_.attrs[position].kind)); });
}

std::string Operation::describe() const {
  if (!origin_.empty()) return origin_;
  const auto named = std::ranges::find_if(results_, [](const Value* result) { return !result->name().empty(); });
  return named == results_.end() ? name() : fmt::format("{} -> {}", name(), (*named)->name());
}

Operation* Operation::parent() const { return block_->parent(); }
Operation* Operation::next() const { return std::next(position_) == block_->end() ? nullptr : &*std::next(position_); }
Operation* Operation::previous() const { return position_ == block_->begin() ? nullptr : &*std::prev(position_); }

bool Operation::is_before(const Operation& other) const {
  update_order();
  other.update_order();
  return order_ < other.order_;
}

// Numbers are far apart, so that a new op can usually take one between its neighbours'.
void Operation::update_order() const {
  if (order_ != kUnnumbered) return;
  constexpr size_t kGap = size_t{1} << 32;
  const auto number = [](auto first, auto last, size_t order, size_t step) {
    for (; first != last; ++first) first->order_ = order += step;
  };
  auto first = position_, last = position_;
  while (first != block_->begin() && std::prev(first)->order_ == kUnnumbered) --first;
  while (last != block_->end() && last->order_ == kUnnumbered) ++last;
  const size_t below = first == block_->begin() ? 0 : std::prev(first)->order_;
  const size_t step = last == block_->end() ? kGap : (last->order_ - below) / (std::distance(first, last) + 1);
  if (step > 0) {
    number(first, last, below, step);
  } else {
    number(block_->begin(), block_->end(), 0, kGap);
  }
}

void Operation::move_before(Operation& other) {
  other.block_->ops_.splice(other.position_, block_->ops_, position_);
  block_ = other.block_;
  order_ = kUnnumbered;
  serial_ = block_->next_serial_++;
}

void Operation::move_to_end(Block& block) {
  block.ops_.splice(block.ops_.end(), block_->ops_, position_);
  block_ = &block;
  order_ = kUnnumbered;
  serial_ = block_->next_serial_++;
}

void Operation::erase() { block_->ops_.erase(position_); }

Block::~Block() {
  while (!ops_.empty()) ops_.pop_back();
  for (const Value* argument : arguments_) delete argument;
}

Value* Block::add_argument(Type type) {
  return arguments_.emplace_back(new Value(context_, nullptr, this, arguments_.size(), {std::move(type)}));
}

void Block::erase_argument(size_t index) {
  delete arguments_[index];
  arguments_.erase(arguments_.begin() + static_cast<ptrdiff_t>(index));
  for (; index < arguments_.size(); ++index) arguments_[index]->index_ = index;
}

Operation& Block::terminator() const {
  if (ops_.empty() || !ops_.back().has(Trait::Terminator)) fail("a block does not end in a terminator");
  return *ops_.back().position_;
}

std::vector<Operation*> Block::snapshot() {
  std::vector<Operation*> ops;
  ops.reserve(ops_.size());
  for (Operation& op : ops_) ops.push_back(&op);
  return ops;
}

Operation& Block::insert(Operation* before, const OpDef& def, const Values& operands, const Attributes& attributes) {
  const auto position = ops_.emplace(before ? before->position_ : ops_.end(), *this, def, operands, attributes);
  position->position_ = position;
  return *position;
}

Operation* Block::ancestor_of(Operation& op) const {
  Operation* ancestor = &op;
  while (ancestor && &ancestor->block() != this) ancestor = ancestor->parent();
  return ancestor;
}

}  // namespace pirogue
