#include <gmock/gmock.h>

#include "tests/support/oracle.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

/// From %x to %out, which is what `last` makes of the second layer's %c.
std::string mlp(int64_t channels, int64_t hidden, const std::string& last) {
  return constant_line("w", random_tensor({hidden, channels, 1, 1}, 1)) +
         constant_line("v", random_tensor({channels, hidden, 1, 1}, 2)) +
         constant_line("bias", random_tensor({hidden, 1, 1}, 3)) + R"(
    %y = tensor.conv %x, %w {strides = [1, 1]}
    %a = tensor.add %y, %bias
    %b = tensor.tanh %a
    %c = tensor.conv %b, %v {strides = [1, 1]}
    )" + last;
}

/// The largest is computed by blocks, and the others one layer after the other.
void check(int64_t channels, const std::string& body, const std::string& kernel) {
  const std::string text = program_text(fmt::format("%x: f32[N, {}, H, W]", channels), body);
  std::vector<NamedTensors> calls;
  for (const auto& [batch, height, width] : {std::array<int64_t, 3>{1, 1, 1}, {0, 3, 3}, {2, 7, 9}, {3, 41, 37}}) {
    calls.push_back(random_inputs(text, {{"N", batch}, {"H", height}, {"W", width}}));
  }
  expect_like_reference(text, kernel, calls, {1e-4, 1e-3});
}

TEST(BackToBack, MatchesReferenceWithRaggedEdges) {
  for (const auto& [channels, hidden] : {std::pair<int64_t, int64_t>{19, 101}, {7, 128}, {48, 130}}) {
    check(channels, mlp(channels, hidden, "%out = tensor.sub %x, %c\ncf.return %out"),
          "llvm f32 conv + add + tanh + conv + sub");
  }
}

TEST(BackToBack, KeepsANaNToItsPixelInsideALoop) {
  const std::string text = program_text("%first: f32[1, 8, H, 64], %n: i64[]", constant_line("one", i64({}, {1})) + R"(
    %go = tensor.less %one, %n
    %left, %last = cf.while %go, %n, %first do(%i: i64[], %x: f32[1, 8, H, 64]) {
    )" + mlp(8, 96, R"(
      %next = tensor.sub %i, %one
      %more = tensor.less %one, %next
      cf.yield %more, %next, %c
    }
    cf.return %last)"));
  const auto call = [](int64_t height) {
    Floats pixels = random_tensor({8, height, 64}, 4).floats();
    pixels[70] = NAN;
    return NamedTensors{{"first", f32({1, 8, height, 64}, pixels)}, {"n", i64({}, {3})}};
  };
  expect_like_reference(text, "llvm f32 conv + add + tanh + conv", {call(2), call(70)}, {1e-4, 1e-3});
}

TEST(BackToBack, KeepsApartLayersWhoseLinkIsReadElsewhere) {
  check(8, mlp(8, 24, "cf.return %c, %b"), "llvm f32 conv + add + tanh");
}

}  // namespace
}  // namespace pirogue::test
