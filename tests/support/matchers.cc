#include "tests/support/matchers.h"

#include <cmath>

#include "support/error.h"
#include "support/text.h"

namespace pirogue {

void PrintTo(const Tensor& tensor, std::ostream* out) {
  constexpr int64_t kMaxShown = 32;
  *out << Type::of(tensor).str();
  if (tensor.has_data() && tensor.size() <= kMaxShown) *out << ' ' << bracketed(tensor.floats());
}
void PrintTo(const Type& type, std::ostream* out) { *out << type.str(); }
void PrintTo(const Dim& dim, std::ostream* out) { *out << dim.str(); }

namespace test {
namespace {

bool is_close(double found, double expected, Tolerance tolerance) {
  if (std::isnan(expected)) return std::isnan(found);
  if (std::isinf(expected)) return found == expected;
  return std::abs(found - expected) <= tolerance.absolute + tolerance.relative * std::abs(expected);
}

/// Empty if there is none.
template <class Element, class Same>
std::string first_difference(const std::vector<Element>& found, const std::vector<Element>& expected, Same same) {
  for (size_t i = 0; i < found.size(); ++i) {
    if (!same(found[i], expected[i])) return fmt::format("whose element {} is {}, not {}", i, found[i], expected[i]);
  }
  return {};
}

MATCHER_P2(CloseTensor, expected, tolerance, "is close to " + testing::PrintToString(expected)) {
  if (Type::of(arg) != Type::of(expected)) return false;
  const auto close = [&](double a, double b) { return is_close(a, b, tolerance); };
  const std::string difference = is_float(arg.dtype()) ? first_difference(arg.floats(), expected.floats(), close)
                                                       : first_difference(arg.ints(), expected.ints(), std::equal_to());
  *result_listener << difference;
  return difference.empty();
}

}  // namespace

testing::Matcher<const Tensor&> IsCloseTo(const Tensor& expected, Tolerance tolerance) {
  return CloseTensor(expected, tolerance);
}

testing::Matcher<const std::vector<Tensor>&> AreCloseTo(const std::vector<Tensor>& expected, Tolerance tolerance) {
  std::vector<testing::Matcher<const Tensor&>> each;
  each.reserve(expected.size());
  for (const Tensor& tensor : expected) each.push_back(IsCloseTo(tensor, tolerance));
  return testing::ElementsAreArray(each);
}

testing::Matcher<std::function<void()>> FailsWith(const std::string& text) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(text));
}

}  // namespace test
}  // namespace pirogue
