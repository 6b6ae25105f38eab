#include "kernels/reference/evaluator.h"

#include <algorithm>
#include <unordered_map>

namespace pirogue::reference {

Evaluator::Evaluator(const Block& formula) {
  std::unordered_map<const Value*, size_t> register_of;
  const auto define = [&](const Value* value) {
    register_of[value] = dtypes_.size();
    dtypes_.push_back(value->dtype());
  };
  for (const Value* argument : formula.arguments()) define(argument);
  for (const Operation& op : formula) {
    if (op.has(Trait::Terminator)) continue;
    Step& step = steps_.emplace_back(Step{LaneOp(op)});
    // Pad with the last operand, so that every step reads three valid registers.
    for (size_t i = 0; i < step.operands.size() && !op.operands().empty(); ++i) {
      step.operands[i] = register_of.at(op.operand(std::min(i, op.operands().size() - 1)));
    }
    define(op.result());
  }
  result_ = register_of.at(formula.terminator().operand(0));
}

std::vector<Register> Evaluator::make_registers(int64_t length) const {
  std::vector<Register> registers;
  registers.reserve(dtypes_.size());
  for (const DType dtype : dtypes_) registers.emplace_back(dtype, length);
  return registers;
}

const Register& Evaluator::run(std::vector<Register>& registers, int64_t count) const {
  auto result = registers.end() - std::ssize(steps_);
  for (const Step& step : steps_) {
    const auto [a, b, c] = step.operands;
    step.op.apply(registers[a], registers[b], registers[c], *result++, count);
  }
  return registers[result_];
}

}  // namespace pirogue::reference
