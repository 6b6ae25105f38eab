#include "tools/compare/difference.h"

#include <cmath>

#include "pir/type.h"
#include "support/text.h"

namespace pirogue {
namespace {

Ints coordinates_of(int64_t index, const Shape& shape) {
  Ints coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) coordinates[axis] = index % shape[axis];
  return coordinates;
}

double gap(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : INFINITY;
}

}  // namespace

std::optional<std::string> difference(const Tensor& found, const Tensor& expected, const Tolerance& tolerance) {
  if (Type::of(found) != Type::of(expected)) return fmt::format("{} against {}", Type::of(found), Type::of(expected));
  if (found.bytes() == expected.bytes()) return std::nullopt;
  const Floats a = found.floats(), b = expected.floats();
  const size_t width = size_of(found.dtype());
  double largest = 0;
  for (const double element : b) largest = std::isfinite(element) ? std::max(largest, std::abs(element)) : largest;
  size_t count = 0, worst = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const double error = gap(a[i], b[i]),
                 allowed = tolerance.absolute + tolerance.relative * (tolerance.of_largest ? largest : std::abs(b[i]));
    const bool differs = is_float(found.dtype())
                             ? std::isinf(error) || error > allowed
                             : found.bytes().substr(i * width, width) != expected.bytes().substr(i * width, width);
    if (differs && (count++ == 0 || error > gap(a[worst], b[worst]))) worst = i;
  }
  if (count == 0) return std::nullopt;
  return fmt::format("{} of {} elements differ; the largest error is {:g}, at {}: {:g} against {:g}", count, a.size(),
                     gap(a[worst], b[worst]), bracketed(coordinates_of(static_cast<int64_t>(worst), found.shape())),
                     a[worst], b[worst]);
}

double relative_error(const Tensor& found, const Tensor& expected) {
  if (found.shape() != expected.shape()) return INFINITY;
  const Floats a = found.floats(), b = expected.floats();
  double error = 0, norm = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    error += std::pow(gap(a[i], b[i]), 2);
    if (std::isfinite(b[i])) norm += b[i] * b[i];
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

}  // namespace pirogue
