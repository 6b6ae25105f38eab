// Lists are written as sequences. Those cannot have unset items, so a gap is filled with the item written past it.

#include "dialects/cf/ops.h"
#include "translator/onnx/write/rules.h"

namespace pirogue::onnx {
namespace {

Wire length_of(const Wire& list) { return list.writer->node("SequenceLength", {list}, {}, {DType::I64})[0]; }
Wire index_in(const Writing& c, size_t operand) { return c.sizes(operand).reshape({}); }

/// Appends `item(i)` to `list` for each i below `count`.
Wire extended(const Wire& list, const Wire& count, const std::function<Wire(const Wire&)>& item) {
  return list.writer->loop(count.number(0) < count, {count.number(0), list}, [&](const Wires& carries) {
    const Wire next = carries[0] + count.number(1);
    return Wires{next < count, next, carries[1].apply("SequenceInsert", {item(carries[0])})};
  })[1];
}

Wires read(const Writing& c) {
  if (c.operands.size() > 2) fail("ONNX cannot tell whether an item is set");
  return {c[0].apply("SequenceAt", {index_in(c, 1)})};
}

Wires write(const Writing& c) {
  const Wire index = index_in(c, 1), length = length_of(c[0]);
  const auto replace = [&] {
    const Wire position = where(index < index.number(0), index + length, index);
    return Wires{c[0].apply("SequenceInsert", {c[2], position}).apply("SequenceErase", {position + index.number(1)})};
  };
  const auto append = [&] {
    return Wires{extended(c[0], index - length + index.number(1), [&](const Wire&) { return c[2]; })};
  };
  const Operation* measure = c.op.operand(1)->producer(cf::kListLengthOp);
  if (measure && measure->operand(0) == c.op.operand(0)) return {c[0].apply("SequenceInsert", {c[2]})};
  return c.w.branch(index < length, replace, append);
}

Wires slice(const Writing& c) {
  const int64_t step = c.attr(kStepAttr);
  const Wire length = length_of(c[0]), lowest = length.number(step > 0 ? 0 : -1),
             stride = length.number(static_cast<double>(step));
  const auto position = [&](size_t operand) {
    const Wire bound = index_in(c, operand), counted = where(bound < bound.number(0), bound + length, bound);
    return where(counted < lowest, lowest, where(length + lowest < counted, length + lowest, counted));
  };
  const Wire indices = position(1).apply("Range", {position(2), stride});
  const auto item = [&](const Wire& i) { return c[0].apply("SequenceAt", {indices.apply("Gather", {i})}); };
  return {extended(c.w.empty_list(c[0].dtype), indices.shape().reshape({}), item)};
}

Wires concat(const Writing& c) {
  const Wire whole =
      c[0].apply("ConcatFromSequence", {}, {{"axis", c.attr(kAxisAttr)}, {"new_axis", c.attr(kStackAttr)}});
  if (c.op.result(1)->uses().empty()) return {whole, {}};
  const auto size = [&](const Wire& i) {
    const Wire axis = c.w.integers({c.attr(kAxisAttr)});
    return c.attr(kStackAttr) ? c.w.integers({1}) : c[0].apply("SequenceAt", {i}).shape().apply("Gather", {axis});
  };
  return {whole,
          extended(c.w.empty_list(DType::I64), length_of(c[0]), size).apply("ConcatFromSequence", {}, {{"axis", 0}})};
}

}  // namespace

Rules list_rules() {
  return {{cf::kListLengthOp, [](const Writing& c) { return Wires{length_of(c[0])}; }},
          {cf::kListReadOp, read},
          {cf::kListWriteOp, write},
          {cf::kListSliceOp, slice},
          {cf::kListConcatOp, concat}};
}

}  // namespace pirogue::onnx
