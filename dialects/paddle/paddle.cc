#include "dialects/paddle/paddle.h"

#include <algorithm>

#include "dialects/paddle/lowering.h"
#include "pir/inference.h"
#include "pir/program.h"
#include "pir/rewriter.h"

namespace pirogue::paddle {
namespace {

constexpr std::pair<int64_t, DType> kDTypeCodes[] = {
    {0, DType::Bool}, {1, DType::I16},  {2, DType::I32}, {3, DType::I64}, {4, DType::F16},
    {5, DType::F32},  {6, DType::F64},  {20, DType::U8}, {21, DType::I8}, {22, DType::BF16},
    {36, DType::U16}, {37, DType::U32}, {38, DType::U64}};

Values expand(Builder& b, const Operation& op) {
  Lowering lowering(b, op);
  Values results = lowering.row().lower(lowering);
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

void lower_paddle(Program& program) {
  rewrite(program.body(),
          [](Rewriter& b, const Operation& op) { return op.def().dialect() == "paddle" && b.replace(expand(b, op)); });
}

}  // namespace

OpDef define(Row row) {
  OpDef def{.name = "paddle." + std::string(row.type),
            .operands = {0, Arity::kAny},
            .attrs = row.attrs,
            .infer = infer_by_lowering,
            .expand = expand};
  def.attrs.insert(def.attrs.begin(), {"slots", Strings{}});
  def.details = std::make_shared<Row>(std::move(row));
  return def;
}

const Row* find_row(const Context& context, std::string_view type) {
  const OpDef* def = context.find_op("paddle." + std::string(type));
  return def ? static_cast<const Row*>(def->details.get()) : nullptr;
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
