#include <algorithm>

#include "kernels/reference/evaluator.h"
#include "kernels/reference/kernels.h"

namespace pirogue::reference {
namespace {

Evaluator evaluator_for(const Operation& op) {
  Block formula(op.context());
  expr::build_formula_block(formula, op);
  return Evaluator(formula);
}

Launch prepare(const std::shared_ptr<const Evaluator>& evaluator, const Signature& signature) {
  const Shape shape = signature.output_shape();
  std::vector<Ints> strides;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    strides.push_back(broadcast_strides(signature.input_shape(i), shape));
  }
  const LoopNest nest(shape, strides);
  auto registers = evaluator->make_registers(std::min(nest.columns(), Register::kMaxLanes));
  const size_t held_bytes = registers.size() * Register::kMaxLanes * sizeof(double);

  auto run = [evaluator, nest, registers = std::move(registers)](const Call& call) mutable {
    auto* out = static_cast<std::byte*>(call.outputs[0]);
    for (int64_t row = 0; row < nest.rows(); ++row) {
      for (int64_t column = 0; column < nest.columns(); column += Register::kMaxLanes) {
        poll_limits();
        const int64_t count = std::min(nest.columns() - column, Register::kMaxLanes);
        for (size_t i = 0; i < call.inputs.size(); ++i) {
          const int64_t offset = nest.row_offset(i, row) + column * nest.column_stride(i);
          registers[i].load(static_cast<const std::byte*>(call.inputs[i]) + offset * size_of(registers[i].dtype),
                            nest.column_stride(i), count);
        }
        const Register& result = evaluator->run(registers, count);
        result.store(out, count);
        out += count * size_of(result.dtype);
      }
    }
  };
  return {.run = std::move(run), .held_bytes = held_bytes};
}

}  // namespace

Kernel compile_formula(const Site& site) {
  return [evaluator = std::make_shared<const Evaluator>(evaluator_for(site.root()))](const Signature& signature) {
    return prepare(evaluator, signature);
  };
}

}  // namespace pirogue::reference
