// Tensor arrays.

#include "dialects/paddle/lowering.h"

namespace pirogue::paddle {
namespace {

Values write(Lowering& l) { return {l("cf.list_write", {l.input("Out"), l.input("I"), l.input("X")})}; }

Values read(Lowering& l) { return {l("cf.list_read", {l.input("X"), l.input("I")})}; }

Values length(Lowering& l) { return {l.reshape(l("cf.list_length", {l.input("X")}), {1})}; }

Values to_tensor(Lowering& l) {
  const Operation& joined =
      l.create("cf.list_concat", {l.input("X")}, {{"axis", l.integer("axis")}, {"stack", l.flag("use_stack")}});
  return {joined.result(0), tensor::cast(l, joined.result(1), DType::I32)};
}

}  // namespace

Rows array_rows() {
  return {
      {"write_to_array", {"X", "I", "Out"}, {"Out"}, {}, write},
      {"read_from_array", {"X", "I"}, {"Out"}, {}, read},
      {"lod_array_length", {"X"}, {"Out"}, {}, length},
      {"tensor_array_to_tensor", {"X"}, {"Out", "OutIndex"}, {{"axis", 0}, {"use_stack", false}}, to_tensor},
  };
}

}  // namespace pirogue::paddle
