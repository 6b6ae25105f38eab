#include "dialects/cf/lists.h"

#include "dialects/cf/ops.h"
#include "pir/inference.h"

namespace pirogue::cf {
namespace {

const Type& element_type(const Inference& c) {
  const Type& list = c.operand(0).type;
  if (list.is_none()) fail("reads a value that is never set");
  if (!is_list(list)) fail("operand 0 must be a list, found {}", list);
  const Type& element = list.parameters()[0];
  if (!element.is_none() && !element.is_tensor()) fail("a list holds tensors, found {}", list);
  return element;
}

void check_index(const Inference& c, size_t operand) {
  const Type& type = c.tensor(operand);
  if (!is_integer(type.dtype()) || (type.has_rank() && provably_different(product(type.dims()), 1))) {
    fail("an index must be one integer, found {}", type);
  }
}

const Type& filled_element_type(const Inference& c) {
  if (element_type(c).is_none()) fail("reads a list that is always empty");
  return element_type(c);
}

/// A pass may find that a list stays empty before another finds that its reader never runs. The reader is still valid.
bool keeps_stated_types(Inference& c) {
  const Values& stated = c.op().results();
  if (!element_type(c).is_none() || stated.empty() || !stated[0]->type().is_tensor()) return false;
  for (const Value* result : stated) c.add_result(result->type());
  return true;
}

void infer_length(Inference& c) {
  c.add_result(Type::tensor(DType::I64, {}), element_type(c).is_none() ? std::optional(Dims{0}) : std::nullopt);
}

void infer_read(Inference& c) {
  check_index(c, 1);
  if (keeps_stated_types(c)) return;
  if (c.operand_count() == 2) return c.add_result(filled_element_type(c));
  const auto item = common_type(element_type(c), c.tensor(2));
  if (!item) fail("{} cannot stand in for an item of {}", c.tensor(2), c.operand(0).type);
  c.add_result(*item);
}

void infer_has(Inference& c) {
  element_type(c);
  check_index(c, 1);
  c.add_result(Type::tensor(DType::Bool, {}));
}

void infer_unset(Inference& c) {
  check_index(c, 1);
  c.add_result(list_of(element_type(c)));
}

void infer_write(Inference& c) {
  check_index(c, 1);
  const auto element = common_type(element_type(c), c.tensor(2));
  if (!element) fail("cannot put {} into {}", c.tensor(2), c.operand(0).type);
  c.add_result(list_of(*element));
}

void infer_slice(Inference& c) {
  check_index(c, 1);
  check_index(c, 2);
  if (const int64_t step = c.attr(kStepAttr); step == 0 || step != int32_t(step)) {
    fail("the step cannot be {}", step);
  }
  c.add_result(list_of(element_type(c)));
}

void infer_concat(Inference& c) {
  if (keeps_stated_types(c)) return;
  Type joined = filled_element_type(c);
  if (joined.has_rank()) {
    const bool stacks = c.attr(kStackAttr);
    Dims dims = joined.dims();
    const int64_t axis = joined.with_dims(Dims(dims.size() + stacks)).axis(c.attr(kAxisAttr));
    if (stacks) dims.insert(dims.begin() + axis, 1);
    dims[axis] = Dim::unknown();
    joined = joined.with_dims(std::move(dims));
  }
  c.add_result(joined);
  c.add_result(Type::tensor(DType::I64, {Dim::unknown()}));
}

}  // namespace

Type list_of(Type element) { return Type::of_dialect(std::string(kListType), {std::move(element)}); }

bool is_list(const Type& type) { return type.name() == kListType; }

bool reads_list(const Operation& op) { return op.name().starts_with(kListType) && !op.operands().empty(); }

void add_list_ops(Dialect& dialect) {
  dialect.types.push_back({.name = std::string(kListType), .parameters = 1});
  dialect.ops.push_back({.name = kListNewOp, .infer = [](Inference& c) { c.add_result(list_of({})); }});
  dialect.ops.push_back({.name = kListLengthOp, .operands = 1, .traits = Trait::Measures, .infer = infer_length});
  // list, index, and perhaps what to give if there is no such item. A negative index counts from the end.
  dialect.ops.push_back({.name = kListReadOp, .operands = {2, 3}, .infer = infer_read});
  // list, index: whether there is such an item, and it is set.
  dialect.ops.push_back({.name = kListHasOp, .operands = 2, .traits = Trait::Measures, .infer = infer_has});
  // list, index. The length stays.
  dialect.ops.push_back({.name = kListUnsetOp, .operands = 2, .traits = Trait::InPlace, .infer = infer_unset});
  // list, index, item. An index past the end makes the list longer, and leaves the items between unset.
  dialect.ops.push_back({.name = kListWriteOp, .operands = 3, .traits = Trait::InPlace, .infer = infer_write});
  // list, start, end: list[start:end:step], as in Python.
  dialect.ops.push_back(
      {.name = kListSliceOp, .operands = 3, .attrs = {{kStepAttr, 1}}, .traits = Trait::InPlace, .infer = infer_slice});
  // The items joined along an axis, which with `stack` is a new one; and the size of each on that axis.
  dialect.ops.push_back(
      {.name = kListConcatOp, .operands = 1, .attrs = {{kAxisAttr, 0}, {kStackAttr, false}}, .infer = infer_concat});
}

}  // namespace pirogue::cf
