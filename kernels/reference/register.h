#pragma once

#include "dialects/expr/expr.h"

namespace pirogue::reference {

/// A run of elements in their widest form: floats are in `reals`, and the rest in `integers`.
struct Register {
  static constexpr int64_t kMaxLanes = expr::kMaxLanes;

  Register(DType dtype, int64_t lanes)
      : dtype(dtype), reals(is_float(dtype) ? lanes : 0), integers(is_float(dtype) ? 0 : lanes) {}

  /// A stride is 1, or 0 to repeat one element.
  void load(const void* from, int64_t stride, int64_t count);
  void store(void* to, int64_t count) const;
  void set_lane(int64_t lane, const Register& from, int64_t from_lane);

  DType dtype;
  Floats reals;
  Ints integers;
};

/// A constant, or an `expr` op that works lane by lane. Each result is exact in the widest form, and is rounded once.
class LaneOp {
 public:
  explicit LaneOp(const Operation& op);

  /// Operands that the op lacks may be any register that is as long.
  void apply(const Register& a, const Register& b, const Register& c, Register& result, int64_t count) const;

 private:
  enum class Action : uint8_t { Constant, Arithmetic, Select, Cast, Bitcast };

  const expr::Meaning* meaning_;
  Action action_;
  Tensor constant_;
};

}  // namespace pirogue::reference
