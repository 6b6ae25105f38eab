#include "kernels/fused/source_writer.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "dialects/attributes.h"
#include "dialects/expr/expr.h"
#include "dialects/kernel/kernel.h"
#include "support/text.h"

namespace pirogue::fused {
namespace {

constexpr std::string_view kOps = R"(
// Integers wrap, and division by zero gives zero.
namespace op {
template <class T, int kLanes> struct Vector {
  T lanes[kLanes];
  FUNCTION T& operator[](int64_t lane) { return lanes[lane]; }
  FUNCTION T operator[](int64_t lane) const { return lanes[lane]; }
};
template <class T> struct Wrapping { using Type = uint64_t; };
template <> struct Wrapping<float> { using Type = float; };
template <> struct Wrapping<double> { using Type = double; };
template <class T> using wrapping = typename Wrapping<T>::Type;
template <class T> constexpr bool is_signed = T(-1) < T(1);
template <class To, class From> FUNCTION To bit_cast(From a) { To b; memcpy(&b, &a, sizeof b); return b; }
template <class T> FUNCTION T add(T a, T b) { return T(wrapping<T>(a) + wrapping<T>(b)); }
template <class T> FUNCTION T sub(T a, T b) { return T(wrapping<T>(a) - wrapping<T>(b)); }
template <class T> FUNCTION T mul(T a, T b) { return T(wrapping<T>(a) * wrapping<T>(b)); }
template <class T> FUNCTION T neg(T a) { return T(-wrapping<T>(a)); }
template <class T> FUNCTION T fma(T a, T b, T c) { return a * b + c; }
template <class T> FUNCTION bool is_minus_one(T a) { return is_signed<T> && a == T(-1); }
template <class T> FUNCTION T div(T a, T b) { return b == 0 ? T(0) : is_minus_one(b) ? neg(a) : T(a / b); }
template <class T> FUNCTION T rem(T a, T b) { return b == 0 || is_minus_one(b) ? T(0) : T(a % b); }
template <class T> FUNCTION T abs(T a) { return a > 0 || !is_signed<T> ? a : neg(a); }
template <class T> FUNCTION T shl(T a, T b) { return uint64_t(b) > 63 ? T(0) : T(uint64_t(a) << b); }
template <class T> FUNCTION T shr(T a, T b) {
  if (is_signed<T>) return T(int64_t(a) >> (uint64_t(b) > 63 ? 63 : b));
  return uint64_t(b) > 63 ? T(0) : T(uint64_t(a) >> b);
}
FUNCTION float div(float a, float b) { return a / b; }
FUNCTION float rem(float a, float b) { return ::fmodf(a, b); }
FUNCTION float abs(float a) { return ::fabsf(a); }
FUNCTION double div(double a, double b) { return a / b; }
FUNCTION double rem(double a, double b) { return ::fmod(a, b); }
FUNCTION double abs(double a) { return ::fabs(a); }
template <class T> FUNCTION T min(T a, T b) { return b < a ? b : a; }
template <class T> FUNCTION T max(T a, T b) { return a < b ? b : a; }
template <class T> FUNCTION T minimum(T a, T b) { return b != b ? b : op::min(a, b); }
template <class T> FUNCTION T maximum(T a, T b) { return b != b ? b : op::max(a, b); }
using ::atan2, ::ceil, ::cos, ::erf, ::exp, ::floor, ::log, ::pow, ::rint, ::sin, ::sqrt, ::tanh;
FUNCTION int64_t truncate(double a) {
  constexpr int64_t kHighest = ~uint64_t(0) >> 1;
  return a != a ? 0 : a >= 0x1p63 ? kHighest : a <= -0x1p63 ? ~kHighest : int64_t(a);
}
}  // namespace op
)";

/// One lane of an op that has no effect, from that lane of its operands.
std::string arithmetic(std::string_view name, const Operation& op, const Strings& x) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kOperators = {
      {{"lt", "<"}, {"le", "<="}, {"eq", "=="}, {"ne", "!="}, {"and", "&"}, {"or", "|"}, {"xor", "^"}}};
  for (const auto& [own, symbol] : kOperators) {
    if (name == own) return fmt::format("{} {} {}", x[0], symbol, x[1]);
  }
  const DType from = op.operand(0)->dtype(), to = op.result()->dtype();
  if (name == "select") return fmt::format("{} ? {} : {}", x[0], x[1], x[2]);
  if (name == "splat") return x[0];
  if (name == "ramp") return fmt::format("op::add({}, op::mul(lane, {}))", x[0], x[1]);
  if (name == "call") return fmt::format("{}({})", op.attr(kCalleeAttr), join(x));
  if (name == "bitcast") return fmt::format("op::bit_cast<{}>({})", element_type(to), x[0]);
  const std::string value = name != "cast"                     ? fmt::format("op::{}({})", name, join(x))
                            : is_float(from) && is_integer(to) ? fmt::format("op::truncate({})", x[0])
                                                               : x[0];
  return to == DType::Bool ? value + " != 0" : value;
}

}  // namespace

std::string_view source_ops() { return kOps; }

std::string element_type(DType dtype) {
  if (is_float(dtype) && !is_half(dtype)) return dtype == DType::F32 ? "float" : "double";
  return fmt::format("{}int{}_t", is_signed(dtype) ? "" : "u", 8 * size_of(dtype));
}

std::string literal(const Tensor& scalar) {
  const DType dtype = scalar.dtype();
  if (is_float(dtype) && !is_half(dtype)) {
    const double number = scalar.floats()[0];
    return std::isfinite(number) ? fmt::format("{:a}", number)
                                 : fmt::format("op::bit_cast<double>({:#x}u)", std::bit_cast<uint64_t>(number));
  }
  if (is_signed(dtype) && scalar.ints()[0] != INT64_MIN) return std::to_string(scalar.ints()[0]);
  uint64_t bits = 0;
  std::memcpy(&bits, scalar.data(), scalar.byte_size());
  return fmt::format("{:#x}u", bits);
}

std::string describe(const std::string& name, const Operation& call, const expr::LoopKernel& kernel) {
  std::string text = fmt::format("// {}: {}, from {}\n", name, kernel::describe_choice(call), quote(call.origin()));
  for (size_t i = 0; i < kernel.tensors.size(); ++i) {
    const bool is_written = kernel.tensors[i]->block() == &call.region();
    text += fmt::format("//   buffers[{}]: {} {}\n", i, is_written ? "writes" : "reads", kernel.tensors[i]->type());
  }
  if (!kernel.checks.empty()) {
    text += fmt::format("//   buffers[{}]: three i64, whose second is set if an index is out of range\n",
                        kernel.tensors.size());
  }
  for (size_t i = 0; i < kernel.sizes.size(); ++i) {
    text += fmt::format("//   sizes[{}]: {}\n", i, kernel.sizes[i].meaning);
  }
  return text;
}

std::string SourceWriter::write(const Block& kernel, const std::string& head, const Strings& first_lines) && {
  open(head);
  for (const std::string& code : first_lines) line(code);
  for (const Value* buffer : kernel.arguments()) {
    line(fmt::format("auto* {} = static_cast<{}*>(buffers[{}]);", name_of(buffer), element_type(buffer->dtype()),
                     buffer->index()));
  }
  write_block(kernel, {});
  close();
  return std::move(text_);
}

std::string SourceWriter::type_of(const Value* value) {
  const std::string element = element_type(value->dtype());
  return value->type().is_scalar() ? element : fmt::format("op::Vector<{}, {}>", element, expr::lanes_of(value));
}

void SourceWriter::line(const std::string& code) { text_ += std::string(2 * depth_, ' ') + code + '\n'; }

void SourceWriter::open(const std::string& head) {
  line(head + " {");
  ++depth_;
}

void SourceWriter::close() {
  --depth_;
  line("}");
}

std::string SourceWriter::name_of(const Value* value) {
  return fmt::format("v{}", numbers_.try_emplace(value, numbers_.size()).first->second);
}

std::string SourceWriter::lane_of(const Value* value) {
  return name_of(value) + (value->type().has_rank() && value->type().is_tensor() ? "[lane]" : "");
}

void SourceWriter::each_lane(const Value* like, const std::string& statement) {
  line(like->type().is_scalar()
           ? statement
           : fmt::format("for (int64_t lane = 0; lane < {}; ++lane) {}", expr::lanes_of(like), statement));
}

void SourceWriter::declare(const Value* value, const std::string& initial) {
  line(fmt::format("{} {} = {};", type_of(value), name_of(value), initial));
}

void SourceWriter::define(const Value* value, const std::string& code) {
  if (value->type().is_scalar()) return line(fmt::format("const {} {} = {};", type_of(value), name_of(value), code));
  declare(value);
  each_lane(value, fmt::format("{} = {};", lane_of(value), code));
}

void SourceWriter::write_block(const Block& block, const Values& targets) {
  for (const Operation& op : block) {
    if (!op.has(Trait::Terminator)) write_op(op);
  }
  for (const Value* target : targets) {
    line(fmt::format("{} = {};", name_of(target), name_of(block.terminator().operand(target->index()))));
  }
}

void SourceWriter::write_op(const Operation& op) {
  const std::string_view name = op.def().short_name();
  if (name == "for") return write_loop(op);
  if (name == "if") return write_branch(op);
  if (name == "reduce") return write_reduction(op);
  if (name == "constant") return define(op.result(), literal(op.attr(kValueAttr).load()));
  if (name == "size") return define(op.result(), fmt::format("sizes[{}]", op.attr(kIndexAttr)));
  Strings x;
  for (const Value* operand : op.operands()) x.push_back(lane_of(operand));
  if (name == "alloc") {
    line(fmt::format("std::vector<{}> {}({});", element_type(op.result()->dtype()), name_of(op.result()), x[0]));
  } else if (name == "load") {
    const std::string element = fmt::format("{}[{}]{}", x[0], x[1], op.result()->dtype() == DType::Bool ? " != 0" : "");
    define(op.result(), x.size() > 2 ? fmt::format("{} ? {} : 0", x[2], element) : element);
  } else if (name == "store") {
    each_lane(op.operand(1), fmt::format("{}{}[{}] = {};", x.size() > 3 ? "if (" + x[3] + ") " : "", x[0], x[1], x[2]));
  } else {
    define(op.result(), arithmetic(name, op, x));
  }
}

void SourceWriter::write_loop(const Operation& op) {
  const Values& arguments = op.region().arguments();
  for (const Value* result : op.results()) declare(result, name_of(op.operand(result->index() + 2)));
  annotate_loop(op);
  open(fmt::format("for ({4} {0} = {1}; {0} < {2}; {0} += {3})", name_of(arguments[0]), name_of(op.operand(0)),
                   name_of(op.operand(1)), op.attr(kStepAttr), type_of(arguments[0])));
  for (const Value* result : op.results()) declare(arguments[result->index() + 1], name_of(result));
  write_block(op.region(), op.results());
  close();
}

void SourceWriter::write_branch(const Operation& op) {
  for (const Value* result : op.results()) declare(result, blank_of(result));
  for (size_t side = 0; side < 2; ++side) {
    if (side == 1 && op.results().empty() && op.region(side).size() == 1) break;
    open(side == 0 ? fmt::format("if ({})", name_of(op.operand(0))) : "else");
    write_block(op.region(side), op.results());
    close();
  }
}

void SourceWriter::write_reduction(const Operation& op) {
  const std::string rest = name_of(op.result()) + "_lanes";
  line(fmt::format("auto {} = {};", rest, name_of(op.operand(0))));
  open(fmt::format("for (int half = {}; half > 0; half /= 2)", expr::lanes_of(op.operand(0)) / 2));
  const std::string folded = arithmetic(op.attr(kWithAttr), op, {rest + "[lane]", rest + "[half + lane]"});
  line(fmt::format("for (int lane = 0; lane < half; ++lane) {}[lane] = {};", rest, folded));
  close();
  define(op.result(), rest + "[0]");
}

}  // namespace pirogue::fused
