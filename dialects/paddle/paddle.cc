#include "dialects/paddle/paddle.h"

#include <algorithm>

#include "dialects/paddle/lowering.h"
#include "dialects/paddle/ops/complex.h"
#include "dialects/paddle/ops/quantization.h"
#include "pir/inference.h"
#include "pir/program.h"
#include "pir/rewriter.h"

namespace pirogue::paddle {
namespace {

constexpr std::pair<int64_t, DType> kDTypeCodes[] = {
    {0, DType::Bool}, {1, DType::I16},  {2, DType::I32},  {3, DType::I64},          {4, DType::F16},
    {5, DType::F32},  {6, DType::F64},  {20, DType::U8},  {21, DType::I8},          {22, DType::BF16},
    {36, DType::U16}, {37, DType::U32}, {38, DType::U64}, {kComplex64, DType::F32}, {kComplex128, DType::F64}};

Values expand(Builder& b, const Operation& op) {
  Lowering lowering(b, op);
  const bool is_complex = !op.attr(kComplexSlots).as_strings().empty();
  Values results = is_complex ? lower_complex(lowering) : lowering.row().lower(lowering);
  if (op.has_attr(kScalarAsVector) && op.attr(kScalarAsVector).as_bool()) {
    const Type& type = results[0]->type();
    if (type.has_rank() && type.rank() == 0) results[0] = tensor::unsqueeze(b, results[0], {0});
  }
  return results;
}

void infer_by_lowering(Inference& c) {
  Block scratch(c.op().context());
  Builder b(scratch);
  for (const Value* result : expand(b, c.op())) c.add_result(result->type(), result->facts().elements);
}

/// Replaces each Paddle op by its row's lowering.
///
///     %y = paddle.scale %x {scale = 2.0, bias = 1.0}    =>    %t = tensor.mul %x, %two
///                                                             %y = tensor.add %t, %one
void lower_paddle(Program& program) {
  narrow_quantized_weights(program.body());
  rewrite(program.body(), [](Rewriter& b, const Operation& op) { return row_of(op) && b.replace(expand(b, op)); });
}

}  // namespace

OpDef define(Row row) {
  OpDef def{.name = "paddle." + std::string(row.type),
            .operands = {0, Arity::kAny},
            .attrs = row.attrs,
            .infer = infer_by_lowering,
            .expand = expand,
            .gradient = row.gradient};
  def.attrs.insert(def.attrs.begin(), {{"slots", Strings{}}, {kComplexSlots, Strings{}}});
  def.details = std::make_shared<Row>(std::move(row));
  return def;
}

const Row* find_row(const Context& context, std::string_view type) {
  const OpDef* def = context.find_op("paddle." + std::string(type));
  return def ? static_cast<const Row*>(def->details.get()) : nullptr;
}

const Row* row_of(const Operation& op) {
  return op.def().dialect() == "paddle" ? static_cast<const Row*>(op.def().details.get()) : nullptr;
}

const AttrDef* find_attr(const Row& row, std::string_view name) {
  const auto found = std::ranges::find(row.attrs, name, &AttrDef::name);
  return found == row.attrs.end() ? nullptr : &*found;
}

Values operands_in(const Operation& op, std::string_view slot) {
  const Strings& slots = op.attr("slots").as_strings();
  Values values;
  for (size_t i = 0; i < op.operands().size(); ++i) {
    if ((slots.empty() ? row_of(op)->inputs[i] : slots[i]) == slot) values.push_back(op.operand(i));
  }
  return values;
}

Values results_in(const Operation& op, std::string_view slot) {
  const auto& slots = row_of(op)->outputs;
  const int64_t variadic = std::ranges::count_if(slots, is_variadic);
  const int64_t each = variadic == 0 ? 0 : (std::ssize(op.results()) - std::ssize(slots) + variadic) / variadic;
  auto first = op.results().begin();
  for (const std::string_view own : slots) {
    const auto last = first + (is_variadic(own) ? each : 1);
    if (base_of(own) == base_of(slot) && is_lod_slot(own) == is_lod_slot(slot)) return {first, last};
    first = last;
  }
  return {};
}

NamedAttribute slots_attribute(const Row& row, Strings slots) {
  if (slots.size() <= row.inputs.size() && std::equal(slots.begin(), slots.end(), row.inputs.begin())) slots.clear();
  return {"slots", std::move(slots)};
}

DType dtype_of_code(int64_t code) {
  const auto* found = std::ranges::find(kDTypeCodes, code, &std::pair<int64_t, DType>::first);
  if (found == std::end(kDTypeCodes)) fail("Paddle's data type {} is not supported", code);
  return found->second;
}

int64_t code_of_dtype(DType dtype) {
  return std::ranges::find(kDTypeCodes, dtype, &std::pair<int64_t, DType>::second)->first;
}

Dialect dialect() {
  Dialect dialect{.name = "paddle", .passes = {{"lower-paddle", "Replace Paddle's ops by tensor ops", lower_paddle}}};
  for (const auto rows : kFamilies) {
    for (Row& row : rows()) dialect.ops.push_back(define(std::move(row)));
  }
  return dialect;
}

}  // namespace pirogue::paddle
