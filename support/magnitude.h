#pragma once

#include <cstdint>

#include "support/dtype.h"

/// Scans for the values that a fast kernel would get wrong, and scaling that keeps others in range.
namespace pirogue {

/// The largest absolute value, or a NaN if there is one.
float largest_magnitude(const float* elements, int64_t count);
double largest_magnitude(const double* elements, int64_t count);

/// For f32 and the half types. It shares a long array among the threads.
bool are_all_finite(DType dtype, const void* elements, int64_t count);

/// It wraps around.
uint32_t sum_of_bytes(const uint8_t* bytes, int64_t count);
void add_in_place(float* elements, const float* others, int64_t count);
void multiply_in_place(float* elements, int64_t count, float factor);

}  // namespace pirogue
