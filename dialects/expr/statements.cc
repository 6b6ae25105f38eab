#include "dialects/expr/statements.h"

#include <algorithm>

#include "dialects/expr/definitions.h"
#include "dialects/expr/expr.h"
#include "dialects/expr/ops.h"
#include "pir/rewriter.h"
#include "support/text.h"

namespace pirogue::expr {
namespace {

constexpr int64_t kMaxStep = 1 << 20;

void check_operand(const Inference& c, size_t index, const Type& wanted) {
  if (c.operand(index).type != wanted) fail("operand {} must be {}, found {}", index, wanted, c.operand(index).type);
}

bool have_same_types(const Values& a, const Values& b) {
  return std::ranges::equal(a, b, {}, &Value::type, &Value::type);
}

void infer_size(Inference& c) {
  if (c.attr(kIndexAttr) < 0) fail("the index cannot be {}", c.attr(kIndexAttr));
  c.add_result(Type::scalar(DType::I64));
}

void infer_alloc(Inference& c) {
  check_operand(c, 0, Type::scalar(DType::I64));
  c.add_result(Type::unranked(c.attr(kDtypeAttr)));
}

void infer_alloca(Inference& c) {
  if (c.attr(kCountAttr) < 1 || c.attr(kCountAttr) > kMaxLanes) fail("the count cannot be {}", c.attr(kCountAttr));
  c.add_result(Type::unranked(c.attr(kDtypeAttr)));
}

void infer_poll(Inference& c) {
  check_operand(c, 0, Type::unranked(DType::U8));
  c.add_result(Type::scalar(DType::U8));
}

/// Checks a buffer, an index, and a mask if there is an operand `mask`. Gives the type of what is at the index.
Type accessed_type(const Inference& c, size_t mask) {
  if (c.tensor(0).has_rank()) fail("operand 0 must be a buffer, found {}", c.tensor(0));
  const Type& index = lanes_operand(c, 1);
  check_operand(c, 1, index.with_dtype(DType::I64));
  if (c.operand_count() > mask) {
    if (index.is_scalar()) fail("only a vector takes a mask");
    check_operand(c, mask, index.with_dtype(DType::Bool));
  }
  return index.with_dtype(c.tensor(0).dtype());
}

void infer_prefetch(Inference& c) {
  check_operand(c, 1, Type::scalar(DType::I64));
  accessed_type(c, 2);
}

void infer_all_reduce(Inference& c) {
  const Meaning* meaning = meaning_of(c.op());
  if (!meaning || !meaning->identity) fail("cannot reduce with {}", quote(c.attr(kWithAttr)));
  check_operand(c, 0, Type::scalar(wide(lanes_operand(c, 0).dtype())));
  c.add_result(c.operand(0).type);
}

void infer_for(Inference& c) {
  const Type index = Type::scalar(DType::I64);
  check_operand(c, 0, index);
  check_operand(c, 1, index);
  const Loop loop(const_cast<Operation&>(c.op()));
  if (loop.step() < 1 || loop.step() > kMaxStep) fail("the step cannot be {}", loop.step());
  if (loop.body().arguments().empty() || loop.counter()->type() != index ||
      !have_same_types(loop.initial(), loop.carried()) || !have_same_types(loop.initial(), loop.yielded())) {
    fail("its body must take an i64 and the carries, and yield the carries");
  }
  for (size_t i = 2; i < c.operand_count(); ++i) c.add_result(lanes_operand(c, i));
}

bool simplify_for(Rewriter& b, Operation& op) {
  const Loop loop(op);
  const auto begin = constant_index(loop.begin()), end = constant_index(loop.end());
  if (loop.begin() == loop.end() || (begin && end && *begin >= *end)) return b.replace(loop.initial());
  const bool has_one_trip = begin && end && *begin >= 0 && *end - *begin <= loop.step();
  return has_one_trip && b.replace(loop.copy_trip(b, loop.begin(), loop.initial()));
}

void infer_if(Inference& c) {
  check_operand(c, 0, Type::scalar(DType::Bool));
  const Block &then = c.op().region(0), &otherwise = c.op().region(1);
  if (!then.arguments().empty() || !otherwise.arguments().empty()) fail("a branch takes no arguments");
  if (!have_same_types(then.terminator().operands(), otherwise.terminator().operands())) {
    fail("its sides yield different types");
  }
  for (const Value* value : then.terminator().operands()) c.add_result(value->type());
}

void infer_while(Inference& c) {
  const Block& body = c.op().region();
  const Values& yielded = body.terminator().operands();
  if (!body.arguments().empty() || yielded.size() != 1 || yielded[0]->type() != Type::scalar(DType::Bool)) {
    fail("its body must take no arguments, and yield one bool");
  }
}

void fill(Builder& b, Block& region, const std::function<Values()>& body) {
  const Entered entered(b, region);
  b.create(kYieldOp, body());
}

}  // namespace

Value* constant(Builder& b, const Tensor& scalar) { return b(kConstantOp, {}, {{kValueAttr, scalar}}); }

Value* index(Builder& b, int64_t value) { return constant(b, Tensor::of_ints(DType::I64, {}, {value})); }

Value* splat(Builder& b, Value* scalar, int64_t lanes) {
  return lanes == 0 ? scalar : b(kSplatOp, {scalar}, {{kLanesAttr, lanes}});
}

std::optional<int64_t> constant_index(const Value* value) {
  return value->constant() ? std::optional(value->constant()->ints().at(0)) : std::nullopt;
}

Values Loop::copy_trip(Builder& b, Value* counter, const Values& carried, ValueMap map) const {
  map.set(this->counter(), counter);
  map.set(this->carried(), carried);
  return b.clone_body(body(), map);
}

std::vector<Loop> loops_in(Block& block) {
  std::vector<Loop> loops;
  for (Operation& op : block) {
    if (op.is(kForOp)) loops.emplace_back(op);
  }
  return loops;
}

Loop build_for(Builder& b, Value* begin, Value* end, int64_t step, const Values& initial,
               const std::function<Values(Value*, const Values&)>& body) {
  Values operands = initial;
  operands.insert(operands.begin(), {begin, end});
  const Loop loop(b.start(kForOp, operands, {{kStepAttr, step}}));
  loop.body().add_argument(begin->type());
  for (const Value* value : initial) loop.body().add_argument(value->type());
  fill(b, loop.body(), [&] { return body(loop.counter(), loop.carried()); });
  Builder::finish(loop.op());
  return loop;
}

Values build_if(Builder& b, Value* condition, const std::function<Values()>& then,
                const std::function<Values()>& otherwise) {
  Operation& op = b.start(kIfOp, {condition});
  fill(b, op.region(0), then);
  fill(b, op.region(1), otherwise);
  return Builder::finish(op).results();
}

void build_while(Builder& b, const std::function<Value*()>& body) {
  Operation& op = b.start(kWhileOp, {});
  fill(b, op.region(), [&] { return Values{body()}; });
  Builder::finish(op);
}

void add_statements(Dialect& dialect) {
  // A promise that the lanes are neighbours, and that the first is at a multiple of their number.
  const AttrDef aligned = {kAlignedAttr, false};
  dialect.ops.insert(
      dialect.ops.end(),
      {// At least 1, or with `may_be_zero` at least 0.
       {.name = kSizeOp, .attrs = {kIndexAttr, {kMayBeZeroAttr, false}}, .infer = infer_size},
       // A buffer of so many elements, unset, that lives until its block ends.
       {.name = kAllocOp, .operands = 1, .attrs = {kDtypeAttr}, .traits = Trait::Effect, .infer = infer_alloc},
       // A small buffer on the stack, unset. It stays in registers if all its indices are constants.
       {.name = kAllocaOp, .attrs = {kDtypeAttr, kCountAttr}, .traits = Trait::Effect, .infer = infer_alloca},
       // A volatile load of a buffer's first byte, which another thread may set.
       {.name = kPollOp, .operands = 1, .traits = Trait::Effect, .infer = infer_poll},
       // buffer, index, mask. A lane that is masked off touches no memory, and gives zero.
       {.name = kLoadOp,
        .operands = {2, 3},
        .attrs = {aligned},
        .traits = Trait::Effect,
        .infer = [](Inference& c) { c.add_result(accessed_type(c, 2)); }},
       // buffer, index, value, mask. Lanes are stored in order.
       {.name = kStoreOp,
        .operands = {3, 4},
        .attrs = {aligned},
        .traits = Trait::Effect,
        .infer = [](Inference& c) { check_operand(c, 2, accessed_type(c, 3)); }},
       // buffer, index. A hint to fetch that element's cache line, which may lie outside the buffer.
       {.name = kPrefetchOp, .operands = 2, .traits = Trait::Effect, .infer = infer_prefetch},
       // Folds a scalar over the threads that share a row, each of which gets the total. Only a GPU has it.
       {.name = kAllReduceOp, .operands = 1, .attrs = {kWithAttr}, .traits = Trait::Effect, .infer = infer_all_reduce},
       // begin, end, then the carries.
       {.name = kForOp,
        .operands = {2, Arity::kAny},
        .attrs = {{kStepAttr, 1}},
        .regions = {"do"},
        .infer = infer_for,
        .simplify = simplify_for},
       {.name = kIfOp, .operands = 1, .regions = {"then", "else"}, .infer = infer_if},
       // Runs its body, and again for as long as that yields true. A trip may read what an earlier one stored.
       {.name = kWhileOp, .regions = {"do"}, .traits = Trait::Effect, .infer = infer_while},
       // Leaves the kernel.
       {.name = kReturnOp, .traits = Trait::Effect},
       {.name = kYieldOp, .operands = {0, Arity::kAny}, .traits = Trait::Terminator}});
}

}  // namespace pirogue::expr
