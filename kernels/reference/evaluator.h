#pragma once

#include <array>

#include "kernels/reference/register.h"

namespace pirogue::reference {

/// Interprets a scalar formula, over a run of elements at a time.
class Evaluator {
 public:
  explicit Evaluator(const Block& formula);

  /// The formula's arguments come first.
  std::vector<Register> make_registers(int64_t length) const;
  /// Computes the first `count` elements, and gives the register of the result.
  const Register& run(std::vector<Register>& registers, int64_t count) const;

 private:
  struct Step {
    LaneOp op;
    std::array<size_t, 3> operands;
  };

  std::vector<DType> dtypes_;
  std::vector<Step> steps_;  // step i fills register (arguments + i)
  size_t result_ = 0;
};

}  // namespace pirogue::reference
