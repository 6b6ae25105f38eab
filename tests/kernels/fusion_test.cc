// Which ops share a kernel, and that the kernel computes what they do.

#include <gmock/gmock.h>

#include "pir/parser.h"
#include "tests/support/op_case.h"
#include "tests/support/oracle.h"
#include "tests/support/random_fusions.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::Lt;
using testing::SizeIs;

constexpr const char* kInputs = "%x: f32[N, W], %y: f32[N, W], %row: f32[W], %p: bool[]";

/// The ops of each kernel, once the program has been seen to give what the plain run does.
Strings kernels_of(const std::string& body) {
  const std::string text = program_text(kInputs, body);
  const Executable fast = compile(text, {"llvm"}, {.threads = 2}), plain = compile_plainly(text);
  for (const auto& [rows, width] : {std::pair{5, 37}, {1, 3}, {301, 259}}) {
    const NamedTensors inputs = random_inputs(text, {{"N", rows}, {"W", width}});
    EXPECT_THAT(fast.run(inputs), AreCloseTo(plain.run(inputs), {1e-4, 1e-5})) << rows << " by " << width;
  }
  Strings choices = kernel_choices(fast.program());
  for (std::string& choice : choices) {
    if (choice.starts_with("llvm ")) choice.erase(0, choice.find(' ', choice.find(' ') + 1) + 1);
  }
  return choices;
}

TEST(Fusion, JoinsADiamond) {
  EXPECT_THAT(kernels_of(R"(
    %a = tensor.add %x, %row
    %b = tensor.exp %a
    %c = tensor.neg %a
    %d = tensor.sub %b, %c
    cf.return %d)"),
              ElementsAre("add + exp + neg + sub"));
}

TEST(Fusion, HasSeveralOutputs) {
  EXPECT_THAT(kernels_of("%c = tensor.abs %x\n%a = tensor.exp %x\n%b = tensor.neg %a\ncf.return %a, %b, %c"),
              ElementsAre("abs + exp + neg"));
}

TEST(Fusion, TakesInMovements) {
  EXPECT_THAT(kernels_of(constant_line("from", i64({1}, {-1})) + constant_line("to", i64({1}, {0})) +
                         constant_line("at", i64({3}, {0, -1, 0})) + R"(
    %a = tensor.concat %x, %y {axis = 1}
    %b = tensor.slice %a, %from, %to {axes = [1], steps = [-2]}
    %c = tensor.gather %b, %at
    %d = tensor.transpose %c {perm = [1, 0]}
    %e = tensor.tanh %d
    cf.return %e)"),
              ElementsAre("concat + slice + gather + tanh + transpose"));
}

TEST(Fusion, TakesInPadding) {
  EXPECT_THAT(kernels_of(R"(
    %a = tensor.exp %x
    %b = paddle.pad %a {paddings = [1, 2, 0, 3], pad_value = 0.5}
    %c = tensor.mul %b, %b
    cf.return %c)"),
              testing::Contains(testing::MatchesRegex("exp.*concat.*concat.*mul")));
}

TEST(Fusion, TakesInAResize) {
  const std::string constants = constant_line("sizes", i64({2}, {7, 50})) + constant_line("scales", f32({2}, {1.5, 0}));
  for (const char* rest : {"{axes = [0, 1]}", "{axes = [1, 0], align_corners = true}", ", %scales {axes = [0, 1]}"}) {
    EXPECT_THAT(
        kernels_of(constants + fmt::format("%a = tensor.resize %x, %sizes {}\n%b = tensor.neg %a\ncf.return %b", rest)),
        ElementsAre("resize + neg"));
  }
}

TEST(Fusion, ReducesATensorWhoseRankOnlyTheCallShows) {
  const std::string text =
      program_text("%x: f32[*]", "%a = tensor.reduce %x {kind = \"max\", axes = [-1]}\ncf.return %a");
  const Executable fast = compile(text), plain = compile_plainly(text);
  ASSERT_THAT(kernel_choices(fast.program()), ElementsAre("llvm f32 reduce"));
  for (const Shape& shape : {Shape{37}, {3, 5, 21}}) {
    const NamedTensors inputs = {{"x", random_tensor(shape, 1)}};
    EXPECT_THAT(fast.run(inputs), AreCloseTo(plain.run(inputs), kExact));
  }
}

TEST(Fusion, TakesInWhatIsAroundReductions) {
  EXPECT_THAT(kernels_of("%a = tensor.mul %x, %y\n%b = tensor.softmax %a\n%c = tensor.neg %b\ncf.return %c"),
              ElementsAre("mul + reduce + sub + exp + reduce + div + neg"));
  EXPECT_THAT(kernels_of("%a = tensor.softmax %x {axis = 0}\ncf.return %a"), SizeIs(1));
  EXPECT_THAT(kernels_of("%a = tensor.add %x, %y\n%b = tensor.layer_norm %a, %row, %row\ncf.return %a, %b"), SizeIs(1));
}

TEST(Fusion, KeepsReductionsOverOtherAxesApart) {
  EXPECT_THAT(kernels_of(R"(
    %rows = tensor.reduce %x {kind = "max", axes = [1]}
    %a = tensor.sub %x, %rows
    %b = tensor.reduce %a {kind = "mean", axes = [0]}
    cf.return %b)"),
              ElementsAre("reduce", "sub + reduce"));
}

TEST(Fusion, ComputesNothingCostlyTwice) {
  EXPECT_THAT(kernels_of("%a = tensor.exp %row\n%b = tensor.add %x, %a\ncf.return %b"), ElementsAre("exp", "add"));
  EXPECT_THAT(kernels_of("%a = tensor.exp %x\n%b = tensor.concat %a, %a\ncf.return %b"), ElementsAre("exp", "concat"));
}

TEST(Fusion, MakesNoCycle) {
  EXPECT_THAT(kernels_of(R"(
    %a = tensor.exp %x
    %b = tensor.matmul %a, %y {transpose_left = true}
    %c = tensor.matmul %y, %b
    %d = tensor.sub %c, %a
    %e = tensor.tanh %d
    %f = tensor.less %e, %e
    cf.return %f)"),
              ElementsAre("exp", "matmul", "matmul", "sub + tanh + less"));
}

TEST(Fusion, MovesNothingIntoARegion) {
  EXPECT_THAT(kernels_of(R"(
    %a = tensor.exp %x
    %r = cf.if %p then {
      %b = tensor.neg %a
      cf.yield %b
    } else { cf.yield %x }
    cf.return %r)"),
              ElementsAre("exp", "neg"));
}

TEST(Fusion, DoesNotGrowWithoutLimit) {
  std::string body = "%v0 = tensor.neg %x\n";
  for (int i = 1; i < 120; ++i) body += fmt::format("%v{} = tensor.{} %v{}, %y\n", i, i % 2 ? "max" : "sub", i - 1);
  const Strings kernels = kernel_choices(at_stage(program_text(kInputs, body + "cf.return %v119"), Stage::Kernel));
  EXPECT_THAT(kernels, testing::AllOf(SizeIs(3), Each(SizeIs(Lt(400)))));
}

TEST(Fusion, FollowsABroadcastThatOnlyTheCallShows) {
  const std::string text = program_text("%x: f32[A, B], %y: f32[C, D]", R"(
    %a = tensor.exp %x
    %b = tensor.mul %a, %y
    %c = tensor.reduce %b {kind = "sum", axes = [1]}
    cf.return %a, %c)");
  const Executable fast = compile(text), plain = compile_plainly(text);
  for (const Shape& s :
       {Shape{5, 21, 5, 21}, {1, 21, 5, 21}, {5, 1, 1, 21}, {5, 21, 1, 1}, {0, 21, 1, 21}, {5, 0, 5, 1}}) {
    const NamedTensors inputs = random_inputs(text, {{"A", s[0]}, {"B", s[1]}, {"C", s[2]}, {"D", s[3]}});
    EXPECT_THAT(fast.run(inputs), AreCloseTo(plain.run(inputs), {1e-4, 1e-5})) << testing::PrintToString(s);
  }
}

TEST(Fusion, FollowsALoneSliceWhoseBoundsMoveTogether) {
  const std::string text = program_text("%x: f32[N, 40], %y: f32[M]", constant_line("three", i64({1}, {3})) + R"(
    %start = tensor.shape %y
    %end = tensor.add %start, %three
    %a = tensor.slice %x, %start, %end {axes = [0], steps = [1]}
    cf.return %a)");
  const Executable fast = compile(text), plain = compile_plainly(text);
  ASSERT_THAT(kernel_choices(fast.program()), testing::Contains("llvm f32 slice"));
  for (const int64_t start : {2, 5}) {
    const NamedTensors inputs = random_inputs(text, {{"N", 10}, {"M", start}});
    EXPECT_THAT(fast.run(inputs), AreCloseTo(plain.run(inputs), kExact));
  }
}

TEST(Fusion, NamesAnIndexThatIsOutOfRange) {
  const Executable model = compile(
      program_text("%x: f32[N, W], %at: i32[K]", "%a = tensor.gather %x, %at\n%b = tensor.exp %a\ncf.return %b"));
  ASSERT_THAT(kernel_choices(model.program()), ElementsAre("llvm f32 gather + exp"));
  const Tensor x = f32({3, 1}, {0, 0, 0});
  EXPECT_THAT([&] { model.run({{"x", x}, {"at", i32({2}, {1, -4})}}); }, FailsWith("-4"));
  EXPECT_THAT(model.run({{"x", x}, {"at", i32({2}, {2, -3})}}), AreCloseTo({f32({2, 1}, {1, 1})}));
}

TEST(Fusion, NamesTheOpWhoseFormulaFails) {
  Engine engine({.backends = Strings{"llvm"}});
  OpDef broken = engine.context().op("tensor.tanh");
  broken.name = "test.broken";
  broken.formula = [](Builder&, const Operation&, const Values&) -> Value* { fail("it has no formula"); };
  engine.context().add(Dialect{.name = "test", .ops = {broken}});
  const std::string rest = "\n%b = test.broken %a\n%c = tensor.neg %b\ncf.return %c";
  for (const std::string& first :
       {std::string("%a = tensor.exp %x"), constant_line("w", counting({4, 4})) + "%a = tensor.matmul %x, %w"}) {
    const auto run = [&] {
      Executable(parse(engine.context(), program_text("%x: f32[N, 4]", first + rest)), engine.registry(), {})
          .run({{"x", counting({2, 4})}});
    };
    EXPECT_THAT(run, FailsWith("test.broken -> b: it has no formula"));
  }
}

TEST(Fusion, RandomProgramsMatchThePlainRun) {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    const std::string text = random_fusions(seed);
    const NamedTensors inputs = random_inputs(text, {{"N", std::array{19, 3, 45}[seed % 3]}});
    ASSERT_THAT(run_text(text, inputs, {"llvm"}, {.threads = 2}),
                AreCloseTo(compile_plainly(text).run(inputs), {1e-4, 1e-5}))
        << text;
  }
}

}  // namespace
}  // namespace pirogue::test
