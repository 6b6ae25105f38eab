#include "dialects/kernel/kernel.h"

#include <algorithm>
#include <utility>

#include "dialects/kernel/ops.h"
#include "dialects/tensor/ops.h"
#include "pir/builder.h"
#include "pir/inference.h"
#include "pir/program.h"
#include "pir/walk.h"

namespace pirogue::kernel {
namespace {

void infer_call(Inference& c) {
  const Block& body = c.op().region();
  if (!body.arguments().empty()) fail("a kernel's region takes no arguments");
  for (const Operation& op : body) {
    if (op.def().dialect() == "kernel" && !op.has(Trait::Terminator)) fail("a kernel cannot hold {}", op.name());
  }
  for (const Value* value : body.terminator().operands()) c.add_result(value->type(), value->facts().elements);
}

void infer_copy(Inference& c) { c.add_result(c.operand(0).type, c.operand(0).elements); }

void infer_append(Inference& c) { c.op().context().op(tensor::kConcatOp).infer(c); }

void infer_constant(Inference& c) {
  const Facts facts = facts_of(c.attr(kValueAttr));
  c.add_result(facts.type, facts.elements);
}

void dissolve(Operation& op, const Values& results) {
  for (Value* result : op.results()) {
    if (!result->name().empty()) results[result->index()]->set_name(result->name());
    result->replace_uses_with(results[result->index()]);
  }
  op.erase();
}

void unwrap_in(Block& block) {
  for (Operation* op : block.snapshot()) {
    if (is_copy(*op) || op->is(kCommitOp)) {
      dissolve(*op, op->operands());
    } else if (op->is(kJournalOp)) {
      dissolve(*op, {op->operand(0)});
    } else if (op->is(kDeviceConstantOp) || op->is(kAppendOp)) {
      Builder b(*op);
      b.set_origin(op->origin());
      dissolve(*op, {op->is(kAppendOp) ? b(tensor::kConcatOp, op->operands(), {{kAxisAttr, op->attr(kAxisAttr)}})
                                       : b(tensor::kConstantOp, {}, op->attrs())});
    } else if (op->is(kCallOp)) {
      for (Operation* inner : op->region().snapshot()) {
        if (inner->has(Trait::Terminator)) continue;
        if (inner->origin().empty()) inner->set_origin(op->origin());
        inner->move_before(*op);
        for (const auto& region : inner->regions()) unwrap_all(*region);
      }
      dissolve(*op, op->region().terminator().operands());
    }
  }
}

}  // namespace

bool is_copy(const Operation& op) { return op.def().infer == infer_copy; }

std::vector<const Operation*> ops_of(const Operation& call) {
  std::vector<const Operation*> ops;
  for (const Operation& op : call.region()) {
    if (!op.has(Trait::Terminator)) ops.push_back(&op);
  }
  return ops;
}

std::string describe_choice(const Operation& call) {
  std::string text = fmt::format("{} {}", call.attr(kBackendAttr), call.attr(kDtypeAttr));
  const char* separator = " ";
  for (const Operation* op : ops_of(call)) {
    text.append(std::exchange(separator, " + ")).append(op->def().short_name());
  }
  return text;
}

Values inputs_of(const std::vector<const Operation*>& ops) {
  Values inputs;
  for (const Operation* op : ops) {
    for (Value* value : values_read(*op)) {
      if (std::ranges::count(ops, value->producer()) == 0) inputs.push_back(value);
    }
  }
  return inputs;
}

Operation& wrap(const std::vector<Operation*>& ops, const Attributes& choice) {
  Operation& last = *ops.back();
  Builder b(last);
  b.set_origin(ops.front()->describe());
  Operation& call = b.start(kCallOp, {}, choice);
  for (Operation* op : ops) op->move_to_end(call.region());
  Values outputs;
  for (Operation* op : ops) {
    // An error then names the op that it is about, beside the call.
    op->set_origin(op->describe() == call.origin() ? "" : op->describe());
    for (Value* result : op->results()) {
      std::vector<Use> outside = result->uses();
      std::erase_if(outside, [&](const Use& use) { return call.region().ancestor_of(*use.user); });
      if (op == &last || !outside.empty()) {
        Value* outer = call.add_result(result->facts());
        outer->set_name(result->name());
        for (const auto& [user, index] : outside) user->set_operand(index, outer);
        outputs.push_back(result);
      }
      result->set_name({});
    }
  }
  Builder(call.region()).create(kYieldOp, outputs);
  return call;
}

void unwrap_all(Block& block) { for_each_open_block(block, unwrap_in); }

Dialect ops_alone() {
  // The memory plan's buffer for each result.
  const AttrDef buffers = {kBuffersAttr, Ints{}};
  return {
      .name = "kernel",
      .ops = {
          {.name = kCallOp,
           .attrs = {kBackendAttr,
                     kOpAttr,
                     kDtypeAttr,
                     {kLayoutAttr, ""},
                     {kDeviceAttr, ""},
                     {kAlgorithmAttr, ""},
                     {kLaneAttr, 0},
                     buffers},
           .regions = {"computes"},
           .traits = Trait::Sealed,
           .infer = infer_call},
          {.name = kYieldOp, .operands = {0, Arity::kAny}, .traits = Trait::Terminator},
          // The same value in a buffer of its own, for an op that overwrites or takes over its operand.
          {.name = kCopyOp, .operands = 1, .attrs = {buffers}, .infer = infer_copy},
          {.name = kToDeviceOp, .operands = 1, .attrs = {buffers}, .infer = infer_copy},
          {.name = kToHostOp, .operands = 1, .attrs = {buffers}, .infer = infer_copy},
          // A concat that may leave room on its axis, and writes into the room of operand 0 if there is some.
          {.name = kAppendOp, .operands = {2, Arity::kAny}, .attrs = {kAxisAttr, buffers}, .infer = infer_append},
          // The same value without room, for a reader of dense memory. It may be its operand's memory.
          {.name = kCompactOp, .operands = 1, .attrs = {buffers}, .infer = infer_copy},
          // A state variable, in its own memory, whose indices between the bounds on `axis` may now be overwritten.
          // They are saved, and restored if the call fails. The bounds are those of a slice, whose last axis that is.
          {.name = kJournalOp,
           .operands = 3,
           .attrs = {kAxisAttr, buffers},
           .traits = Trait::InPlace,
           .infer = [](Inference& c) { c.add_result(c.tensor(0)); }},
          // What comes after it changes the state, and is neither interrupted nor expected to fail.
          {.name = kCommitOp, .traits = Trait::Effect},
          {.name = kDeviceConstantOp, .attrs = {kValueAttr}, .traits = Trait::Constant, .infer = infer_constant}}};
}

Dialect dialect() {
  Dialect dialect = ops_alone();
  dialect.passes = {
      {"unwrap-kernels", "Undo the choice of kernels", [](Program& program) { unwrap_all(program.body()); }}};
  return dialect;
}

}  // namespace pirogue::kernel
