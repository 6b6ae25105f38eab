// Right answers do not show that the fast ways were taken.

#include "support/tally.h"
#include "tests/gpu/gpu.h"

namespace pirogue::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

class GpuTallies : public Gpu {
 protected:
  /// What is added by compiling `text`, and running it three times.
  static std::map<std::string, int64_t> tallies_of(const std::string& text, const NamedTensors& inputs) {
    auto before = tallies();
    expect_like_plain_run(text, {inputs});
    auto added = tallies();
    for (auto& [event, count] : added) count -= before[event];
    std::erase_if(added, [](const auto& entry) { return entry.second == 0; });
    return added;
  }
};

TEST_F(GpuTallies, ANetworkBecomesOneGraphWithNoFallback) {
  const std::string text =
      program_text("%x: f32[N, H, W, 16]", constant_line("w", random_tensor({16, 16, 3, 3}, 1)) +
                                               constant_line("d", random_tensor({16, 1, 3, 3}, 2)) +
                                               constant_line("m", random_tensor({16, 8}, 3)) + R"(
    %a = tensor.conv %x, %w {strides = [1, 1], layout = "nhwc"}
    %b = tensor.relu %a
    %c = tensor.conv %b, %d {strides = [2, 2], groups = 16, layout = "nhwc"}
    %e = tensor.matmul %c, %m
    %y = tensor.softmax %e {axis = 3}
    cf.return %y)");
  EXPECT_THAT(tallies_of(text, {{"x", random_tensor({2, 12, 12, 16}, 4)}}), ElementsAre(Pair("graph made", 1)));
}

TEST_F(GpuTallies, ALoopBecomesAConditionalNode) {
  const std::string text = program_text("%n: i64[], %x: f32[N, N]",
                                        constant_line("zero", i64({}, {0})) + constant_line("one", i64({}, {1})) + R"(
    %starts = tensor.less %zero, %n
    %count, %last = cf.while %starts, %zero, %x do(%i: i64[], %h: f32[N, N]) {
      %a = tensor.matmul %h, %x
      %next = tensor.tanh %a
      %j = tensor.add %i, %one
      %again = tensor.less %j, %n
      cf.yield %again, %j, %next
    }
    cf.return %last)");
  const auto added = tallies_of(text, {{"n", i64({}, {5})}, {"x", random_tensor({4, 4}, 1)}});
  EXPECT_THAT(added, testing::Contains(Pair("conditional node made", testing::Ge(1))));
  EXPECT_THAT(added, testing::Not(testing::Contains(testing::Key(HasSubstr("fallback")))));
}

TEST_F(GpuTallies, AttentionAndThePoolingOfLevelsStayOnTheDevice) {
  const std::string text = program_text("%x: u8[N, H, W, 16], %q: f32[N, 2, S, 8]", R"(
    %pooled = tensor.pool %x {kind = "max", kernel = [2, 2], strides = [2, 2], layout = "nhwc"}
    %attended = tensor.attention %q, %q, %q
    cf.return %pooled, %attended)");
  const NamedTensors inputs = {{"x", random_tensor({2, 6, 6, 16}, 1, DType::U8)},
                               {"q", random_tensor({2, 2, 5, 8}, 2)}};
  EXPECT_THAT(tallies_of(text, inputs), testing::Each(Pair("graph made", testing::Ge(1))));
}

TEST_F(GpuTallies, AViewCrossesAfterItsOperandHas) {
  const std::string text = program_text("%x: f32[N], %n: i64[]", R"(
    %scale = tensor.cast %n {to = f32}
    %view = tensor.unsqueeze %scale {axes = [0]}
    %a = tensor.mul %x, %scale
    %b = tensor.reduce %a {kind = "sum"}
    %c = tensor.concat %b, %view, %a {axis = 0}
    cf.return %b, %c)");
  EXPECT_THAT(tallies_of(text, {{"x", counting({3})}, {"n", i64({}, {2})}}),
              testing::Not(testing::Contains(testing::Key(HasSubstr("fallback")))));
}

TEST_F(GpuTallies, AnOpOnTheHostIsCountedWithItsReason) {
  const std::string text = program_text("%x: f32[N, N]", "%a = tensor.tanh %x\n%y = tensor.inverse %a\ncf.return %y");
  EXPECT_THAT(tallies_of(text, {{"x", f32({2, 2}, {1, 0, 0, 2})}}),
              ElementsAre(Pair("fallback: run on the host: the device has no kernel for tensor.inverse in f32", 1)));
}

}  // namespace
}  // namespace pirogue::test
