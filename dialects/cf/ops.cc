#include "dialects/cf/cf.h"
#include "dialects/cf/transforms/merge_branches.h"
#include "pir/inference.h"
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
  if (!terminator.is("cf.yield")) fail("a region must end in cf.yield, found {}", terminator.name());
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
  if (const Tensor* condition = op.operand(0)->constant()) {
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

void infer_return(Inference& c) {
  if (c.op().parent()) fail("may only end a program");
}

}  // namespace

Operation& build_if(Builder& b, Value* condition, const RegionBody& then, const RegionBody& otherwise) {
  Operation& op = b.start("cf.if", {condition});
  for (size_t i = 0; i < 2; ++i) {
    Builder inner = b.inside(op.region(i));
    inner.create("cf.yield", (i == 0 ? then : otherwise)(inner));
  }
  return Builder::finish(op);
}

Dialect dialect() {
  constexpr Arity kAny = {0, Arity::kAny};
  Dialect dialect{
      .name = "cf",
      .ops = {{.name = "cf.if",
               .operands = 1,
               .regions = {"then", "else"},
               .traits = Trait::Branch,
               .infer = infer_if,
               .simplify = simplify_if},
              {.name = "cf.while",
               .operands = {1, Arity::kAny},
               .regions = {"do"},
               .traits = Trait::Loop,
               .infer = infer_while},
              {.name = "cf.yield", .operands = kAny, .traits = Trait::Terminator},
              {.name = "cf.return", .operands = kAny, .traits = Trait::Terminator, .infer = infer_return},
              // What a variable holds before it is assigned. It may be yielded and carried, but not read.
              {.name = "cf.unset", .infer = [](Inference& c) { c.add_result({}); }}},

      .passes = {{"merge-branches", "Join ifs that test the same condition",
                  [](Program& program) { merge_branches(program.body()); }}},
  };
  add_list_ops(dialect);
  return dialect;
}

}  // namespace pirogue::cf
