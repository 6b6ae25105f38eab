#include "kernels/vulkan/glsl_writer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <set>

#include "dialects/expr/ops.h"
#include "dialects/expr/transforms/legalize.h"
#include "kernels/fused/source_writer.h"
#include "pir/walk.h"
#include "support/text.h"

namespace pirogue::vulkan {
namespace {

using Templates = std::initializer_list<std::pair<OpName, std::string_view>>;

// {0} to {2} are the operands, {3} their type, {4} its unsigned type, and {5} its width in bits.
const Templates kOnAnyNumber = {{expr::kAddOp, "{0} + {1}"},
                                {expr::kSubOp, "{0} - {1}"},
                                {expr::kMulOp, "{0} * {1}"},
                                {expr::kNegOp, "-{0}"},
                                {expr::kMinOp, "{1} < {0} ? {1} : {0}"},
                                {expr::kMaxOp, "{0} < {1} ? {1} : {0}"},
                                {expr::kLtOp, "{0} < {1}"},
                                {expr::kLeOp, "{0} <= {1}"},
                                {expr::kEqOp, "{0} == {1}"},
                                {expr::kNeOp, "{0} != {1}"}};
const Templates kOnFloats = {{expr::kDivOp, "{0} / {1}"},
                             {expr::kAbsOp, "abs({0})"},
                             {expr::kFmaOp, "fma({0}, {1}, {2})"},
                             {expr::kSqrtOp, "sqrt({0})"},
                             {expr::kFloorOp, "floor({0})"},
                             {expr::kCeilOp, "ceil({0})"},
                             {expr::kRintOp, "roundEven({0})"},
                             {expr::kMinimumOp, "isnan({1}) || {1} < {0} ? {1} : {0}"},
                             {expr::kMaximumOp, "isnan({1}) || {0} < {1} ? {1} : {0}"}};
const Templates kOnIntegers = {
    {expr::kAndOp, "{0} & {1}"},         {expr::kOrOp, "{0} | {1}"},
    {expr::kXorOp, "{0} ^ {1}"},         {expr::kMinimumOp, "min({0}, {1})"},
    {expr::kMaximumOp, "max({0}, {1})"}, {expr::kShlOp, "{4}({1}) < {5}u ? {0} << uint({1}) : {3}(0)"}};
// Vulkan leaves `%` undefined for negative operands.
const Templates kOnSigned = {{expr::kDivOp, "{1} == 0 ? {3}(0) : {1} == -1 ? -{0} : {0} / {1}"},
                             {expr::kRemOp, "{1} == 0 || {1} == -1 ? {3}(0) : {0} - {0} / {1} * {1}"},
                             {expr::kAbsOp, "{0} < 0 ? -{0} : {0}"},
                             {expr::kShrOp, "{0} >> uint(min({4}({1}), {4}({5} - 1)))"}};
const Templates kOnUnsigned = {{expr::kDivOp, "{1} == 0u ? {3}(0) : {0} / {1}"},
                               {expr::kRemOp, "{1} == 0u ? {3}(0) : {0} % {1}"},
                               {expr::kAbsOp, "{0}"},
                               {expr::kShrOp, "{1} < {5}u ? {0} >> uint({1}) : {3}(0)"}};

std::string_view template_for(std::string_view name, DType dtype) {
  for (const Templates* templates : {&kOnAnyNumber, is_float(dtype) ? &kOnFloats : &kOnIntegers,
                                     is_float(dtype)    ? &kOnFloats
                                     : is_signed(dtype) ? &kOnSigned
                                                        : &kOnUnsigned}) {
    for (const auto& [op, text] : *templates) {
      if (op.short_name() == name) return text;
    }
  }
  throw Declined(fmt::format("shaders have no {} in {}", name, dtype));
}

bool fits_32_bits(const Tensor& scalar) {
  const int64_t number = scalar.ints()[0];
  return number <= INT32_MAX && number >= (is_signed(scalar.dtype()) ? INT32_MIN : 0);
}

class GlslWriter : public fused::SourceWriter {
 public:
  GlslWriter(const Shader& shader, const Strings& sizes) : shader_(shader), sizes_(sizes) {}

  std::string function(const std::string& head, const Strings& first_lines, const Block& body) && {
    open(head);
    for (const std::string& code : first_lines) line(code);
    for (const Value* input : body.arguments()) {
      if (input->type().is_scalar()) assign(input, input->name());
    }
    write_block(body, {});
    close();
    std::string text;
    for (const std::string& file : files_) text += shader_text(file);
    for (const std::string& type : shared_types_) text += fmt::format("shared {0} shared_{0}[THREADS];\n", type);
    return text + take_text();
  }

 private:
  std::string type_of(const Value* value) override { return shader_.type_of(value->dtype()); }
  std::string blank_of(const Value* value) override { return type_of(value) + "(0)"; }

  // `precise` stops the driver from reassociating the arithmetic that the approximations rely on.
  void assign(const Value* value, const std::string& code) {
    const bool is_real = is_float(value->dtype()) && !is_half(value->dtype());
    line(fmt::format("{}{} {} = {};", is_real ? "precise " : "", type_of(value), name_of(value), code));
  }

  void write_op(const Operation& op) override {
    if (op.is(expr::kForOp) || op.is(expr::kIfOp)) return SourceWriter::write_op(op);
    if (op.is(expr::kAllReduceOp)) return write_all_reduce(op);
    if (op.is(expr::kConstantOp)) return assign(op.result(), literal(op.attr(kValueAttr).load()));
    if (op.is(expr::kSizeOp)) {
      return assign(op.result(), converted(sizes_.at(op.attr(kIndexAttr)), DType::I32, DType::I64));
    }
    Strings x;
    for (const Value* operand : op.operands()) x.push_back(name_of(operand));
    if (op.is(expr::kStoreOp)) return line(fmt::format("store_{}(int({}), {});", op.operand(0)->name(), x[1], x[2]));
    if (op.is(expr::kLoadOp)) return assign(op.result(), fmt::format("load_{}(int({}))", op.operand(0)->name(), x[1]));
    assign(op.result(), expression(op, x));
  }

  std::string expression(const Operation& op, const Strings& x) {
    const DType from = op.operand(0)->dtype(), to = op.result()->dtype();
    if (op.is(expr::kSelectOp)) return fmt::format("{} ? {} : {}", x[0], x[1], x[2]);
    if (op.is(expr::kCastOp)) return converted(x[0], from, to);
    if (op.is(expr::kBitcastOp)) return reinterpreted(x[0], from, to);
    if (op.is(expr::kNeOp) && is_float(from) && x[0] == x[1]) return fmt::format("isnan({})", x[0]);
    if (op.is(expr::kCallOp)) return called(op.attr(kCalleeAttr), from, x);
    if (op.is(expr::kRemOp) && is_float(from)) return called(from == DType::F32 ? "fmodf" : "fmod", from, x);
    if (op.is(expr::kDivOp) && from == DType::F32) return called("divide", from, x);
    return arithmetic(op.def().short_name(), from, to, x);
  }

  std::string called(const std::string& callee, DType from, const Strings& x) {
    if (from != DType::F32) throw Declined(fmt::format("shaders have no {} in {}", callee, from));
    files_.insert("functions.glsl");
    return fmt::format("{}({})", callee, join(x));
  }

  std::string arithmetic(std::string_view name, DType from, DType to, Strings x) const {
    if (from == DType::Bool) {
      for (std::string& operand : x) operand = fmt::format("uint({})", operand);
      from = DType::U32;
    }
    x.resize(3);
    const std::string type = shader_.type_of(from);
    const std::string code = fmt::format(fmt::runtime(template_for(name, from)), x[0], x[1], x[2], type,
                                         is_signed(from) ? "u" + type : type, type.ends_with("64_t") ? 64 : 32);
    return is_float(to) ? code : wrapped(code, to);
  }

  /// Converts `code` to bool, or truncates it to an integer type's width.
  std::string wrapped(const std::string& code, DType to) const {
    std::string whole = fmt::format("{}({})", shader_.type_of(to), code);
    if (to == DType::Bool || size_of(to) >= sizeof(int32_t)) return whole;
    return fmt::format("bitfieldExtract({}, 0, {})", whole, 8 * size_of(to));
  }

  std::string converted(const std::string& x, DType from, DType to) {
    if (to == DType::Bool) return fmt::format("{} != {}(0)", x, shader_.type_of(from));
    // Mesa 22.3 miscompiles a comparison of a constant with a plainly sign-extended int.
    if (shader_.type_of(from) == "int" && shader_.type_of(to).ends_with("64_t")) {
      return wrapped(fmt::format("packInt2x32(ivec2({0}, {0} >> 31))", x), to);
    }
    if (!is_float(from) || is_float(to)) return wrapped(x, to);
    files_.insert(shader_.has_int64 ? "truncate64.glsl" : "truncate32.glsl");
    return wrapped(fmt::format("TRUNCATE({})", x), to);
  }

  std::string reinterpreted(const std::string& x, DType from, DType to) const {
    if (from == to) return x;
    if (to == DType::F32) return fmt::format("uintBitsToFloat(uint({}))", x);
    if (to == DType::F64) return fmt::format("uint64BitsToDouble(uint64_t({}))", x);
    if (from == DType::F32) return wrapped(fmt::format("floatBitsToUint({})", x), to);
    return wrapped(from == DType::F64 ? fmt::format("doubleBitsToUint64({})", x) : x, to);
  }

  std::string literal(const Tensor& scalar) const {
    const DType dtype = scalar.dtype();
    uint64_t bits = 0;
    std::memcpy(&bits, scalar.data(), scalar.byte_size());
    if (dtype == DType::Bool) return bits ? "true" : "false";
    if (dtype == DType::F64) return fmt::format("packDouble2x32(uvec2({:#x}u, {:#x}u))", bits & UINT32_MAX, bits >> 32);
    if (dtype == DType::F32) {
      const auto number = static_cast<float>(scalar.floats()[0]);
      return std::isnormal(number) || bits == 0 ? fmt::format("{:.8e}", number)
                                                : fmt::format("uintBitsToFloat({:#x}u)", bits);
    }
    const std::string type = shader_.type_of(dtype);
    if (is_signed(dtype) && scalar.ints()[0] != INT32_MIN && fits_32_bits(scalar)) {
      return fmt::format("{}({})", type, scalar.ints()[0]);
    }
    return type.ends_with("64_t") ? fmt::format("{}({:#x}ul)", type, bits)
                                  : fmt::format("{}({:#x}u)", type, bits & UINT32_MAX);
  }

  // Butterfly reduction. Both partners use the same operand order, so they agree on the sign of a zero.
  void write_all_reduce(const Operation& op) {
    const std::string type = type_of(op.result()), total = name_of(op.result());
    const DType dtype = op.result()->dtype();
    shared_types_.insert(type);
    assign(op.result(), name_of(op.operand(0)));
    open("for (int apart = spacing * lanes / 2; apart >= spacing; apart /= 2)");
    line(fmt::format("shared_{}[local_index()] = {};", type, total));
    line("barrier();");
    line(fmt::format("{0} a = shared_{0}[local_index() & ~apart], b = shared_{0}[local_index() | apart];", type));
    line(fmt::format("{} = {};", total, arithmetic(op.attr(kWithAttr), dtype, dtype, {"a", "b"})));
    line("barrier();");
    close();
  }

  const Shader& shader_;
  const Strings& sizes_;
  std::set<std::string> files_, shared_types_;
};

}  // namespace

void write_function(Shader& shader, const std::string& head, const Strings& first_lines, Program& loops,
                    const Strings& sizes) {
  // Vulkan specifies neither the rounding of conversions to f16 nor much accuracy for built-in functions.
  expr::expand_half_casts(loops.body());
  expr::legalize(loops.body(), /*may_use_f64=*/false);
  walk(loops.body(), [&](const Operation& op) {
    for (const Value* result : op.results()) {
      if (result->dtype() == DType::F64) shader.has_float64 = true;
      if (size_of(result->dtype()) < 8 || is_float(result->dtype()) || !op.is(expr::kConstantOp)) continue;
      if (!fits_32_bits(op.attr(kValueAttr).load())) shader.has_int64 = true;
    }
  });
  shader.body += GlslWriter(shader, sizes).function(head, first_lines, loops.body());
}

}  // namespace pirogue::vulkan
