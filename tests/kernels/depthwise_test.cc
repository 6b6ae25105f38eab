#include <gmock/gmock.h>

#include "support/target.h"
#include "tests/support/oracle.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::Contains;

std::string depthwise(const Shape& filter, const std::string& attributes, const std::string& epilogue = "") {
  return program_text(fmt::format("%x: f32[N, {}, H, W]", filter[0]),
                      constant_line("w", random_tensor(filter, 1)) +
                          constant_line("bias", random_tensor({filter[0], 1, 1}, 2)) +
                          constant_line("k", f32({}, {0.75})) +
                          fmt::format("%y = tensor.conv %x, %w {{groups = {}, {}}}\n{}\ncf.return {}", filter[0],
                                      attributes, epilogue, epilogue.empty() ? "%y" : "%out"));
}

std::vector<NamedTensors> ragged_calls(const std::string& text) {
  std::vector<NamedTensors> calls;
  for (const auto& [batch, height, width] : {std::array<int64_t, 3>{2, 7, 9}, {1, 5, 8}, {3, 29, 37}}) {
    calls.push_back(random_inputs(text, {{"N", batch}, {"H", height}, {"W", width}}));
  }
  return calls;
}

void check(const std::string& text, const std::string& kernel) {
  expect_like_reference(text, kernel, ragged_calls(text), {1e-5, 1e-5});
}

TEST(Depthwise, MatchesReferenceForEachWindow) {
  check(depthwise({19, 1, 3, 3}, "strides = [1, 1], pads = [1, 1, 1, 1]"), "llvm f32 conv");
  check(depthwise({32, 1, 5, 5}, "strides = [2, 1], pads = [2, 2, 2, 2]"), "llvm f32 conv");
  check(depthwise({3, 1, 2, 7}, "strides = [3, 2], pads = [4, 0, 0, 9]"), "llvm f32 conv");
  check(depthwise({17, 1, 4, 4}, "strides = [2, 2], same_padding = true"), "llvm f32 conv");
  check(depthwise({2, 1, 1, 1}, "strides = [1, 1]"), "llvm f32 conv");
}

TEST(Depthwise, TakesInTheOpsAfterIt) {
  check(depthwise({19, 1, 3, 3}, "strides = [1, 1]", R"(
    %a = tensor.add %y, %bias
    %b = tensor.sigmoid %a
    %c = tensor.sub %k, %b
    %out = tensor.prelu %c, %bias)"),
        "llvm f32 conv + add + sigmoid + sub + prelu");
}

/// A depthwise layer with an epilogue, and then a 1x1 one with a residual.
std::string separable(const Shape& filter, int64_t outputs, const std::string& strides, DType dtype = DType::F32) {
  return program_text(fmt::format("%x: {}[N, {}, H, W]", dtype, filter[0]),
                      constant_line("w", random_tensor(filter, 1, dtype)) +
                          constant_line("v", random_tensor({outputs, filter[0], 1, 1}, 2, dtype)) +
                          fmt::format(R"(
    %a = tensor.conv %x, %w {{groups = {0}, strides = {1}, same_padding = true}}
    %b = tensor.relu %a
    %c = tensor.conv %b, %v {{strides = [1, 1]}}
    %r = tensor.conv %x, %v {{strides = {1}}}
    %d = tensor.sub %c, %r
    %out = tensor.mul %d, %r
    cf.return %out)",
                                      filter[0], strides));
}

TEST(Separable, MatchesReferenceWithRaggedEdges) {
  for (const auto& [filter, outputs, strides] : {std::tuple<Shape, int64_t, const char*>{{19, 1, 3, 3}, 21, "[1, 1]"},
                                                 {{3, 1, 5, 5}, 64, "[2, 1]"},
                                                 {{270, 1, 3, 2}, 5, "[3, 2]"}}) {
    const std::string text = separable(filter, outputs, strides);
    expect_like_reference(text, "llvm f32 conv + relu + conv + sub + mul", ragged_calls(text), {1e-4, 2e-3});
  }
}

TEST(Separable, MatchesReferenceInAHalfType) {
  if (multiplies_faster(DType::F16)) GTEST_SKIP() << "oneDNN takes the second layer";
  const std::string text = separable({9, 1, 3, 3}, 21, "[1, 1]", DType::F16);
  expect_like_reference(text, "llvm f16 conv + relu + conv + sub + mul", ragged_calls(text), {1e-2, 5e-2});
}

TEST(Separable, KeepsApartLayersWhoseLinkIsReadElsewhere) {
  check(depthwise({8, 1, 3, 3}, "strides = [1, 1]", constant_line("v", random_tensor({8, 8, 1, 1}, 3)) + R"(
    %a = tensor.conv %y, %v {strides = [1, 1]}
    %out = tensor.sub %a, %y)"),
        "llvm f32 conv + sub");
}

TEST(Depthwise, LeavesDilatedAndWideStepsToOneDnn) {
  for (const char* attributes : {"strides = [1, 1], dilations = [2, 1]", "strides = [1, 3]"}) {
    EXPECT_THAT(kernel_choices(at_stage(depthwise({8, 1, 3, 3}, attributes), Stage::Kernel)),
                Contains(kFallback + " f32 conv"));
  }
}

}  // namespace
}  // namespace pirogue::test
