#pragma once

#include "dialects/expr/expr.h"

namespace pirogue::reference {

/// A vector of widened elements: floats in `reals`, and the rest in `integers`.
struct Register {
  static constexpr int64_t kMaxLanes = expr::kMaxLanes;

  Register(DType dtype, int64_t lanes)
      : dtype(dtype), reals(is_float(dtype) ? lanes : 0), integers(is_float(dtype) ? 0 : lanes) {}

  /// `stride` is 1, or 0 to splat one element.
  void load(const void* from, int64_t stride, int64_t count);
  void store(void* to, int64_t count) const;
  void set_lane(int64_t lane, const Register& from, int64_t from_lane);

  DType dtype;
  Floats reals;
  Ints integers;
};

/// A constant or a lane-wise `expr` op. It computes in the wide type, and rounds once.
class LaneOp {
 public:
  explicit LaneOp(const Operation& op);

  /// Unused operands may be any register of the same length.
  void apply(const Register& a, const Register& b, const Register& c, Register& result, int64_t count) const;

 private:
  enum class Action : uint8_t { Constant, Arithmetic, Select, Cast, Bitcast };

  const expr::Meaning* meaning_;
  Action action_;
  Tensor constant_;
};

}  // namespace pirogue::reference
