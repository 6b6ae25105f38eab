// Sequences, which are lists, and optionals.

#include "dialects/cf/lists.h"
#include "dialects/cf/ops.h"
#include "dialects/tensor/flow.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/table.h"
#include "translator/onnx/read/translator.h"
#include "translator/onnx/read/wire.h"

namespace pirogue::onnx::reading {
namespace {

Term length(const Call& c, const Term& list) { return c.create(cf::kListLengthOp, {list})[0]; }
Term item(const Call& c, const Term& list, const Term& index) { return c.create(cf::kListReadOp, {list, index})[0]; }
Term with_item(const Call& c, const Term& list, const Term& index, const Term& value) {
  return c.create(cf::kListWriteOp, {list, index, value})[0];
}

Term list_of(const Call& c, const Terms& items) {
  Term list = c.create(cf::kListNewOp, {})[0];
  for (int64_t i = 0; i < std::ssize(items); ++i) list = with_item(c, list, list.integer(i), items[i]);
  return list;
}

/// Input `input` as an index, wrapped by `count` and checked to be in [0, `end`).
Term position(const Call& c, size_t input, const Term& count, const Term& end) {
  const Term given = as_scalar(c[input]).cast(DType::I64), index = select(given < 0, given + count, given);
  return index.checked((index >= 0) & (index < end), "the position is outside the sequence");
}

/// Sets list[i] = list[i + step], for i from `first` up to but not including `last`.
Term shifted(const Call& c, const Term& list, const Term& first, const Term& last, int step) {
  return tensor::while_loop([&](const Terms& state) { return state[1] != last; },
                            [&](const Terms& state) {
                              const Term next = state[1] + step;
                              return Terms{with_item(c, state[0], state[1], item(c, state[0], next)), next};
                            },
                            {list, first})[0];
}

Terms insert(Call& c) {
  const Term count = length(c, c.any(0)), longer = with_item(c, c.any(0), count, c[1]);
  if (!c.has(2)) return {longer};
  const Term index = position(c, 2, count, count + 1);
  return {with_item(c, shifted(c, longer, count, index, -1), index, c[1])};
}

Terms erase(Call& c) {
  const Term count = length(c, c.any(0)), last = (count - 1).checked(count > 0, "the sequence is empty");
  const Term list = c.has(1) ? shifted(c, c.any(0), position(c, 1, count, count), last, 1) : c.any(0);
  return c.create(cf::kListSliceOp, {list, last.integer(0), last});
}

// Forward a visible write to the read: the item's type is more precise than the list's.
Terms at(Call& c) {
  const auto wanted = known_number(c[1]);
  const Value* list = c.any(0);
  for (const Operation* write = nullptr; wanted >= 0 && (write = list->producer(cf::kListWriteOp));) {
    const auto index = tensor::constant_number(write->operand(1));
    if (!(index >= 0)) break;
    if (index == wanted) return {c[1].with(write->operand(2))};
    list = write->operand(0);
  }
  return {item(c, c.any(0), c[1])};
}

Terms split_to_sequence(Call& c) {
  constexpr int64_t kMaxUnrolled = 64;
  const Term x = c[0];
  const int64_t axis = c.integer("axis", 0);
  const Term size = x.size(axis), given = c.has(1) ? c[1].cast(DType::I64) : x.integer(1);
  const bool is_even = given.rank() == 0;
  const Term count = is_even ? (size + given - 1) / given : given.size(0);
  const Term is_valid = is_even ? given > 0 : (given >= 0) & (given.total(Reduction::Sum) == size);
  const Term whole = c.has(1) ? x.checked(is_valid, "the parts do not fit the axis") : x;
  const auto add_part = [&](const Term& number, const Terms& state) {
    const Term end = state[1] + (is_even ? given : given.take(number));
    const Term part =
        c.has(1) || c.flag("keepdims", true) ? whole.slice(axis, state[1], end) : whole.take(number, axis);
    return Terms{with_item(c, state[0], number, part), end, number + 1};
  };
  Terms state = {list_of(c, {}), x.integer(0), x.integer(0)};
  if (const auto known = known_number(count); known && *known <= kMaxUnrolled) {
    for (int64_t i = 0; i < truncate(*known); ++i) state = add_part(x.integer(i), state);
    return {state[0]};
  }
  return {tensor::while_loop([&](const Terms& now) { return now[2] < count; },
                             [&](const Terms& now) { return add_part(now[2], now); }, state)[0]};
}

Terms concat_from_sequence(Call& c) {
  return {
      c.create(cf::kListConcatOp, {c.any(0)}, {{kAxisAttr, c.integer("axis")}, {kStackAttr, c.flag("new_axis")}})[0]};
}

Terms optional(Call& c) {
  if (c.has(0)) return {c.any(0)};
  const Declared& type = c.attr("type", kType).type;
  const Shape shape(std::min(type.sizes ? type.sizes->size() : 1, kMaxRank), 1);
  const Term dummy =
      type.is_sequence ? list_of(c, {}) : c.constant(Tensor::of_ints(supported_dtype(type.dtype_code), shape, {0}));
  c.translator().presence()[dummy] = c.scalar(DType::Bool, 0);
  return {dummy};
}

Terms has_element(Call& c) { return {c.has(0) ? c.translator().is_present(c.any(0)) : c.scalar(DType::Bool, 0)}; }

Terms get_element(Call& c) {
  const Term x = c.any(0);
  if (!c.translator().presence().contains(x)) return {x};
  const auto checked = [&](const Term& y) { return y.checked(c.translator().is_present(x), "the optional is empty"); };
  if (!cf::is_list(x.type())) return {checked(x)};
  return c.create(cf::kListSliceOp, {x, x.integer(0), checked(length(c, x))});
}

}  // namespace

Rows sequence_rows() {
  return {{"SequenceEmpty", [](Call& c) { return Terms{list_of(c, {})}; }, 0, "dtype"},
          {"SequenceConstruct", [](Call& c) { return Terms{list_of(c, c.rest())}; }, kAny},
          {"SequenceLength", [](Call& c) { return Terms{length(c, c.any(0))}; }},
          {"SequenceAt", at, 2},
          {"SequenceInsert", insert, 3},
          {"SequenceErase", erase, 2},
          {"SplitToSequence", split_to_sequence, 2, "axis keepdims"},
          {"ConcatFromSequence", concat_from_sequence, 1, "axis new_axis"},
          {"Optional", optional, 1, "type"},
          {"OptionalHasElement", has_element},
          {"OptionalGetElement", get_element}};
}

}  // namespace pirogue::onnx::reading
