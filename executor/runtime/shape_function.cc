#include "executor/runtime/shape_function.h"

#include <algorithm>

namespace pirogue::runtime {
namespace {

using Opcode = ShapeFunction::Opcode;

bool apply(Opcode opcode, int64_t a, int64_t b, int64_t& result) {
  switch (opcode) {
    case Opcode::Add:
      return !__builtin_add_overflow(a, b, &result);
    case Opcode::Mul:
      return !__builtin_mul_overflow(a, b, &result);
    case Opcode::FloorDiv:
      if (b <= 0) return false;
      result = a / b - (a % b < 0);
      return true;
    case Opcode::Min:
      result = std::min(a, b);
      return true;
    case Opcode::Max:
      result = std::max(a, b);
      return true;
    case Opcode::Broadcast:
      result = a == 1 ? b : a;
      return a == 1 || b == 1 || a == b;
    case Opcode::GuardEqual:
      return a == b;
    default:
      return a <= b;
  }
}

}  // namespace

bool ShapeFunction::evaluate(std::span<const int64_t> arguments, Ints& registers) const {
  registers.resize(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    const auto [opcode, a, b] = steps[i];
    if (opcode == Opcode::Constant) {
      registers[i] = a;
    } else if (opcode == Opcode::Argument) {
      if (a >= std::ssize(arguments)) return false;
      registers[i] = arguments[a];
    } else if (!apply(opcode, registers[a], registers[b], registers[i])) {
      return false;
    }
  }
  return true;
}

std::pair<int64_t, int64_t> slice_indices(int64_t size, int64_t start, int64_t end, int64_t step) {
  const int64_t lowest = step > 0 ? 0 : -1;
  const auto clamped = [&](int64_t bound) {
    return bound >= 0 ? std::min(bound, size + lowest) : std::max(bound + size, lowest);
  };
  const int64_t first = clamped(start), distance = step > 0 ? clamped(end) - first : first - clamped(end);
  return {first, distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0};
}

}  // namespace pirogue::runtime
