#include "dialects/autodiff/tapes.h"

#include <algorithm>

#include "dialects/autodiff/activity.h"
#include "dialects/autodiff/autodiff.h"
#include "dialects/autodiff/ops.h"
#include "dialects/autodiff/recomputation.h"
#include "dialects/cf/lists.h"
#include "dialects/cf/ops.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/term.h"
#include "dialects/tensor/transforms/fold_shapes.h"
#include "pir/rewriter.h"
#include "pir/walk.h"

namespace pirogue::autodiff {
namespace {

/// Adds a result to the op of `region`: what `step` makes of `before` there.
Value* carry(Block& region, Value* before, const std::function<Value*(Value*)>& step) {
  Operation& op = *region.parent();
  const bool is_loop = op.has(Trait::Loop);
  if (is_loop) op.append_operand(before);
  Value* inside = is_loop ? region.add_argument(before->type()) : before;
  Value* next = step(inside);
  // A tape begins empty, and a gradient of this gradient must see that it holds floats.
  if (is_loop) inside->set_facts({next->type()});
  for (const auto& each : op.regions()) each->terminator().append_operand(each.get() == &region ? next : before);
  return op.add_result({next->type()});
}

Operation& first_op_after(const Value& value) {
  return value.producer() ? *value.producer()->next() : value.block()->front();
}

Value* blank(Builder b, const Type& type) {
  if (cf::is_list(type)) return b(cf::kListNewOp, {});
  Ints sizes;
  for (const Dim& size : type.has_rank() ? type.dims() : Dims{}) sizes.push_back(size.is_constant() ? size.value() : 0);
  return b(tensor::kBroadcastOp, {tensor::scalar(b, type.dtype(), 0), tensor::sizes(b, sizes)});
}

/// A value is saved or measured where it is made, also on a path that leaves it unset. There it gets a blank instead.
void set_on_every_path(const Value* value) {
  std::unordered_set<const Value*> seen;
  for (std::vector open = {value}; !open.empty();) {
    const Value* joined = open.back();
    open.pop_back();
    if (!seen.insert(joined).second) continue;
    for (const Value* source : flow_sources(*joined)) {
      if (!source->producer(cf::kUnsetOp)) open.push_back(source);
    }
    Operation* op = joined->producer() ? joined->producer() : joined->block()->parent();
    if (!op || !op->has(joined->producer() ? Trait::Branch : Trait::Loop)) continue;
    const size_t index = joined->index() + op->has(Trait::Loop);
    std::vector<Operation*> sources;
    if (op->has(Trait::Loop)) sources.push_back(op);
    for (const auto& region : op->regions()) sources.push_back(&region->terminator());
    for (Operation* source : sources) {
      if (source->operand(index)->producer(cf::kUnsetOp)) {
        source->set_operand(index, blank(Builder(*source), value->type()));
      }
    }
  }
}

/// The ops between the two, and those inside them, with users before producers.
std::vector<Operation*> backwards(const Operation& start, const Operation& end) {
  std::vector<Operation*> ops;
  for (Operation* op = start.next(); op != &end; op = op->next()) {
    ops.push_back(op);
    walk(*op, [&](Operation& inner) { ops.push_back(&inner); });
  }
  std::ranges::reverse(ops);
  return ops;
}

}  // namespace

Value* Tapes::thread(Block& block, const std::function<Value*(Builder&)>& initial,
                     const std::function<Value*(Value*)>& step) {
  Operation& op = *block.parent();
  const auto through_op = [&](Value* before) { return carry(block, before, step); };
  if (regions_.contains(&op.block())) return thread(op.block(), initial, through_op);
  Builder b(op);
  return through_op(initial(b));
}

Tapes::Visits Tapes::count_visits(Block& forward) {
  Operation& op = *forward.parent();
  Value* visit = nullptr;
  const auto count = [&](Value* before) -> Value* {
    Builder b(forward.terminator());
    return tensor::Term(b, visit = before) + 1;
  };
  thread(forward, [](Builder& b) { return alias(b, tensor::scalar(b, DType::I64, 0)); }, count);
  regions_[&forward] = {visit};
  return {op.has(Trait::Loop) ? op.operands().back() : visit, op.results().back()};
}

void Tapes::pair(Block& forward, Block& backward, Value* visit) {
  regions_.at(&forward).backward = &backward;
  regions_.at(&forward).backward_visit = visit;
  inner_first_.push_back(&forward);
}

// Moves a shape op to the forward value that it reads, so that only the shape is taped, and a list is not copied for
// its length.
void Tapes::measure_early(Operation& measure) {
  Builder here(measure);
  if (Value* known = tensor::from_input_sizes(here, program_, *measure.result())) {
    measure.result()->replace_uses_with(known);
    return;
  }
  Operation* before = &first_op_after(*measure.operand(0));
  if (measure.operands().size() > 1) {
    // `cf.list_has` stands for what a forward read of that index found.
    const auto use = std::ranges::find_if(measure.operand(0)->uses(), [&](const Use& each) {
      return each.user->is(cf::kListReadOp) && each.user->operand(1) == measure.operand(1);
    });
    before = use->user;
  }
  set_on_every_path(measure.operand(0));
  if (before != &measure) measure.move_before(*before);
}

void Tapes::fill(Operation& start, Operation& end) {
  // Gradient rules also build unused gradients. Erase those first, or their operands would be taped.
  std::unordered_set<const Operation*> backward;
  for (Operation* op : backwards(start, end)) {
    const bool is_kept =
        op->is(kAliasOp) || !op->regions().empty() ||
        std::ranges::any_of(regions_, [&](const auto& each) { return each.second.backward_visit->producer() == op; });
    if (is_kept || !is_dead(*op)) {
      backward.insert(op);
    } else {
      op->erase();
    }
  }
  for (Operation* op : backwards(start, end)) {
    if (!op->has(Trait::Measures) || op->operands().empty()) continue;
    const auto is_backward = [&](const Value* value) {
      return backward.contains(value->producer() ? value->producer() : value->block()->parent());
    };
    if (!op->is(tensor::kSizesOp) && std::ranges::none_of(op->operands(), is_backward)) measure_early(*op);
    if (!op->is_used()) op->erase();
  }
  for (Block* forward : inner_first_) close(*forward, regions_.at(forward));
}

Value* Tapes::saved(Value* value, const Region& region, Builder& reader) {
  set_on_every_path(value);
  const auto write = [&](Value* tape) {
    Builder b(first_op_after(*value));
    return b(cf::kListWriteOp, {tape, region.visit, value});
  };
  Value* tape = thread(*value->block(), [](Builder& b) { return b(cf::kListNewOp, {}); }, write);
  return reader(cf::kListReadOp, {tape, region.backward_visit});
}

void Tapes::close(Block& forward, const Region& region) {
  std::unordered_set<const Value*> needed;
  walk(*region.backward, [&](const Operation& op) { needed.insert(op.operands().begin(), op.operands().end()); });
  const Recomputation plan = plan_recomputation(forward, needed);

  const bool is_loop = forward.parent()->has(Trait::Loop);
  Builder b(is_loop ? first_op_after(*region.backward_visit) : region.backward->front());
  b.set_origin("the gradient of " + forward.parent()->describe());
  ValueMap map;
  Values provided = plan.saved;
  for (Value* value : plan.saved) map.set(value, saved(value, region, b));
  for (const Operation* op : plan.repeated) {
    b.clone(*op, map);
    provided.insert(provided.end(), op->results().begin(), op->results().end());
  }
  for (Value* value : provided) replace_uses_inside(*region.backward, value, map(value));
}

}  // namespace pirogue::autodiff
