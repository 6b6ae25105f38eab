#include "support/target.h"

#include <gmock/gmock.h>

#include "tests/support/matchers.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;

TEST(Target, AnUnknownNameListsTheOthers) {
  EXPECT_THAT([] { named_target("riscv"); }, FailsWith("the targets are native, x86-64-v3"));
}

TEST(Target, EachNamesTheFeaturesThatItNeeds) {
  const Strings v3 = required_features(named_target("x86-64-v3")), v4 = required_features(named_target("x86-64-v4"));
  EXPECT_THAT(v3, AllOf(IsSupersetOf({"sse2", "avx2", "fma", "f16c", "bmi2"}), Not(Contains("avx512f"))));
  EXPECT_THAT(v4, AllOf(IsSupersetOf(v3), Contains("avx512vl"), Not(Contains(HasSubstr("vnni")))));
  EXPECT_THAT(required_features(named_target("aarch64")), ElementsAre("neon"));
  EXPECT_THAT(required_features(named_target("aarch64-dotprod")), ElementsAre("neon", "dotprod"));
}

TEST(Target, TheHostHasWhatNativeNeedsAndNothingOfAnotherArchitecture) {
  const CpuTarget native = named_target("native");
  EXPECT_NE(native.host_use, HostUse::AllFeatures);
  EXPECT_THAT(required_features(native), testing::Each(testing::Truly(host_has)));
  EXPECT_NE(host_has("sse2"), host_has("neon"));
  EXPECT_EQ(host_has("avx512f"), native.isa == Isa::Avx512);
  EXPECT_FALSE(host_has("teleportation"));
}

TEST(Target, AScopeEndsWithItsObject) {
  const TargetScope outer(named_target("x86-64-v4"));
  {
    const TargetScope inner(named_target("aarch64"));
    EXPECT_EQ(float_lanes(), 4);
  }
  EXPECT_EQ(float_lanes(), 16);
  EXPECT_NE(cpu_target(), host_target());
}

std::string assembly_for(const std::string& target, const std::string& inputs, const std::string& body) {
  const TargetScope scope(named_target(target));
  const Program program = at_stage(program_text(inputs, body + "\ncf.return %y"), Stage::Kernel);
  return engine_with(kCpuBackends).registry().emitters().at("asm")(program);
}

TEST(Target, DecidesTheInstructionsOnAnyHost) {
  const auto sum_for = [](const std::string& target) {
    return assembly_for(target, "%x: f32[N]", "%y = tensor.add %x, %x");
  };
  EXPECT_THAT(sum_for("x86-64-v3"), AllOf(HasSubstr("%ymm"), Not(HasSubstr("%zmm"))));
  EXPECT_THAT(sum_for("x86-64-v4"), HasSubstr("%zmm"));
  EXPECT_THAT(sum_for("aarch64"), ContainsRegex("fadd\tv[0-9]+\\.4s"));
}

TEST(Target, ArmMultipliesByLane) {
  const std::string floats = constant_line("w", random_tensor({8, 16}, 1)) + "%y = tensor.matmul %x, %w";
  EXPECT_THAT(assembly_for("aarch64", "%x: f32[N, 8]", floats), ContainsRegex("fmla\t[^\n]*\\.s\\[3\\]"));
  const std::string bytes = constant_line("w", Tensor::of_ints(DType::I8, {16, 4}, Ints(64, 3))) +
                            constant_line("zero", i32({}, {0})) + "%y = tensor.integer_matmul %x, %w, %zero, %zero";
  EXPECT_THAT(assembly_for("aarch64-dotprod", "%x: u8[N, 16]", bytes), ContainsRegex("sdot\t[^\n]*\\.4b\\[3\\]"));
  EXPECT_THAT(assembly_for("aarch64", "%x: u8[N, 16]", bytes), AllOf(HasSubstr("smull"), Not(HasSubstr("sdot"))));
}

TEST(Target, ArmConvertsHalvesWithoutACall) {
  for (const char* other : {"f32", "f64", "bf16", "i64"}) {
    const std::string body = fmt::format(
        "%a = tensor.cast %x {{to = {}}}\n%b = tensor.add %a, %z\n"
        "%y = tensor.cast %b {{to = f16}}",
        other);
    EXPECT_THAT(assembly_for("aarch64", fmt::format("%x: f16[N], %z: {}[N]", other), body),
                AllOf(HasSubstr("fcvtl"), Not(HasSubstr("\tbl\t"))));
  }
}

}  // namespace
}  // namespace pirogue::test
