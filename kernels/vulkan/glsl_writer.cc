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

using Forms = std::initializer_list<std::pair<std::string_view, std::string_view>>;

// The operands are {0} to {2}. {3} is their type, {4} that without a sign, and {5} its width.
const Forms kOnAnyNumber = {{"add", "{0} + {1}"},
                            {"sub", "{0} - {1}"},
                            {"mul", "{0} * {1}"},
                            {"neg", "-{0}"},
                            {"min", "{1} < {0} ? {1} : {0}"},
                            {"max", "{0} < {1} ? {1} : {0}"},
                            {"lt", "{0} < {1}"},
                            {"le", "{0} <= {1}"},
                            {"eq", "{0} == {1}"},
                            {"ne", "{0} != {1}"}};
const Forms kOnFloats = {{"div", "{0} / {1}"},
                         {"abs", "abs({0})"},
                         {"fma", "fma({0}, {1}, {2})"},
                         {"sqrt", "sqrt({0})"},
                         {"floor", "floor({0})"},
                         {"ceil", "ceil({0})"},
                         {"rint", "roundEven({0})"},
                         {"minimum", "isnan({1}) || {1} < {0} ? {1} : {0}"},
                         {"maximum", "isnan({1}) || {0} < {1} ? {1} : {0}"}};
const Forms kOnIntegers = {{"and", "{0} & {1}"},         {"or", "{0} | {1}"},
                           {"xor", "{0} ^ {1}"},         {"minimum", "min({0}, {1})"},
                           {"maximum", "max({0}, {1})"}, {"shl", "{4}({1}) < {5}u ? {0} << uint({1}) : {3}(0)"}};
// Vulkan leaves `%` undefined for negative operands.
const Forms kOnSigned = {{"div", "{1} == 0 ? {3}(0) : {1} == -1 ? -{0} : {0} / {1}"},
                         {"rem", "{1} == 0 || {1} == -1 ? {3}(0) : {0} - {0} / {1} * {1}"},
                         {"abs", "{0} < 0 ? -{0} : {0}"},
                         {"shr", "{0} >> uint(min({4}({1}), {4}({5} - 1)))"}};
const Forms kOnUnsigned = {{"div", "{1} == 0u ? {3}(0) : {0} / {1}"},
                           {"rem", "{1} == 0u ? {3}(0) : {0} % {1}"},
                           {"abs", "{0}"},
                           {"shr", "{1} < {5}u ? {0} >> uint({1}) : {3}(0)"}};

std::string_view form_of(std::string_view name, DType dtype) {
  for (const Forms* forms : {&kOnAnyNumber, is_float(dtype) ? &kOnFloats : &kOnIntegers,
                             is_float(dtype)    ? &kOnFloats
                             : is_signed(dtype) ? &kOnSigned
                                                : &kOnUnsigned}) {
    for (const auto& [own, form] : *forms) {
      if (own == name) return form;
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

  // `precise` keeps the driver from rewriting what the approximations depend on.
  void assign(const Value* value, const std::string& code) {
    const bool is_real = is_float(value->dtype()) && !is_half(value->dtype());
    line(fmt::format("{}{} {} = {};", is_real ? "precise " : "", type_of(value), name_of(value), code));
  }

  void write_op(const Operation& op) override {
    const std::string_view name = op.def().short_name();
    if (name == "for" || name == "if") return SourceWriter::write_op(op);
    if (name == "all_reduce") return write_fold(op);
    if (name == "constant") return assign(op.result(), literal(op.attr(kValueAttr).load()));
    if (name == "size") {
      return assign(op.result(), converted(sizes_.at(op.attr(kIndexAttr)), DType::I32, DType::I64));
    }
    Strings x;
    for (const Value* operand : op.operands()) x.push_back(name_of(operand));
    if (name == "store") return line(fmt::format("store_{}(int({}), {});", op.operand(0)->name(), x[1], x[2]));
    if (name == "load") return assign(op.result(), fmt::format("load_{}(int({}))", op.operand(0)->name(), x[1]));
    assign(op.result(), expression(op, x));
  }

  std::string expression(const Operation& op, const Strings& x) {
    const std::string_view name = op.def().short_name();
    const DType from = op.operand(0)->dtype(), to = op.result()->dtype();
    if (name == "select") return fmt::format("{} ? {} : {}", x[0], x[1], x[2]);
    if (name == "cast") return converted(x[0], from, to);
    if (name == "bitcast") return reinterpreted(x[0], from, to);
    if (name == "ne" && is_float(from) && x[0] == x[1]) return fmt::format("isnan({})", x[0]);
    if (name == "call") return called(op.attr(kCalleeAttr), from, x);
    if (name == "rem" && is_float(from)) return called(from == DType::F32 ? "fmodf" : "fmod", from, x);
    if (name == "div" && from == DType::F32) return called("divide", from, x);
    return arithmetic(name, from, to, x);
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
    const std::string code = fmt::format(fmt::runtime(form_of(name, from)), x[0], x[1], x[2], type,
                                         is_signed(from) ? "u" + type : type, type.ends_with("64_t") ? 64 : 32);
    return is_float(to) ? code : wrapped(code, to);
  }

  /// `code` as a bool, or cut to the width of an integer type.
  std::string wrapped(const std::string& code, DType to) const {
    std::string whole = fmt::format("{}({})", shader_.type_of(to), code);
    if (to == DType::Bool || size_of(to) >= sizeof(int32_t)) return whole;
    return fmt::format("bitfieldExtract({}, 0, {})", whole, 8 * size_of(to));
  }

  std::string converted(const std::string& x, DType from, DType to) {
    if (to == DType::Bool) return fmt::format("{} != {}(0)", x, shader_.type_of(from));
    // Mesa 22.3 wrongly compares a constant with an int that was simply converted to 64 bits.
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

  // Both of a pair combine in the same order, so that they agree on the sign of a zero.
  void write_fold(const Operation& op) {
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
  // Vulkan promises neither how a conversion to f16 rounds, nor much of its own functions' accuracy.
  expr::expand_half_casts(loops.body());
  expr::legalize(loops.body());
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
