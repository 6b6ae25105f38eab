#include "kernels/reference/register.h"

#include <algorithm>
#include <array>

#include "dialects/expr/ops.h"

namespace pirogue::reference {
namespace {

/// Rounds or wraps each element to what its dtype holds.
void narrow(Register& x, int64_t count) {
  std::array<int64_t, Register::kMaxLanes> stored;
  x.store(stored.data(), count);
  x.load(stored.data(), 1, count);
}

void compute(const expr::Meaning& meaning, const Register& a, const Register& b, const Register& c, Register& result,
             int64_t count) {
  if (!is_float(a.dtype)) {
    const auto on_unsigned = is_signed(a.dtype) ? nullptr : meaning.on_unsigned;
    for (int64_t i = 0; i < count; ++i) {
      result.integers[i] = on_unsigned ? static_cast<int64_t>(on_unsigned(a.integers[i], b.integers[i]))
                                       : meaning.on_signed(a.integers[i], b.integers[i]);
    }
  } else if (meaning.gives_bool) {
    for (int64_t i = 0; i < count; ++i) result.integers[i] = meaning.on_floats(a.reals[i], b.reals[i], 0) != 0;
  } else {
    for (int64_t i = 0; i < count; ++i) result.reals[i] = meaning.on_floats(a.reals[i], b.reals[i], c.reals[i]);
  }
  narrow(result, count);
}

void select(const Register& condition, const Register& a, const Register& b, Register& result, int64_t count) {
  for (int64_t i = 0; i < count; ++i) result.set_lane(i, condition.integers[i] ? a : b, i);
}

void cast(const Register& x, Register& result, int64_t count) {
  std::array<int64_t, Register::kMaxLanes> stored;
  if (is_float(x.dtype)) {
    store_elements(result.dtype, x.reals.data(), count, stored.data());
  } else if (x.dtype == DType::U64 && is_float(result.dtype)) {
    load_elements(x.dtype, x.integers.data(), count, result.reals.data());
    result.store(stored.data(), count);
  } else {
    store_elements(result.dtype, x.integers.data(), count, stored.data());
  }
  result.load(stored.data(), 1, count);
}

void bitcast(const Register& x, Register& result, int64_t count) {
  std::array<int64_t, Register::kMaxLanes> stored;
  x.store(stored.data(), count);
  result.load(stored.data(), 1, count);
}

}  // namespace

void Register::load(const void* from, int64_t stride, int64_t count) {
  const auto fill = [&](auto& elements) {
    load_elements(dtype, from, stride == 0 ? 1 : count, elements.data());
    if (stride == 0) std::fill_n(elements.begin(), count, elements[0]);
  };
  is_float(dtype) ? fill(reals) : fill(integers);
}

void Register::store(void* to, int64_t count) const {
  is_float(dtype) ? store_elements(dtype, reals.data(), count, to) : store_elements(dtype, integers.data(), count, to);
}

void Register::set_lane(int64_t lane, const Register& from, int64_t from_lane) {
  if (is_float(dtype)) {
    reals[lane] = from.reals[from_lane];
  } else {
    integers[lane] = from.integers[from_lane];
  }
}

LaneOp::LaneOp(const Operation& op)
    : meaning_(expr::meaning_of(op)),
      action_(meaning_                  ? Action::Arithmetic
              : op.has(Trait::Constant) ? Action::Constant
              : op.is(expr::kSelectOp)  ? Action::Select
              : op.is(expr::kCastOp)    ? Action::Cast
                                        : Action::Bitcast),
      constant_(op.has(Trait::Constant) ? op.attr(kValueAttr).load() : Tensor()) {}

void LaneOp::apply(const Register& a, const Register& b, const Register& c, Register& result, int64_t count) const {
  // clang-format off
  switch (action_) {
    case Action::Constant:   result.load(constant_.data(), 0, count); break;
    case Action::Arithmetic: compute(*meaning_, a, b, c, result, count); break;
    case Action::Select:     select(a, b, c, result, count); break;
    case Action::Cast:       cast(a, result, count); break;
    case Action::Bitcast:    bitcast(a, result, count); break;
  }
  // clang-format on
}

}  // namespace pirogue::reference
