#include <gmock/gmock.h>

#include <cmath>

#include "support/target.h"
#include "tests/support/layers.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

std::string convolution_by(const Tensor& filter, const std::string& pads = "[1, 1, 1, 1]") {
  return program_text(fmt::format("%x: {}[N, {}, H, W]", filter.dtype(), filter.shape()[1]),
                      constant_line("w", filter) +
                          fmt::format("%y = tensor.conv %x, %w {{strides = [1, 1], pads = {}}}\ncf.return %y", pads));
}

std::string three_by_three(int64_t inputs, int64_t outputs, const std::string& pads, DType dtype = DType::F32) {
  return convolution_by(random_tensor({outputs, inputs, 3, 3}, 1, dtype), pads);
}

/// `change` takes an element, and its channel, line and column.
Tensor changed(const Tensor& x, const std::function<double(double, int64_t, int64_t, int64_t)>& change) {
  const Shape& shape = x.shape();
  Floats elements = x.floats();
  for (int64_t i = 0; i < x.size(); ++i) {
    elements[i] = change(elements[i], i / shape[3] / shape[2] % shape[1], i / shape[3] % shape[2], i % shape[3]);
  }
  return Tensor::of_floats(x.dtype(), shape, elements);
}

TEST(Winograd, MatchesReferenceWithRaggedEdges) {
  const auto check = [](const std::string& text, DType dtype) {
    std::vector<NamedTensors> calls;
    for (const auto& [batch, height, width] : {std::array<int64_t, 3>{1, 16, 16}, {2, 17, 22}, {1, 6, 67}, {1, 5, 5}}) {
      calls.push_back(random_inputs(text, {{"N", batch}, {"H", height}, {"W", width}}));
    }
    expect_like_reference(text, fmt::format("llvm {} conv", dtype), calls, {sums_in(dtype).relative, 2e-4});
  };
  check(three_by_three(16, 16, "[1, 1, 1, 1]"), DType::F32);
  check(three_by_three(19, 53, "[0, 2, 2, 0]"), DType::F32);
  check(three_by_three(70, 75, "[1, 1, 1, 1]"), DType::F32);
  if (!multiplies_faster(DType::F16)) check(three_by_three(19, 17, "[1, 1, 1, 1]", DType::F16), DType::F16);
}

TEST(Winograd, GivesAnImageTheSameAnswerInAnyBatch) {
  const Executable model = compile(three_by_three(17, 18, "[1, 1, 1, 1]"));
  const Tensor batch = random_tensor({3, 17, 18, 19}, 2);
  const Tensor together = model.run({{"x", batch}})[0];
  const Tensor alone = model.run({{"x", Tensor::copy_of(DType::F32, {1, 17, 18, 19}, batch.data())}})[0];
  EXPECT_EQ(Tensor::copy_of(DType::F32, alone.shape(), together.data()).floats(), alone.floats());
}

TEST(Winograd, KeepsAnOddPixelToTheWindowsThatHoldIt) {
  for (const char* pads : {"[1, 1, 1, 1]", "[2, 0, 0, 2]"}) {
    // No sum cancels, so each result has a tight relative bound.
    const std::string text = convolution_by(
        changed(random_tensor({17, 18, 3, 3}, 1), [](double w, auto...) { return std::abs(w) / 64; }), pads);
    const Tensor image = random_tensor({2, 18, 17, 22}, 2);
    std::vector<NamedTensors> calls;
    for (const double odd : Floats{NAN, INFINITY, 1e9, 3e38}) {
      for (const auto& [line, column] : {std::pair{0, 0}, {7, 8}, {6, 13}, {16, 21}}) {
        calls.push_back({{"x", changed(image, [&](double x, int64_t channel, int64_t i, int64_t j) {
                            return channel == 17 && i == line && j == column ? odd : std::abs(x);
                          })}});
      }
    }
    expect_like_reference(text, "llvm f32 conv", calls, {1e-4, 0});
  }
}

TEST(Winograd, KeepsAnOddPixelOfALineToTheWindowsThatHoldIt) {
  constexpr int64_t kChannels = 48, kLength = 200;
  for (const auto& [kernel, dilation] : {std::pair<int64_t, int64_t>{3, 1}, {5, 2}, {7, 1}, {9, 1}, {11, 3}}) {
    const Tensor filter =
        changed(random_tensor({16, kChannels, 1, kernel}, 1), [](double w, auto...) { return (1 + w / 2) / 64; });
    const std::string text =
        convolution_by(filter, fmt::format("[0, 0, {0}, {0}], dilations = [1, {1}]", kernel / 2 * dilation, dilation));
    const Tensor line = random_tensor({1, kChannels, 1, kLength}, 2);
    std::vector<NamedTensors> calls;
    for (const double odd : Floats{NAN, 1e9}) {
      // They fall at each place in a tile, and at both ends.
      calls.push_back({{"x", changed(line, [&](double x, int64_t channel, int64_t, int64_t j) {
                          return channel == 5 && (j % 41 == 0 || j == kLength - 1) ? odd : std::abs(x);
                        })}});
    }
    calls.push_back(
        {{"x", changed(line, [](double x, int64_t, int64_t, int64_t j) { return j % 71 < 45 ? 0 : std::abs(x); })}});
    expect_like_reference(text, "llvm f32 conv", calls, {1e-4, 0});
  }
}

TEST(Winograd, RunsInsideALoop) {
  const std::string text =
      program_text("%x: f32[1, 32, W], %n: i64[]",
                   constant_line("w", random_tensor({32, 32, 7}, 1)) + constant_line("one", i64({}, {1})) + R"(
    %go = tensor.less %one, %n
    %left, %y = cf.while %go, %n, %x do(%i: i64[], %h: f32[1, 32, W]) {
      %c = tensor.conv %h, %w {strides = [1], pads = [3, 3]}
      %t = tensor.sin %c
      %next = tensor.sub %i, %one
      %more = tensor.less %one, %next
      cf.yield %more, %next, %t
    }
    cf.return %y)");
  const auto call = [](int64_t width) {
    return NamedTensors{{"x", random_tensor({1, 32, width}, 2)}, {"n", i64({}, {3})}};
  };
  expect_like_reference(text, "llvm f32 conv + sin", {call(171), call(9)}, {0, 5e-3});
}

TEST(Winograd, DoesNotOverflowWhereADirectSumWouldNot) {
  const Tensor filter = changed(random_tensor({16, 16, 3, 3}, 1), [](double w, auto...) { return std::abs(w) / 1000; });
  const Tensor image = changed(random_tensor({1, 16, 16, 16}, 2), [](double x, auto...) { return 2e38 + 1e38 * x; });
  expect_like_reference(convolution_by(filter), "llvm f32 conv", {{{"x", image}}}, {1e-4, 0});
}

TEST(Winograd, GivesExactZerosInsideAHole) {
  const std::string text = three_by_three(16, 16, "[1, 1, 1, 1]");
  const NamedTensors inputs = {
      {"x", changed(random_tensor({1, 16, 20, 20}, 2), [](double x, int64_t, int64_t i, int64_t j) {
         return i > 4 && i < 12 && j > 5 && j < 15 ? 0 : x;
       })}};
  EXPECT_EQ(std::ranges::count(run_text(text, inputs)[0].floats(), 0), 16 * 5 * 7);
}

TEST(Winograd, LeavesMasksAndCountsExact) {
  const Tensor random = random_tensor({16, 16, 3, 3}, 1);
  const Tensor mask = changed(random_tensor({1, 16, 16, 16}, 2), [](double x, auto...) { return x > 0; });
  for (const Tensor& filter : {changed(random, [](auto...) { return 1; }),
                               changed(random, [](double w, auto...) { return std::round(w * 100) / 64; }),
                               changed(random, [](double w, int64_t channel, int64_t i, int64_t j) {
                                 return channel == 3 && i == 1 && j == 2 ? w : 0;
                               })}) {
    expect_like_reference(convolution_by(filter), "llvm f32 conv", {{{"x", mask}}}, kExact);
  }
}

}  // namespace
}  // namespace pirogue::test
