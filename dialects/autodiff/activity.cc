#include "dialects/autodiff/activity.h"

#include <algorithm>
#include <unordered_map>

#include "dialects/autodiff/autodiff.h"
#include "dialects/autodiff/ops.h"
#include "pir/op_view.h"
#include "pir/walk.h"

namespace pirogue::autodiff {
namespace {

Values sources_of(const Value& value, Operation& request) {
  const Operation* op = value.producer();
  // Inside a loop, a request is about one trip.
  if (!op && value.block()->ancestor_of(request)) return {};
  if (!op || op->has(Trait::Branch | Trait::Loop)) return flow_sources(value);
  if (op->has(Trait::Measures) || op->is(kStopOp)) return {};
  Values sources = captured_values(*op);
  for (size_t i = 0; i < op->operands().size(); ++i) {
    if (!op->def().is_size_operand(i)) sources.push_back(op->operand(i));
  }
  return sources;
}

int depth_of(const Operation& op) { return op.parent() ? depth_of(*op.parent()) + 1 : 0; }

}  // namespace

Values flow_sources(const Value& value) {
  const Operation* op = value.producer() ? value.producer() : value.block()->parent();
  const size_t i = value.index();
  if (const auto loop = LoopOp::dyn_cast(op)) {
    return value.producer() ? Values{loop.carries()[i]} : Values{loop.initial(i), loop.next(i)};
  }
  Values sources;
  for (size_t branch = 0; op && op->has(Trait::Branch) && branch < op->regions().size(); ++branch) {
    sources.push_back(op->region(branch).terminator().operand(i));
  }
  return sources;
}

Activity::Activity(Operation& request) : request_(request) {
  const Request asked(request);
  const std::unordered_set<const Value*> inputs(asked.inputs.begin(), asked.inputs.end());
  // Back from the outputs, and then forwards along the same edges.
  std::unordered_map<const Value*, Values> readers;
  std::unordered_set<const Value*> reached;
  for (Values worklist = asked.outputs; !worklist.empty();) {
    Value* value = worklist.back();
    worklist.pop_back();
    if (!is_differentiable(value->type()) || !reached.insert(value).second) continue;
    if (request.attr(kPartialAttr) && inputs.contains(value)) continue;
    for (Value* source : sources_of(*value, request)) {
      readers[source].push_back(value);
      worklist.push_back(source);
    }
  }
  Values worklist;
  for (const Value* result : request.results()) {
    Value* input = asked.inputs[result->index()];
    if (!result->uses().empty() && reached.contains(input)) worklist.push_back(input);
  }
  while (!worklist.empty()) {
    const Value* value = worklist.back();
    worklist.pop_back();
    if (!values_.insert(value).second) continue;
    for (Value* reader : readers[value]) {
      if (reader->producer() && op_set_.insert(reader->producer()).second) ops_.push_back(reader->producer());
      worklist.push_back(reader);
    }
  }
}

std::vector<Operation*> Activity::outermost_ops() const {
  std::vector<Operation*> ops = ops_;
  std::erase_if(ops, [&](const Operation* op) { return !op->block().ancestor_of(request_); });
  std::ranges::sort(ops, [](const Operation* a, const Operation* b) {
    return &a->block() == &b->block() ? b->is_before(*a) : depth_of(*a) > depth_of(*b);
  });
  return ops;
}

}  // namespace pirogue::autodiff
