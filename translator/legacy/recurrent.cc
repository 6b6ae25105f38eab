#include "translator/legacy/recurrent.h"

#include "dialects/cf/ops.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"

namespace pirogue::legacy {
namespace {

Value* apply(Translator& t, std::string_view name, const Values& operands) { return t.add(name, operands).result(); }

Value* integer(Translator& t, double value) { return tensor::scalar(t.builder(), DType::I64, value); }

void give(Translator& step, const std::string& name, Value* value) { step.write(step.scope().variable(name), value); }

}  // namespace

// Inside the block, the name of an input or an output means one step's slice of it.
void translate_recurrent(Translator& t, const OpDesc& op) {
  const Strings inputs = inputs_in(op, "inputs"), outputs = outputs_in(op, "outputs"),
                initial = inputs_in(op, "initial_states");
  const Strings before = attr_or(op, "ex_states", Strings{}).as_strings(),
                after = attr_or(op, "states", Strings{}).as_strings();
  if (inputs.empty()) fail("there is no input to scan");
  if (before.size() != initial.size() || after.size() != initial.size()) {
    fail("initial_states, ex_states and states differ in number");
  }

  Values sequences;
  for (const std::string& name : inputs) sequences.push_back(t.read(name));
  Value *zero = integer(t, 0), *one = integer(t, 1);
  Value* length = apply(t, tensor::kGatherOp, {apply(t, tensor::kShapeOp, {sequences[0]}), zero});
  Values operands = {apply(t, tensor::kLessOp, {zero, length}), zero};
  for (const std::string& name : initial) operands.push_back(t.read(name));
  for (size_t i = 0; i < outputs.size(); ++i) operands.push_back(apply(t, cf::kListNewOp, {}));
  Operation& loop = t.add(cf::kWhileOp, operands, {}, operands.size() - 1);
  Block& body = loop.region();
  while (body.arguments().size() < loop.results().size()) body.add_argument({});

  Translator step(t, sub_block_of(op), body);
  Value* done = apply(step, tensor::kAddOp, {body.argument(0), one});
  Value* index =
      attr_or(op, "reverse", false).as_bool() ? apply(step, tensor::kSubOp, {length, done}) : body.argument(0);
  for (size_t i = 0; i < inputs.size(); ++i) {
    give(step, inputs[i], apply(step, tensor::kGatherOp, {sequences[i], index}));
  }
  for (size_t i = 0; i < before.size(); ++i) give(step, before[i], body.argument(1 + i));
  step.translate_ops();

  Values next = {apply(step, tensor::kLessOp, {done, length}), done};
  for (const std::string& name : after) next.push_back(step.read(name));
  for (const std::string& name : outputs) {
    const size_t carry = next.size() - 1;
    next.push_back(apply(step, cf::kListWriteOp, {body.argument(carry), index, step.read(name)}));
    t.write(t.scope().variable(name), t.add(cf::kListConcatOp, {loop.result(carry)}, {{kStackAttr, true}}, 2).result());
  }
  step.add(cf::kYieldOp, next, {}, 0);
}

}  // namespace pirogue::legacy
