#include "kernels/llvm/jit/kernel_builder.h"

#include <unordered_map>

#include "dialects/expr/statements.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

Values values_of(const Scalars& scalars) {
  Values values;
  for (const Scalar& scalar : scalars) values.push_back(scalar.value());
  return values;
}

}  // namespace

KernelBuilder::KernelBuilder(Program& program)
    : program_(program), b_(program.body()), lanes_(float_lanes()), zero_(b_, expr::index(b_, 0)) {}

Scalars KernelBuilder::scalars_of(const Values& values) {
  Scalars scalars;
  for (Value* value : values) scalars.emplace_back(b_, value);
  return scalars;
}

Value* KernelBuilder::buffer(const std::string& name, DType dtype) {
  return program_.add_input(name, Type::unranked(dtype));
}

Value* KernelBuilder::stack_vectors(int64_t count) {
  return b_(expr::kAllocOp, {expr::index(b_, count * lanes_)}, {{kDtypeAttr, DType::F32}});
}

Scalar KernelBuilder::size_at(int64_t byte_offset) {
  return {b_, b_(expr::kSizeOp, {}, {{kIndexAttr, byte_offset / int64_t{sizeof(int64_t)}}, {kMayBeZeroAttr, true}})};
}

Scalar KernelBuilder::splat(Scalar x) { return {b_, expr::splat(b_, x.value(), lanes_)}; }

Scalar KernelBuilder::vector_of(double number, DType dtype) {
  return splat({b_, expr::constant(b_, Tensor::of_floats(dtype, {}, {number}))});
}

Scalar KernelBuilder::ramp(Scalar first) {
  return {b_, b_(expr::kRampOp, {index(first).value(), index(1).value()}, {{kLanesAttr, lanes_}})};
}

// In i32, so that the comparison takes one register.
Scalar KernelBuilder::mask(Scalar count) {
  const Scalar numbers = ramp(0).cast(DType::I32);
  return numbers < splat(at_most(count, lanes_).cast(DType::I32));
}

Scalar KernelBuilder::reduce(OpName with, Scalar vector) {
  return {b_, b_(expr::kReduceOp, {vector.value()}, {{kWithAttr, std::string(with.short_name())}})};
}

Scalar KernelBuilder::lanes_without_bit(int64_t bit) { return (ramp(0).cast(DType::I32) & bit) == 0; }

Scalar KernelBuilder::exchange(Scalar vector, int64_t bit) {
  Ints partners(lanes_);
  for (int64_t lane = 0; lane < lanes_; ++lane) partners[lane] = lane ^ bit;
  return shuffle(vector, partners);
}

Scalar KernelBuilder::shuffle(Scalar vector, const Ints& perm) {
  return {b_, b_(expr::kShuffleOp, {vector.value()}, {{kPermAttr, perm}})};
}

Scalar KernelBuilder::all_reduce(Scalar vector, Scalar (*combine)(Scalar, Scalar)) {
  for (int64_t bit = lanes_ / 2; bit > 0; bit /= 2) vector = combine(vector, exchange(vector, bit));
  return vector;
}

Scalar KernelBuilder::dot(Scalar sum, Scalar bytes, Scalar signed_bytes, bool pairs_fit, bool is_partial) {
  const DType dtype = cpu_target().byte_dot == ByteDot::SignedBySigned ? DType::I8 : DType::U8;
  return {b_, b_(expr::kDotOp, {sum.value(), bytes.value(), signed_bytes.value()},
                 {{kDtypeAttr, dtype}, {kPairsFitAttr, pairs_fit}, {kPartialAttr, is_partial}})};
}

Scalar KernelBuilder::apply(const Block& formula, const Scalars& arguments) {
  std::unordered_map<const Value*, Value*> vectors;
  for (const Value* argument : formula.arguments()) vectors[argument] = arguments.at(argument->index()).value();
  for (const Operation& op : formula) {
    if (op.has(Trait::Terminator)) break;
    Values operands;
    for (const Value* operand : op.operands()) operands.push_back(vectors.at(operand));
    Value* copy = b_(op.name(), operands, op.attrs());
    vectors[op.result()] = operands.empty() ? expr::splat(b_, copy, lanes_) : copy;
  }
  return {b_, vectors.at(formula.terminator().operand(0))};
}

Scalar KernelBuilder::load(Value* buffer, Scalar at) { return {b_, b_(expr::kLoadOp, {buffer, index(at).value()})}; }

void KernelBuilder::store(Value* buffer, Scalar at, Scalar value) {
  b_.create(expr::kStoreOp, {buffer, index(at).value(), value.value()});
}

Scalar KernelBuilder::load_vector(Value* buffer, Scalar at, const ActiveLanes& active) {
  Values operands = {buffer, ramp(at).value()};
  if (active) operands.push_back(active->value());
  return Scalar(b_, b_(expr::kLoadOp, operands)).widened();
}

void KernelBuilder::store_vector(Value* buffer, Scalar at, Scalar vector, const ActiveLanes& active) {
  Values operands = {buffer, ramp(at).value(), vector.cast(buffer->dtype()).value()};
  if (active) operands.push_back(active->value());
  b_.create(expr::kStoreOp, operands);
}

Scalar KernelBuilder::load_vector_if(Scalar is_inside, Value* buffer, Scalar at, const ActiveLanes& active) {
  const Scalar uniform = splat(is_inside), lanes = active ? uniform & *active : uniform;
  return Scalar(b_, b_(expr::kLoadOp, {buffer, ramp(at).value(), lanes.value()})).widened();
}

void KernelBuilder::prefetch(Value* buffer, Scalar at, int64_t count) {
  for (int64_t i = 0; i < count; i += kCacheLine / size_of(buffer->dtype())) {
    b_.create(expr::kPrefetchOp, {buffer, (at + i).value()});
  }
}

Scalars KernelBuilder::fold(Scalar begin, Scalar end, int64_t step, const Scalars& initial,
                            const std::function<Scalars(Scalar, Scalars)>& body) {
  const auto trip = [&](Value* counter, const Values& carried) {
    return values_of(body({b_, counter}, scalars_of(carried)));
  };
  Value *first = index(begin).value(), *last = index(end).value();
  return scalars_of(expr::build_for(b_, first, last, step, values_of(initial), trip).op().results());
}

void KernelBuilder::loop(Scalar begin, Scalar end, int64_t step, const std::function<void(Scalar)>& body) {
  fold(begin, end, step, {}, [&](Scalar counter, const Scalars&) {
    body(counter);
    return Scalars();
  });
}

Scalars KernelBuilder::branch(Scalar condition, const std::function<Scalars()>& then,
                              const std::function<Scalars()>& otherwise) {
  return scalars_of(
      expr::build_if(b_, condition.value(), [&] { return values_of(then()); }, [&] { return values_of(otherwise()); }));
}

void KernelBuilder::when(Scalar condition, const std::function<void()>& then, const std::function<void()>& otherwise) {
  const auto yielding_nothing = [](const std::function<void()>& body) {
    return [&body] {
      body();
      return Scalars();
    };
  };
  branch(condition, yielding_nothing(then), yielding_nothing(otherwise));
}

Scalars KernelBuilder::whole_or_masked(Scalar count, const std::function<Scalars(const ActiveLanes&)>& body) {
  return branch(count >= lanes_, [&] { return body({}); }, [&] { return body(mask(count)); });
}

}  // namespace pirogue::jit
