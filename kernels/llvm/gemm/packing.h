#pragma once

#include <cstdint>

/// Copies that bring a part of a matrix into the order in which a product reads it, on every call.
namespace pirogue::jit {

/// A part of a matrix of floats.
struct Patch {
  const float* first;
  int64_t rows, columns;
  /// From one row to the next.
  int64_t step;
};

void transpose(const Patch& from, float* to, int64_t to_step);

/// Cuts it into panels of `width` columns, and fills the last with zeros. `width` is a multiple of 4.
void pack_panels(const Patch& from, int64_t width, float* to);
/// The same for its transpose.
void pack_transposed_panels(const Patch& from, int64_t width, float* to);

}  // namespace pirogue::jit
