#include <gmock/gmock.h>

#include "tests/support/op_case.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::SizeIs;
using testing::StartsWith;

Strings choices(const std::string& text, const Strings& backends = kCpuBackends) {
  return kernel_choices(at_stage(text, Stage::Kernel, backends));
}

TEST(OpToKernel, ChoosesByDtype) {
  EXPECT_THAT(choices(one_op_text("tensor.matmul", {"f32[N, N]", "f32[N, N]"})), ElementsAre("llvm f32 matmul"));
  EXPECT_THAT(choices(one_op_text("tensor.matmul", {"f64[N, N]", "f64[N, N]"})), ElementsAre("reference f64 matmul"));
  EXPECT_THAT(choices(one_op_text("tensor.neg", {"i64[N]"})), ElementsAre("llvm i64 neg"));
  EXPECT_THAT(choices(one_op_text("tensor.neg", {"f16[N]"})), ElementsAre("llvm f16 neg"));
  EXPECT_THAT(choices(one_op_text("tensor.matmul", {"bf16[N, N]", "bf16[N, N]"})),
              ElementsAre(kFallback + " bf16 matmul"));
}

TEST(OpToKernel, GoesIntoRegionsWithTheBackEndsAskedFor) {
  const std::string text = program_text("%x: f32[N, N], %p: bool[]", R"(
    %r = cf.while %p, %x do(%a: f32[N, N]) {
      %b = cf.if %p then {
        %c = tensor.matmul %a, %x
        %d = tensor.relu %c
        cf.yield %d
      } else {
        %e = tensor.exp %a
        %f = tensor.neg %e
        cf.yield %f
      }
      cf.yield %p, %b
    }
    cf.return %r)");
  EXPECT_THAT(choices(text), ElementsAre("llvm f32 matmul", "llvm f32 relu", "llvm f32 exp + neg"));
  EXPECT_THAT(choices(text, {kFallback}),
              ElementsAre(kFallback + " f32 matmul", "reference f32 relu", "reference f32 exp", "reference f32 neg"));
  EXPECT_THAT(choices(text, kReference), AllOf(SizeIs(4), Each(StartsWith("reference f32"))));
}

TEST(OpToKernel, ExpandsACompositeThatNoFastKernelTakes) {
  const std::string text = one_op_text("tensor.softmax", {"f32[N, W]"});
  EXPECT_THAT(choices(text, {"llvm"}), ElementsAre("llvm f32 reduce + sub + exp + reduce + div"));
  EXPECT_THAT(choices(text, kReference), ElementsAre("reference f32 softmax"));
}

TEST(OpToKernel, FusesANormalisationThatHasElementWiseNeighbours) {
  const std::string text = program_text("%x: f32[N, W]", "%a = tensor.neg %x\n%b = tensor.softmax %a\ncf.return %b");
  EXPECT_THAT(choices(text), ElementsAre("llvm f32 neg + reduce + sub + exp + reduce + div"));
}

TEST(OpToKernel, KeepsChannelsLastBetweenLayers) {
  const std::string text = program_text("%x: f32[N, 4, H, W], %w: f32[4, 4, 3, 3]", R"(
    %a = tensor.conv %x, %w {strides = [1, 1]}
    %b = tensor.sin %a
    %c = tensor.pool %b {kind = "max", kernel = [2, 2], strides = [2, 2]}
    cf.return %c)");
  EXPECT_THAT(choices(text), ElementsAre("llvm f32 transpose", kFallback + " f32 conv", "llvm f32 sin", "llvm f32 pool",
                                         "llvm f32 transpose"));
}

TEST(OpToKernel, ChoosesAnewForAProgramPlannedElsewhere) {
  const std::string planned = text_of(at_stage(one_op_text("tensor.matmul", {"f32[N, N]", "f32[N, N]"}), Stage::Plan));
  EXPECT_THAT(choices(planned, kReference), ElementsAre("reference f32 matmul"));
}

}  // namespace
}  // namespace pirogue::test
