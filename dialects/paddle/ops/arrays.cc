// Tensor arrays.

#include "dialects/cf/ops.h"
#include "dialects/paddle/lowering.h"
#include "dialects/tensor/gradient.h"

namespace pirogue::paddle {
namespace {

Values write(Lowering& l) { return {l(cf::kListWriteOp, {l.input("Out"), l.input("I"), l.input("X")})}; }

// As the gradient of a write, it returns zeros shaped like the written item if no gradient has arrived.
Values read(Lowering& l) {
  Values operands = {l.input("X"), l.input("I")};
  if (Value* written = l.optional_input("X_W")) operands.push_back(tensor::zeros_like({l, written}));
  return {l(cf::kListReadOp, operands)};
}

Values length(Lowering& l) { return {l.reshape(l(cf::kListLengthOp, {l.input("X")}), {1})}; }

Values to_tensor(Lowering& l) {
  const Operation& joined =
      l.create(cf::kListConcatOp, {l.input("X")}, {{kAxisAttr, l.integer("axis")}, {kStackAttr, l.flag("use_stack")}});
  return {joined.result(0), tensor::cast(l, joined.result(1), DType::I32)};
}

// Drops the nearer end, and shifts the items between that end and the index by one.
Values pop(Lowering& l) {
  constexpr int64_t kFarthest = 1024;
  const int64_t index = l.integer("index"), inwards = index < 0 ? -1 : 1;
  if (std::abs(index) > kFarthest) l.refuse("index");
  const auto index_list = [&](int64_t number) { return tensor::sizes(l, {number}); };
  Values moved;
  for (int64_t i = std::min<int64_t>(inwards, 0); i != index + inwards; i += inwards) {
    moved.push_back(l(cf::kListReadOp, {l.input("X"), index_list(i)}));
  }
  Value* rest =
      l(cf::kListSliceOp, {l.input("X"), index_list(index < 0 ? 0 : 1), index_list(index < 0 ? -1 : INT32_MAX)});
  for (int64_t i = 0; i + 1 < std::ssize(moved); ++i) {
    rest = l(cf::kListWriteOp, {rest, index_list(index < 0 ? -1 - i : i), moved[i]});
  }
  return {rest, moved.back()};
}

}  // namespace

Rows array_rows() {
  return {
      {"write_to_array", {"X", "I", "Out"}, {"Out"}, {}, write, {"array_write_(Out<>, X, I) -> Out=Out"}},
      {"read_from_array", {"X", "I", "X_W"}, {"Out"}, {}, read, {"array_read(X<>, I)", "{-X_W}"}},
      {"array_pop", {"X"}, {"Out", "Item"}, {{"index", -1}}, pop, {"(X<>) -> Out=X, Item", "-"}},
      {"lod_array_length", {"X"}, {"Out"}, {}, length, {"array_length(X<>)"}},
      {"tensor_array_to_tensor",
       {"X"},
       {"Out", "OutIndex"},
       {{"axis", 0}, {"use_stack", false}},
       to_tensor,
       {"array_to_tensor(X<>)"}},
  };
}

}  // namespace pirogue::paddle
