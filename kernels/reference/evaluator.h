#pragma once

#include <vector>

#include "dialects/expr/expr.h"

namespace pirogue::reference {

/// Interprets a scalar formula, over a run of elements at a time.
class Evaluator {
 public:
  static constexpr int64_t kRunLength = 256;

  /// One value of the formula for each element of a run; floats are in `reals`, and the rest in `integers`.
  struct Register {
    DType dtype;
    Floats reals;
    Ints integers;

    void load(const void* from, int64_t stride, int64_t count);
    void store(void* to, int64_t count) const;
  };

  explicit Evaluator(const Block& formula);

  /// The formula's arguments come first.
  std::vector<Register> make_registers(int64_t length) const;
  /// Computes the first `count` elements, and gives the register of the result.
  const Register& run(std::vector<Register>& registers, int64_t count) const;

 private:
  enum class Action : uint8_t { Constant, Arithmetic, Select, Cast, Bitcast };
  struct Step {
    Action action;
    const expr::Meaning* meaning;
    Tensor constant;
    std::array<size_t, 3> operands;
  };

  std::vector<DType> dtypes_;
  std::vector<Step> steps_;  // step i fills register (arguments + i)
  size_t result_ = 0;
};

}  // namespace pirogue::reference
