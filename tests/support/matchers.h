#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <ostream>
#include <string>
#include <vector>

#include "pir/type.h"

namespace pirogue {

void PrintTo(const Tensor& tensor, std::ostream* out);
void PrintTo(const Type& type, std::ostream* out);
void PrintTo(const Dim& dim, std::ostream* out);

namespace test {

/// An element may be off by `absolute + relative * |expected|`. Integers, NaNs and infinities must be equal.
struct Tolerance {
  double relative = 1e-5, absolute = 1e-6;
};
inline constexpr Tolerance kExact = {0, 0};
/// For results of a half type that may round to either neighbour.
inline Tolerance last_bit_of(DType half) { return {half == DType::F16 ? 0x1p-10 : 0x1p-7, 1e-6}; }

/// Also compares dtypes and shapes.
testing::Matcher<const Tensor&> IsCloseTo(const Tensor& expected, Tolerance tolerance = {});
testing::Matcher<const std::vector<Tensor>&> AreCloseTo(const std::vector<Tensor>& expected, Tolerance tolerance = {});

/// Matches a callable that throws `pirogue::Error` with `text` in its message.
testing::Matcher<std::function<void()>> FailsWith(const std::string& text);

}  // namespace test
}  // namespace pirogue
