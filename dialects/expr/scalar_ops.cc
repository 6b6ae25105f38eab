#include "dialects/expr/scalar_ops.h"

#include <cmath>

#include "dialects/expr/approximations.h"
#include "dialects/expr/expr.h"
#include "pir/inference.h"

namespace pirogue::expr {
namespace {

DType scalar_dtype(const Inference& c, size_t index) {
  const Type& type = c.operand(index).type;
  if (!type.is_scalar()) fail("operand {} must be a scalar, found {}", index, type);
  return type.dtype();
}

DType common_dtype(const Inference& c, size_t first) {
  const DType dtype = scalar_dtype(c, first);
  for (size_t i = first + 1; i < c.operand_count(); ++i) {
    if (scalar_dtype(c, i) != dtype) fail("operands differ in dtype: {} and {}", dtype, scalar_dtype(c, i));
  }
  return dtype;
}

void infer_arithmetic(Inference& c) {
  const DType dtype = common_dtype(c, 0);
  const Meaning& meaning = *meaning_of(c.op());
  if (is_half(dtype)) fail("{} must be cast to f32 first", dtype);
  if (is_float(dtype) ? !meaning.on_floats : !meaning.on_signed) fail("does not take {}", dtype);
  c.add_result(Type::scalar(meaning.gives_bool ? DType::Bool : dtype));
}

void infer_constant(Inference& c) {
  const Tensor& value = c.attr("value").as_tensor();
  if (!value.shape().empty()) fail("the value must have rank 0, found {}", Type::of(value));
  c.add_result(Type::scalar(value.dtype()));
}

void infer_select(Inference& c) {
  if (scalar_dtype(c, 0) != DType::Bool) fail("the condition must be a bool, found {}", scalar_dtype(c, 0));
  c.add_result(Type::scalar(common_dtype(c, 1)));
}

void infer_cast(Inference& c) {
  scalar_dtype(c, 0);
  c.add_result(Type::scalar(c.attr("to").as_dtype()));
}

void infer_bitcast(Inference& c) {
  const DType from = scalar_dtype(c, 0), to = c.attr("to").as_dtype();
  if (size_of(from) != size_of(to) || from == DType::Bool || to == DType::Bool) fail("cannot read {} as {}", from, to);
  c.add_result(Type::scalar(to));
}

using F = double;
using I = int64_t;
using U = uint64_t;

I wrapping(U bits) { return static_cast<I>(bits); }
I negate(I a) { return wrapping(0 - U(a)); }

}  // namespace

const Meaning* meaning_of(const Operation& op) { return static_cast<const Meaning*>(op.def().details.get()); }

void add_scalar_ops(Dialect& dialect) {
  const auto add = [&](const std::string& name, size_t operands, Meaning meaning,
                       decltype(OpDef::expand) expand = nullptr) {
    dialect.ops.push_back({.name = "expr." + name,
                           .operands = operands,
                           .infer = infer_arithmetic,
                           .expand = expand,
                           .details = std::make_shared<Meaning>(meaning)});
  };
  // clang-format off
  add("add", 2, {[](F a, F b, F) { return a + b; }, [](I a, I b) { return wrapping(U(a) + U(b)); }});
  add("sub", 2, {[](F a, F b, F) { return a - b; }, [](I a, I b) { return wrapping(U(a) - U(b)); }});
  add("mul", 2, {[](F a, F b, F) { return a * b; }, [](I a, I b) { return wrapping(U(a) * U(b)); }});
  add("div", 2, {[](F a, F b, F) { return a / b; },
                 [](I a, I b) { return b == 0 ? 0 : b == -1 ? negate(a) : a / b; },
                 [](U a, U b) { return b == 0 ? 0 : a / b; }});
  add("rem", 2, {[](F a, F b, F) { return std::fmod(a, b); },
                 [](I a, I b) { return b == 0 || b == -1 ? 0 : a % b; },
                 [](U a, U b) { return b == 0 ? 0 : a % b; }});
  add("min", 2, {[](F a, F b, F) { return std::min(a, b); },
                 [](I a, I b) { return std::min(a, b); }, [](U a, U b) { return std::min(a, b); }});
  add("max", 2, {[](F a, F b, F) { return std::max(a, b); },
                 [](I a, I b) { return std::max(a, b); }, [](U a, U b) { return std::max(a, b); }});
  add("neg", 1, {[](F a, F, F) { return -a; }, [](I a, I) { return negate(a); }});
  add("abs", 1, {[](F a, F, F) { return std::abs(a); },
                 [](I a, I) { return a < 0 ? negate(a) : a; }, [](U a, U) { return a; }});

  add("lt", 2, {[](F a, F b, F) -> F { return a < b; },
                [](I a, I b) -> I { return a < b; }, [](U a, U b) -> U { return a < b; }, true});
  add("le", 2, {[](F a, F b, F) -> F { return a <= b; },
                [](I a, I b) -> I { return a <= b; }, [](U a, U b) -> U { return a <= b; }, true});
  add("eq", 2, {[](F a, F b, F) -> F { return a == b; }, [](I a, I b) -> I { return a == b; }, nullptr, true});
  add("ne", 2, {[](F a, F b, F) -> F { return a != b; }, [](I a, I b) -> I { return a != b; }, nullptr, true});

  add("and", 2, {nullptr, [](I a, I b) { return a & b; }});
  add("or",  2, {nullptr, [](I a, I b) { return a | b; }});
  add("xor", 2, {nullptr, [](I a, I b) { return a ^ b; }});
  // A shift by more than the width, or by a negative count, shifts every bit out.
  add("shl", 2, {nullptr, [](I a, I b) { return U(b) > 63 ? 0 : wrapping(U(a) << b); }});
  add("shr", 2, {nullptr, [](I a, I b) { return a >> std::min<U>(b, 63); },
                 [](U a, U b) { return b > 63 ? 0 : a >> b; }});

  add("fma",   3, {[](F a, F b, F c) { return a * b + c; }});  // rounded once or twice, as the target likes
  add("pow",   2, {[](F a, F b, F) { return std::pow(a, b); }});
  add("sqrt",  1, {[](F a, F, F) { return std::sqrt(a); }});
  add("floor", 1, {[](F a, F, F) { return std::floor(a); }});
  add("ceil",  1, {[](F a, F, F) { return std::ceil(a); }});
  add("rint",  1, {[](F a, F, F) { return std::rint(a); }});  // halves go to even
  add("atan2", 2, {[](F a, F b, F) { return std::atan2(a, b); }});
  add("sin",   1, {[](F a, F, F) { return std::sin(a); }});
  add("cos",   1, {[](F a, F, F) { return std::cos(a); }});
  add("exp",   1, {[](F a, F, F) { return std::exp(a); }}, approximate_exp);
  add("log",   1, {[](F a, F, F) { return std::log(a); }}, approximate_log);
  add("tanh",  1, {[](F a, F, F) { return std::tanh(a); }}, approximate_tanh);
  add("erf",   1, {[](F a, F, F) { return std::erf(a); }}, approximate_erf);
  // clang-format on

  const AttrDef to = {"to", Attribute::Kind::DType};
  dialect.ops.insert(dialect.ops.end(),
                     {{.name = "expr.constant",
                       .attrs = {{"value", Attribute::Kind::Tensor}},
                       .traits = Trait::Constant,
                       .infer = infer_constant},
                      {.name = "expr.select", .operands = 3, .infer = infer_select},
                      {.name = "expr.cast", .operands = 1, .attrs = {to}, .infer = infer_cast},
                      {.name = "expr.bitcast", .operands = 1, .attrs = {to}, .infer = infer_bitcast}});
}

}  // namespace pirogue::expr
