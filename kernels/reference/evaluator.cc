#include "kernels/reference/evaluator.h"

#include <algorithm>
#include <unordered_map>

namespace pirogue::reference {
namespace {

using Register = Evaluator::Register;

/// Rounds or wraps each element to what its dtype holds.
void narrow(Register& x, int64_t count) {
  std::array<int64_t, Evaluator::kRunLength> stored;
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
  for (int64_t i = 0; i < count; ++i) {
    const Register& chosen = condition.integers[i] ? a : b;
    if (is_float(result.dtype)) {
      result.reals[i] = chosen.reals[i];
    } else {
      result.integers[i] = chosen.integers[i];
    }
  }
}

void cast(const Register& x, Register& result, int64_t count) {
  std::array<int64_t, Evaluator::kRunLength> stored;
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
  std::array<int64_t, Evaluator::kRunLength> stored;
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

Evaluator::Evaluator(const Block& formula) {
  std::unordered_map<const Value*, size_t> register_of;
  const auto define = [&](const Value* value) {
    register_of[value] = dtypes_.size();
    dtypes_.push_back(value->dtype());
  };
  for (const Value* argument : formula.arguments()) define(argument);
  for (const Operation& op : formula) {
    if (op.has(Trait::Terminator)) continue;
    Step& step = steps_.emplace_back();
    step.meaning = expr::meaning_of(op);
    step.action = step.meaning              ? Action::Arithmetic
                  : op.has(Trait::Constant) ? Action::Constant
                  : op.is("expr.select")    ? Action::Select
                  : op.is("expr.cast")      ? Action::Cast
                                            : Action::Bitcast;
    if (op.has(Trait::Constant)) step.constant = op.attr("value").as_tensor();
    // Operands that an op lacks repeat its last, so that every step reads three valid registers.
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
  for (const DType dtype : dtypes_) {
    registers.push_back({dtype, Floats(is_float(dtype) ? length : 0), Ints(is_float(dtype) ? 0 : length)});
  }
  return registers;
}

const Register& Evaluator::run(std::vector<Register>& registers, int64_t count) const {
  auto result = registers.end() - std::ssize(steps_);
  for (const Step& step : steps_) {
    const Register &a = registers[step.operands[0]], &b = registers[step.operands[1]], &c = registers[step.operands[2]];
    // clang-format off
    switch (step.action) {
      case Action::Constant:   result->load(step.constant.data(), 0, count); break;
      case Action::Arithmetic: compute(*step.meaning, a, b, c, *result, count); break;
      case Action::Select:     select(a, b, c, *result, count); break;
      case Action::Cast:       cast(a, *result, count); break;
      case Action::Bitcast:    bitcast(a, *result, count); break;
    }
    // clang-format on
    ++result;
  }
  return registers[result_];
}

}  // namespace pirogue::reference
