#include <gmock/gmock.h>

#include "tests/support/oracle.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::Contains;

std::string depthwise(const Shape& filter, const std::string& attributes, const std::string& tail = "") {
  return program_text(fmt::format("%x: f32[N, {}, H, W]", filter[0]),
                      constant_line("w", random_tensor(filter, 1)) +
                          constant_line("bias", random_tensor({filter[0], 1, 1}, 2)) +
                          constant_line("k", f32({}, {0.75})) +
                          fmt::format("%y = tensor.conv %x, %w {{groups = {}, {}}}\n{}\ncf.return {}", filter[0],
                                      attributes, tail, tail.empty() ? "%y" : "%out"));
}

void check(const std::string& text, const std::string& kernel) {
  std::vector<NamedTensors> calls;
  for (const auto& [batch, height, width] : {std::array<int64_t, 3>{2, 7, 9}, {1, 5, 8}, {3, 29, 37}}) {
    calls.push_back(random_inputs(text, {{"N", batch}, {"H", height}, {"W", width}}));
  }
  expect_like_reference(text, kernel, calls, {1e-5, 1e-5});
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

TEST(Depthwise, LeavesDilatedAndWideStepsToOneDnn) {
  for (const char* attributes : {"strides = [1, 1], dilations = [2, 1]", "strides = [1, 3]"}) {
    EXPECT_THAT(kernel_choices(at_stage(depthwise({8, 1, 3, 3}, attributes), Stage::Kernel)),
                Contains("onednn f32 conv"));
  }
}

}  // namespace
}  // namespace pirogue::test
