#pragma once

#include <optional>
#include <span>

#include "support/tensor.h"

namespace pirogue::runtime {

/// What a kernel is specialised on, for one value.
struct Shaped {
  Shape shape;
  /// For a small integer tensor that other shapes depend on.
  std::optional<Ints> elements;
};

/// Straight-line integer code that computes sizes from sizes, compiled from `Dim` polynomials. Step `i` writes
/// register `i`.
struct ShapeFunction {
  enum class Opcode : uint8_t {
    Constant,  ///< `a` itself.
    Argument,  ///< Argument `a`.
    Add,       ///< This and the rest take registers `a` and `b`.
    Mul,
    FloorDiv,
    Min,
    Max,
    Broadcast,
    GuardEqual,
    GuardLessEqual,
  };
  struct Step {
    Opcode opcode;
    int64_t a, b;
  };

  /// False if a guard fails, a size overflows, or two sizes do not broadcast.
  bool evaluate(std::span<const int64_t> arguments, Ints& registers) const;

  std::vector<Step> steps;
};

/// The first index of [start:end:step] on an axis of `size`, and how many there are.
std::pair<int64_t, int64_t> slice_indices(int64_t size, int64_t start, int64_t end, int64_t step);

}  // namespace pirogue::runtime
