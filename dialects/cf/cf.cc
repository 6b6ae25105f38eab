#include "dialects/cf/cf.h"

#include <algorithm>

#include "dialects/cf/defaults.h"
#include "dialects/cf/ops.h"
#include "dialects/cf/state.h"
#include "dialects/cf/transforms/hoist_invariants.h"
#include "dialects/cf/transforms/merge_branches.h"
#include "dialects/cf/transforms/refine_types.h"
#include "pir/inference.h"
#include "pir/op_view.h"
#include "pir/program.h"
#include "pir/rewriter.h"

namespace pirogue::cf {
namespace {

void check_condition(const Type& type) {
  const bool fits = type.is_tensor() && type.dtype() == DType::Bool &&
                    !(type.has_rank() && provably_different(product(type.dims()), 1));
  if (!fits) fail("a condition must be one bool, found {}", type);
}

const Values& yielded(const Block& region, size_t count) {
  const Operation& terminator = region.terminator();
  if (!terminator.is(kYieldOp)) fail("a region must end in cf.yield, found {}", terminator.name());
  if (terminator.operands().size() != count) {
    fail("a region yields {} values, not {}", terminator.operands().size(), count);
  }
  return terminator.operands();
}

Type either(const Type& a, const Type& b, size_t index) {
  const auto common = common_type(a, b);
  if (!common) fail("result {} may be {} or {}, which have no type in common", index, a, b);
  return *common;
}

void infer_if(Inference& c) {
  check_condition(c.operand(0).type);
  const Block &then = c.op().region(0), &otherwise = c.op().region(1);
  if (!then.arguments().empty() || !otherwise.arguments().empty()) fail("a branch takes no arguments");
  const size_t count = then.terminator().operands().size();
  const Values &first = yielded(then, count), &second = yielded(otherwise, count);
  for (size_t i = 0; i < count; ++i) c.add_result(either(first[i]->type(), second[i]->type(), i));
}

bool simplify_if(Rewriter& b, Operation& op) {
  if (const Weight* condition = op.operand(0)->constant()) {
    ValueMap map;
    return b.replace(b.clone_body(op.region(condition->ints()[0] ? 0 : 1), map));
  }
  bool changed = false;
  for (Value* result : op.results()) {
    Value* first = op.region(0).terminator().operand(result->index());
    if (result->uses().empty() || first != op.region(1).terminator().operand(result->index())) continue;
    result->replace_uses_with(first);
    changed = true;
  }
  return changed;
}

void infer_while(Inference& c) {
  const Block& body = c.op().region();
  const Values& next = yielded(body, c.operand_count());
  check_condition(c.operand(0).type);
  check_condition(next[0]->type());
  if (body.arguments().size() + 1 != next.size()) {
    fail("carries {} values, but its body takes {}", next.size() - 1, body.arguments().size());
  }
  for (const Value* argument : body.arguments()) {
    const size_t i = argument->index();
    const Type carried = either(c.operand(i + 1).type, next[i + 1]->type(), i);
    if (!compatible(carried, argument->type())) fail("argument {} is {}, but carries {}", i, argument->type(), carried);
    c.add_result(carried);
  }
}

/// After one trip or more, carries that are yielded the same value have the same result. One that the body reads
/// stands for the others, which can then go, and with them a copy on each trip.
bool merge_results(LoopOp loop) {
  bool changed = false;
  for (const Value* unread : loop.carries()) {
    Value* result = loop.result(unread->index());
    if (!unread->uses().empty() || result->uses().empty()) continue;
    const auto twin = std::ranges::find_if(loop.carries(), [&](const Value* other) {
      return !other->uses().empty() && loop.next(other->index()) == loop.next(unread->index());
    });
    if (twin == loop.carries().end()) continue;
    result->replace_uses_with(loop.result((*twin)->index()));
    changed = true;
  }
  return changed;
}

// A loop that never starts folds to its initial values. So does a carry that is yielded unchanged, or is yielded its
// initial value.
bool simplify_while(Rewriter& b, Operation& op) {
  const auto loop = LoopOp::cast(op);
  const Weight* condition = loop.initial_condition()->constant();
  if (condition && !condition->ints()[0]) return b.replace(loop.initial_values());
  bool changed = condition && merge_results(loop);
  for (Value* carry : loop.carries()) {
    const size_t i = carry->index();
    if (loop.next(i) != carry && loop.next(i) != loop.initial(i)) continue;
    for (Value* same : {carry, loop.result(i)}) {
      changed |= !same->uses().empty();
      same->replace_uses_with(loop.initial(i));
    }
  }
  return changed;
}

void infer_return(Inference& c) {
  if (c.op().parent()) fail("may only end a program");
}

}  // namespace

Operation& build_if(Builder& b, Value* condition, const RegionBody& then, const RegionBody& otherwise) {
  Operation& op = b.start(kIfOp, {condition});
  for (size_t i = 0; i < 2; ++i) {
    Builder inner = b.inside(op.region(i));
    inner.create(kYieldOp, (i == 0 ? then : otherwise)(inner));
  }
  return Builder::finish(op);
}

Dialect ops_alone() {
  constexpr Arity kAny = {0, Arity::kAny};
  // The back end that compiles the op whole, when its tensors turn out to be small.
  const AttrDef backend = {kBackendAttr, ""};
  // The device that runs it as device-side control flow, when its shapes turn out to be fixed.
  const AttrDef device = {kDeviceAttr, ""};
  Dialect dialect{
      .name = "cf",
      .ops = {{.name = kIfOp,
               .operands = 1,
               .attrs = {backend, device},
               .regions = {"then", "else"},
               .traits = Trait::Branch,
               .infer = infer_if,
               .simplify = simplify_if},
              // `trips` is for people to read.
              {.name = kWhileOp,
               .operands = {1, Arity::kAny},
               .attrs = {{kTripsAttr, ""}, backend, device},
               .regions = {"do"},
               .traits = Trait::Loop,
               .infer = infer_while,
               .simplify = simplify_while},
              {.name = kYieldOp, .operands = kAny, .traits = Trait::Terminator},
              {.name = kReturnOp, .operands = kAny, .traits = Trait::Terminator, .infer = infer_return},
              // What a variable holds before it is assigned. It may be yielded and carried, but not read.
              {.name = kUnsetOp, .infer = [](Inference& c) { c.add_result({}); }},
              {.name = kFailOp, .attrs = {kMessageAttr}, .traits = Trait::Effect}},
  };
  add_default_op(dialect);
  add_list_ops(dialect);
  add_state_ops(dialect);
  return dialect;
}

Dialect dialect() {
  const auto on_body = [](void (*run)(Block&)) { return [run](Program& program) { run(program.body()); }; };
  Dialect dialect = ops_alone();
  dialect.passes.insert(
      dialect.passes.end(),
      {{.name = "merge-branches", .summary = "Merge ifs that test the same condition", .run = on_body(merge_branches)},
       {.name = "hoist-invariants", .summary = "Hoist loop-invariant ops", .run = on_body(hoist_invariants)},
       {.name = "refine-types",
        .summary = "Recompute every type, and leave a region that cannot work to fail if it runs",
        .run = on_body(refine_types)}});
  return dialect;
}

}  // namespace pirogue::cf
