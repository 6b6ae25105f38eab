#include "tests/support/op_case.h"

#include <algorithm>

#include "support/text.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

std::string operand_name(size_t index) { return {static_cast<char>('a' + index)}; }

}  // namespace

std::string one_op_text(std::string_view op, const Strings& operand_types, size_t result_count) {
  Strings inputs, operands, results;
  for (const std::string& type : operand_types) {
    operands.push_back("%" + operand_name(operands.size()));
    inputs.push_back(operands.back() + ": " + type);
  }
  while (results.size() < result_count) results.push_back(fmt::format("%r{}", results.size()));
  const size_t name_size = std::min(op.find(' '), op.size());
  return program_text(join(inputs), fmt::format("{0} = {1} {2}{3}\ncf.return {0}", join(results),
                                                op.substr(0, name_size), join(operands), op.substr(name_size)));
}

NamedTensors as_operands(const std::vector<Tensor>& tensors) {
  NamedTensors named;
  for (const Tensor& tensor : tensors) named.emplace(operand_name(named.size()), tensor);
  return named;
}

std::string OpCase::text() const {
  Strings types;
  for (const Tensor& operand : operands) types.push_back(Type::of(operand).str());
  return one_op_text(op, types, results.size());
}

}  // namespace pirogue::test
