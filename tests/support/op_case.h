#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "executor/executable.h"

namespace pirogue::test {

/// A program of one op, which is written without its operands: `tensor.softmax {axis = 0}`. Each operand is an
/// input, named a, b, c, ...
std::string one_op_text(std::string_view op, const Strings& operand_types, size_t result_count = 1);
NamedTensors as_operands(const std::vector<Tensor>& tensors);

/// One row of a table of known answers.
struct OpCase {
  std::string name, op;
  std::vector<Tensor> operands, results;

  /// With the operands' own shapes as their types.
  std::string text() const;
};

/// Names each instance of a parameterised test after its row.
struct ByName {
  std::string operator()(const auto& info) const { return info.param.name; }
};

}  // namespace pirogue::test
