// A sub-block has no arguments and no results: it reads and writes outer variables by name. Its op's lists of them are
// unordered and incomplete, so they are collected while translating the block.

#include "translator/legacy/control_flow.h"

#include <algorithm>
#include <map>

#include "dialects/cf/ops.h"
#include "dialects/paddle/ops.h"
#include "dialects/paddle/paddle.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "pir/walk.h"
#include "translator/legacy/recurrent.h"

namespace pirogue::legacy {
namespace {

const Operation* source_of(const Value* value) {
  while (value->producer(paddle::kAssignOp) && !value->producer()->operands().empty()) {
    value = value->producer()->operand(0);
  }
  return value->producer();
}

/// Dynamic-to-static initialises an undefined variable with a constant of arbitrary dtype. Where control flow joins,
/// convert it to the variable's kind and dtype on the other path.
Value* as_dtype_of(const VarDesc& var, Value* value, Builder b) {
  const Operation* source = source_of(value);
  if (!source || !source->is(paddle::kAssignValueOp)) return value;
  b.set_origin({});
  if (is_array(var)) return b(cf::kListNewOp, {});
  if (!is_dense(var)) return value;
  const int64_t code = paddle::code_of_dtype(declared_dtype(var));
  if (source->attr("dtype").as_int() == code) return value;
  return b.start(paddle::kCastOp, {value}, {{"out_dtype", code}}).add_result({});
}

/// A condition stripped of negations, so that the blocks of one `cond` all test the same value.
struct Predicate {
  Value* value;
  bool negated = false;
};

/// The bool operand of `value`'s producer, if that is a `name` op in this block. Elsewhere, a loop may have changed it.
Value* bool_behind(Translator& t, const Value* value, std::string_view name) {
  const Operation* op = value->producer(name);
  if (!op || &op->block() != &t.builder().block() || op->operands().size() != 1) return nullptr;
  const VarDesc* var = t.scope().find_variable(op->operand(0)->name());
  return var && is_dense(*var) && declared_dtype(*var) == DType::Bool ? op->operand(0) : nullptr;
}

Predicate predicate_of(Translator& t, Value* condition) {
  Predicate predicate{condition};
  while (Value* negated = bool_behind(t, predicate.value, paddle::kLogicalNotOp)) {
    predicate = {negated, !predicate.negated};
  }
  return predicate;
}

Value* equals(Translator& t, Value* x, int64_t number) {
  Value* wide = t.add(tensor::kCastOp, {x}, {{kToAttr, DType::I64}}).result();
  return t.add(tensor::kEqualOp, {wide, tensor::scalar(t.builder(), DType::I64, static_cast<double>(number))}).result();
}

/// Whether the mask of a `select_input` or `select_output` is `choice`.
Predicate mask_is(Translator& t, Value* mask, int64_t choice) {
  Value* condition = bool_behind(t, mask, paddle::kCastOp);
  if (!condition || choice > 1) return {equals(t, mask, choice)};
  Predicate predicate = predicate_of(t, condition);
  predicate.negated ^= choice == 0;
  return predicate;
}

/// A `cf.if` on a possibly negated predicate.
class Branch {
 public:
  Branch(Translator& t, const Predicate& predicate)
      : op_(t.add(cf::kIfOp, {predicate.value}, {}, 0)), negated_(predicate.negated) {}

  Block& taken() const { return op_.region(negated_ ? 1 : 0); }
  Block& skipped() const { return op_.region(negated_ ? 0 : 1); }

  /// Adds a result for `var`.
  Value* join(const VarDesc& var, Value* if_taken, Value* if_skipped) {
    taken_.push_back(as_dtype_of(var, if_taken, Builder(taken())));
    skipped_.push_back(as_dtype_of(var, if_skipped, Builder(skipped())));
    return op_.add_result({});
  }

  void close() const {
    Builder(taken()).start(cf::kYieldOp, taken_);
    Builder(skipped()).start(cf::kYieldOp, skipped_);
  }

 private:
  Operation& op_;
  bool negated_;
  Values taken_, skipped_;
};

Value* choose(Translator& t, const Predicate& predicate, const VarDesc& var, Value* if_true, Value* if_false) {
  Branch branch(t, predicate);
  Value* result = branch.join(var, if_true, if_false);
  branch.close();
  return result;
}

/// The value of `var` before the op that owns `inner`'s block.
Value* value_before(Translator& outer, Translator& inner, const VarDesc& var) {
  Value* value = outer.scope().value(var);
  return value ? value : inner.initialize(var);
}

Predicate all_inputs_filled(Translator& t, const OpDesc& op) {
  Value* any_empty = tensor::scalar(t.builder(), DType::Bool, 0);
  for (const std::string& name : inputs_in(op, "Input")) {
    Value* count =
        t.add(tensor::kReduceOp, {t.add(tensor::kShapeOp, {t.read(name)}).result()}, {{kKindAttr, Reduction::Prod}})
            .result();
    any_empty = t.add(tensor::kOrOp, {any_empty, equals(t, count, 0)}).result();
  }
  return {any_empty, true};
}

// It has no else: when it is skipped, the variables keep their values. `merge_branches` later joins it with the block
// on the opposite condition, and with the selects of their results.
void conditional_block(Translator& t, const OpDesc& op) {
  const bool is_scalar = attr_or(op, "is_scalar_condition", false).as_bool();
  Branch branch(t, is_scalar ? predicate_of(t, t.read(input_in(op, "Cond"))) : all_inputs_filled(t, op));
  Translator inner(t, sub_block_of(op), branch.taken());
  inner.translate_ops();
  for (const VarDesc* var : inner.scope().outer_writes()) {
    t.write(*var, branch.join(*var, inner.current(*var), value_before(t, inner, *var)));
  }
  branch.close();
}

void select_input(Translator& t, const OpDesc& op) {
  const VarDesc& out = t.scope().variable(output_in(op, "Out"));
  Value* mask = t.read(input_in(op, "Mask"));
  Values choices;
  for (const std::string& name : inputs_in(op, "X")) choices.push_back(t.current(t.scope().variable(name)));
  if (choices.size() == 2 && bool_behind(t, mask, paddle::kCastOp)) {
    return t.write(out, choose(t, mask_is(t, mask, 1), out, choices[1], choices[0]));
  }
  // An out-of-range mask leaves the result unset, which is an error if it is read.
  Value* result = t.add(cf::kUnsetOp, {}).result();
  for (int64_t i = 0; i < std::ssize(choices); ++i) result = choose(t, mask_is(t, mask, i), out, choices[i], result);
  t.write(out, result);
}

void select_output(Translator& t, const OpDesc& op) {
  Value *x = t.read(input_in(op, "X")), *mask = t.read(input_in(op, "Mask"));
  int64_t choice = 0;
  for (const std::string& name : outputs_in(op, "Out")) {
    const VarDesc& var = t.scope().variable(name);
    Value* kept = t.current(var);
    t.write(var, choose(t, mask_is(t, mask, choice++), var, x, kept));
  }
}

// Translates the body once. Each outer variable that it writes becomes a loop-carried value.
void while_loop(Translator& t, const OpDesc& op) {
  const std::string condition = input_in(op, "Condition");
  Operation& loop = t.add(cf::kWhileOp, {t.read(condition)}, {}, 0);
  Block& body = loop.region();
  Translator inner(t, sub_block_of(op), body);
  inner.translate_ops();

  Values initial = loop.operands(), next = {inner.current(t.scope().variable(condition))};
  for (const VarDesc* var : inner.scope().outer_writes()) {
    Value *before = value_before(t, inner, *var), *argument = body.add_argument({});
    argument->set_name(var->name());
    replace_uses_inside(body, before, argument);
    initial.push_back(as_dtype_of(*var, before, Builder(loop)));
    next.push_back(as_dtype_of(*var, inner.current(*var), inner.builder()));
    t.write(*var, loop.add_result({}));
  }
  loop.set_operands(initial);
  inner.add(cf::kYieldOp, next, {}, 0);
}

// The second block, where there is one, is the gradient.
void pylayer(Translator& t, const OpDesc& op) {
  Translator inner(t, sub_block_of(op), t.builder().block());
  inner.translate_ops();
  for (const VarDesc* var : inner.scope().outer_writes()) t.write(*var, inner.current(*var));
}

}  // namespace

ControlFlow find_control_flow(const std::string& op_type) {
  static const std::map<std::string, ControlFlow> kTable = {{"conditional_block", conditional_block},
                                                            {"conditional_block_infer", conditional_block},
                                                            {"pylayer", pylayer},
                                                            {"recurrent", translate_recurrent},
                                                            {"select_input", select_input},
                                                            {"select_output", select_output},
                                                            {"while", while_loop}};
  const auto found = kTable.find(op_type);
  return found == kTable.end() ? nullptr : found->second;
}

}  // namespace pirogue::legacy
