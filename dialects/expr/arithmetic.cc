// The ops that compute on scalars, or lane by lane on vectors.

#include <algorithm>
#include <bit>
#include <cmath>

#include "dialects/expr/approximations.h"
#include "dialects/expr/definitions.h"
#include "dialects/expr/expr.h"
#include "dialects/expr/ops.h"
#include "pir/rewriter.h"
#include "support/text.h"

namespace pirogue::expr {
namespace {

void check_dtype(const Meaning& meaning, DType dtype) {
  if (is_half(dtype)) fail("{} must be cast to f32 first", dtype);
  if (is_float(dtype) ? !meaning.on_floats : !meaning.on_signed) fail("does not take {}", dtype);
}

void infer_arithmetic(Inference& c) {
  const Type type = common_operand_type(c, 0);
  const Meaning& meaning = *meaning_of(c.op());
  check_dtype(meaning, type.dtype());
  c.add_result(meaning.gives_bool ? type.with_dtype(DType::Bool) : type);
}

/// `sin` for `sinf`.
std::string_view called_op(const Operation& call) {
  const std::string_view callee = call.attr(kCalleeAttr);
  if (call.operand(0)->dtype() != DType::F32) return callee;
  return callee.ends_with('f') ? callee.substr(0, callee.size() - 1) : "";
}

void infer_call(Inference& c) {
  common_operand_type(c, 0);
  const Meaning* meaning = meaning_of(c.op());
  if (!meaning || !meaning->is_in_libm || !is_float(c.operand(0).type.dtype()) ||
      c.op().context().op(fmt::format("expr.{}", called_op(c.op()))).operands.min != c.operand_count()) {
    fail("there is no function {} of these operands", quote(c.attr(kCalleeAttr)));
  }
  infer_arithmetic(c);
}

void infer_constant(Inference& c) {
  const Tensor& value = c.attr(kValueAttr).load();
  if (!value.shape().empty()) fail("the value must have rank 0, found {}", Type::of(value));
  c.add_result(Type::scalar(value.dtype()));
}

void infer_select(Inference& c) {
  const Type type = common_operand_type(c, 1), condition = type.with_dtype(DType::Bool);
  if (lanes_operand(c, 0) != condition) fail("the condition must be {}, found {}", condition, lanes_operand(c, 0));
  c.add_result(type);
}

void infer_cast(Inference& c) { c.add_result(lanes_operand(c, 0).with_dtype(c.attr(kToAttr))); }

// Widening is exact, so narrowing undoes it.
bool simplify_cast(Rewriter& b, Operation& op) {
  const Operation* inner = op.operand(0)->producer(kCastOp);
  return inner && is_half(op.result()->dtype()) && op.operand(0)->dtype() == DType::F32 &&
         inner->operand(0)->dtype() == op.result()->dtype() && b.replace(inner->operand(0));
}

void infer_bitcast(Inference& c) {
  const DType from = lanes_operand(c, 0).dtype(), to = c.attr(kToAttr);
  if (size_of(from) != size_of(to) || from == DType::Bool || to == DType::Bool) fail("cannot read {} as {}", from, to);
  infer_cast(c);
}

void infer_splat(Inference& c) {
  const Type type = common_operand_type(c, 0);
  const int64_t lanes = c.attr(kLanesAttr);
  if (!type.is_scalar() || lanes < 1 || lanes > kMaxLanes) fail("cannot spread {} over {} lanes", type, lanes);
  c.add_result(lane_type(type.dtype(), lanes));
}

void infer_ramp(Inference& c) {
  if (lanes_operand(c, 0).dtype() != DType::I64) fail("takes i64, found {}", lanes_operand(c, 0));
  infer_splat(c);
}

void infer_shuffle(Inference& c) {
  const Type& type = lanes_operand(c, 0);
  const Ints& perm = c.attr(kPermAttr);
  const auto is_lane = [&](int64_t lane) { return lane >= 0 && lane < std::ssize(perm); };
  if (type != Type::tensor(type.dtype(), {std::ssize(perm)}) || !std::ranges::all_of(perm, is_lane)) {
    fail("cannot shuffle {} by {}", type, bracketed(perm));
  }
  c.add_result(type);
}

void infer_dot(Inference& c) {
  const Type type = common_operand_type(c, 0);
  if (type.dtype() != DType::I32 || type.is_scalar()) fail("takes vectors of i32, found {}", type);
  const DType bytes = c.attr(kDtypeAttr);
  if (bytes != DType::U8 && bytes != DType::I8) fail("multiplies u8 or i8, found {}", bytes);
  c.add_result(type);
}

void infer_reduce(Inference& c) {
  const Type& type = lanes_operand(c, 0);
  const Meaning* meaning = meaning_of(c.op());
  if (!meaning || !meaning->identity) fail("cannot reduce with {}", quote(c.attr(kWithAttr)));
  if (type.is_scalar() || !std::has_single_bit(static_cast<uint64_t>(type.dim(0).value()))) {
    fail("needs a vector whose lanes are a power of two, found {}", type);
  }
  check_dtype(*meaning, type.dtype());
  c.add_result(Type::scalar(type.dtype()));
}

using F = double;
using I = int64_t;
using U = uint64_t;

I wrapping(U bits) { return static_cast<I>(bits); }
I negate(I a) { return wrapping(0 - U(a)); }

U unsigned_power(U base, U exponent) {
  U result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) result *= exponent & 1 ? base : 1;
  return result;
}

// A negative power is a fraction, and so 0, unless the base is 1 or -1.
I signed_power(I base, I exponent) {
  return exponent < 0 && base != 1 && base != -1 ? 0 : wrapping(unsigned_power(base, exponent));
}

}  // namespace

const Type& lanes_operand(const Inference& c, size_t index) {
  const Type& type = c.operand(index).type;
  const auto shape = type.static_shape();
  const bool is_vector =
      type.is_tensor() && shape && shape->size() == 1 && shape->front() >= 1 && shape->front() <= kMaxLanes;
  if (!type.is_scalar() && !is_vector) fail("operand {} must be a scalar or a vector, found {}", index, type);
  return type;
}

Type common_operand_type(const Inference& c, size_t first) {
  const Type& type = lanes_operand(c, first);
  for (size_t i = first + 1; i < c.operand_count(); ++i) {
    if (lanes_operand(c, i) != type) fail("operands differ in type: {} and {}", type, lanes_operand(c, i));
  }
  return type;
}

const Meaning* meaning_named(const Context& context, std::string_view name) {
  const OpDef* def = context.find_op(fmt::format("expr.{}", name));
  return def ? static_cast<const Meaning*>(def->details.get()) : nullptr;
}

const Meaning* meaning_of(const Operation& op) {
  if (op.is(kCallOp)) return meaning_named(op.context(), called_op(op));
  if (op.has_attr(kWithAttr)) return meaning_named(op.context(), op.attr(kWithAttr));
  return static_cast<const Meaning*>(op.def().details.get());
}

Tensor identity_of(const Meaning& meaning, DType dtype) {
  const double number = meaning.identity.value();
  if (is_float(dtype) || std::isfinite(number)) return Tensor::of_floats(dtype, {}, {number});
  const I highest = is_signed(dtype) ? INT64_MAX >> (64 - 8 * size_of(dtype)) : -1;
  return Tensor::of_ints(dtype, {}, {number > 0 ? highest : ~highest});
}

void add_arithmetic_ops(Dialect& dialect) {
  const auto add = [&](OpName name, size_t operands, Meaning meaning, decltype(OpDef::expand) expand = nullptr) {
    dialect.ops.push_back({.name = name,
                           .operands = operands,
                           .infer = infer_arithmetic,
                           .expand = expand,
                           .details = std::make_shared<Meaning>(meaning)});
  };
  const auto reducing = [](double identity, Meaning meaning) {
    meaning.identity = identity;
    return meaning;
  };
  const auto libm = [](F (*function)(F, F, F)) { return Meaning{.on_floats = function, .is_in_libm = true}; };
  // clang-format off
  add(kAddOp, 2, reducing(0, {[](F a, F b, F) { return a + b; }, [](I a, I b) { return wrapping(U(a) + U(b)); }}));
  add(kSubOp, 2, {[](F a, F b, F) { return a - b; }, [](I a, I b) { return wrapping(U(a) - U(b)); }});
  add(kMulOp, 2, reducing(1, {[](F a, F b, F) { return a * b; }, [](I a, I b) { return wrapping(U(a) * U(b)); }}));
  add(kDivOp, 2, {[](F a, F b, F) { return a / b; },
                 [](I a, I b) { return b == 0 ? 0 : b == -1 ? negate(a) : a / b; },
                 [](U a, U b) { return b == 0 ? 0 : a / b; }});
  add(kRemOp, 2, {[](F a, F b, F) { return std::fmod(a, b); },
                 [](I a, I b) { return b == 0 || b == -1 ? 0 : a % b; },
                 [](U a, U b) { return b == 0 ? 0 : a % b; }});
  add(kMinOp, 2, {[](F a, F b, F) { return std::min(a, b); },
                 [](I a, I b) { return std::min(a, b); }, [](U a, U b) { return std::min(a, b); }});
  add(kMaxOp, 2, {[](F a, F b, F) { return std::max(a, b); },
                 [](I a, I b) { return std::max(a, b); }, [](U a, U b) { return std::max(a, b); }});
  // These two give NaN when either operand is.
  add(kMinimumOp, 2, reducing(INFINITY, {[](F a, F b, F) { return std::isnan(b) ? b : std::min(a, b); },
                     [](I a, I b) { return std::min(a, b); }, [](U a, U b) { return std::min(a, b); }}));
  add(kMaximumOp, 2, reducing(-INFINITY, {[](F a, F b, F) { return std::isnan(b) ? b : std::max(a, b); },
                     [](I a, I b) { return std::max(a, b); }, [](U a, U b) { return std::max(a, b); }}));
  add(kNegOp, 1, {[](F a, F, F) { return -a; }, [](I a, I) { return negate(a); }});
  add(kAbsOp, 1, {[](F a, F, F) { return std::abs(a); },
                 [](I a, I) { return a < 0 ? negate(a) : a; }, [](U a, U) { return a; }});

  add(kLtOp, 2, {[](F a, F b, F) -> F { return a < b; },
                [](I a, I b) -> I { return a < b; }, [](U a, U b) -> U { return a < b; }, true});
  add(kLeOp, 2, {[](F a, F b, F) -> F { return a <= b; },
                [](I a, I b) -> I { return a <= b; }, [](U a, U b) -> U { return a <= b; }, true});
  add(kEqOp, 2, {[](F a, F b, F) -> F { return a == b; }, [](I a, I b) -> I { return a == b; }, nullptr, true});
  add(kNeOp, 2, {[](F a, F b, F) -> F { return a != b; }, [](I a, I b) -> I { return a != b; }, nullptr, true});

  add(kAndOp, 2, {nullptr, [](I a, I b) { return a & b; }});
  add(kOrOp, 2, {nullptr, [](I a, I b) { return a | b; }});
  add(kXorOp, 2, {nullptr, [](I a, I b) { return a ^ b; }});
  // A shift by more than the width, or by a negative count, shifts every bit out.
  add(kShlOp, 2, {nullptr, [](I a, I b) { return U(b) > 63 ? 0 : wrapping(U(a) << b); }});
  add(kShrOp, 2, {nullptr, [](I a, I b) { return a >> std::min<U>(b, 63); },
                 [](U a, U b) { return b > 63 ? 0 : a >> b; }});

  add(kFmaOp, 3, {[](F a, F b, F c) { return a * b + c; }});  // rounded once or twice, as the target likes
  add(kPowOp, 2, {.on_floats = [](F a, F b, F) { return std::pow(a, b); },
                   .on_signed = signed_power, .on_unsigned = unsigned_power, .is_in_libm = true});
  add(kSqrtOp, 1, {[](F a, F, F) { return std::sqrt(a); }});
  add(kFloorOp, 1, {[](F a, F, F) { return std::floor(a); }});
  add(kCeilOp, 1, {[](F a, F, F) { return std::ceil(a); }});
  add(kRintOp, 1, {[](F a, F, F) { return std::rint(a); }});  // halves go to even
  add(kAtan2Op, 2, libm([](F a, F b, F) { return std::atan2(a, b); }));
  add(kSinOp, 1, libm([](F a, F, F) { return std::sin(a); }), approximate_sin);
  add(kCosOp, 1, libm([](F a, F, F) { return std::cos(a); }), approximate_cos);
  add(kExpOp, 1, libm([](F a, F, F) { return std::exp(a); }), approximate_exp);
  add(kLogOp, 1, libm([](F a, F, F) { return std::log(a); }), approximate_log);
  add(kTanhOp, 1, libm([](F a, F, F) { return std::tanh(a); }), approximate_tanh);
  add(kErfOp, 1, libm([](F a, F, F) { return std::erf(a); }), approximate_erf);
  // clang-format on

  const AttrDef to = kToAttr, lanes = kLanesAttr;
  dialect.ops.insert(
      dialect.ops.end(),
      {{.name = kConstantOp, .attrs = {kValueAttr}, .traits = Trait::Constant, .infer = infer_constant},
       {.name = kSelectOp, .operands = 3, .infer = infer_select},
       {.name = kCastOp, .operands = 1, .attrs = {to}, .infer = infer_cast, .simplify = simplify_cast},
       {.name = kBitcastOp, .operands = 1, .attrs = {to}, .infer = infer_bitcast},
       // A function of C's maths library, called for each lane.
       {.name = kCallOp, .operands = {1, 2}, .attrs = {kCalleeAttr}, .infer = infer_call},
       {.name = kSplatOp, .operands = 1, .attrs = {lanes}, .infer = infer_splat},
       // base, stride: base + lane * stride.
       {.name = kRampOp, .operands = 2, .attrs = {lanes}, .infer = infer_ramp},
       // Lane `i` of the result is lane `perm[i]` of the operand.
       {.name = kShuffleOp, .operands = 1, .attrs = {kPermAttr}, .infer = infer_shuffle},
       // sum, a, b: adds to each lane the products of its four bytes of `a`, which are u8 or i8 as `dtype` says, and of
       // `b`, which are i8. `pairs_fit` promises that the first two products, and the last two, add up to an i16.
       // With `partial` as well, those two are added to the halves of the lane, each of which wraps.
       {.name = kDotOp,
        .operands = 3,
        .attrs = {{kDtypeAttr, DType::U8}, {kPairsFitAttr, false}, {kPartialAttr, false}},
        .infer = infer_dot},
       // Folds a vector's upper half onto its lower until one lane is left.
       {.name = kReduceOp, .operands = 1, .attrs = {kWithAttr}, .infer = infer_reduce}});
}

}  // namespace pirogue::expr
