#include "tests/support/tensors.h"

#include <numeric>
#include <random>

namespace pirogue::test {

Tensor counting(const Shape& shape) {
  Floats values(element_count(shape));
  std::iota(values.begin(), values.end(), 1);
  return f32(shape, values);
}

// The standard fixes what an engine gives, but not what a distribution does.
Tensor random_tensor(const Shape& shape, uint64_t seed, DType dtype) {
  std::mt19937_64 random(seed);
  Floats values(element_count(shape));
  for (double& value : values) {
    const double unit = static_cast<double>(random() >> 11) * 0x1p-53;
    value = dtype == DType::Bool ? unit < 0.5 : is_unsigned(dtype) ? unit * 100 : (2 * unit - 1);
    if (is_signed(dtype)) value *= 100;
  }
  return Tensor::of_floats(dtype, shape, values);
}

}  // namespace pirogue::test
