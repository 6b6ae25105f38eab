#include <gmock/gmock.h>

#include <cmath>

#include "pir/parser.h"
#include "pir/printer.h"
#include "tests/support/matchers.h"
#include "tests/support/random_program.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::ElementsAre;

std::string paddle_text() {
  return program_text("%x: f32[N, 3, H, W] declared [-1, 3, 8, 8], %p: bool[]",
                      constant_line("w", random_tensor({4, 3, 3, 3}, 1)) + R"(
    %c = paddle.conv2d %x, %w {strides = [2, 2], paddings = [1, 1]}
    %r = cf.if %p then {
      %s = paddle.scale %c {scale = 0.1, bias = -2.0}
      cf.yield %s
    } else { cf.yield %c }
    %shape = paddle.shape %r
    %y = paddle.softmax %r {axis = 1}
    cf.return %y, %shape)");
}

void expect_round_trip(const Program& program) {
  const PrintedProgram first = print(program);
  const auto weights = [&](const std::string& key, const Type&) { return first.weights.at(key); };
  EXPECT_EQ(text_of(parse(program.context(), first.text, weights)), first.text);
}

class EveryStage : public testing::TestWithParam<Stage> {};

TEST_P(EveryStage, PaddleOpsPrintAndParseBack) { expect_round_trip(at_stage(paddle_text(), GetParam())); }

TEST_P(EveryStage, RandomProgramsPrintAndParseBack) {
  for (uint64_t seed = 0; seed < 10; ++seed) expect_round_trip(at_stage(random_program(seed), GetParam()));
}

INSTANTIATE_TEST_SUITE_P(TextForm, EveryStage,
                         testing::Values(Stage::Paddle, Stage::Tensor, Stage::Kernel, Stage::Plan),
                         [](const auto& row) { return std::string(kStageNames[static_cast<size_t>(row.param)]); });

TEST(TextForm, OddNamesStayText) {
  for (const char* name :
       {"a/b@GRAD", "\"}\n cf.return // ", "back\\slash", "0", "x#1", "{}", "变量", "\xFF\x01", "x"}) {
    Program program = parse_text(program_text("%x: f32[1]", "%y = tensor.exp %x\ncf.return %y"));
    program.outputs()[0]->set_name(name);
    program.outputs()[0]->producer()->set_origin(name);
    program.set_output_names({name});
    const Program back = parse_text(text_of(program));
    EXPECT_EQ(back.outputs()[0]->name(), name);
    EXPECT_EQ(back.outputs()[0]->producer()->origin(), name);
    EXPECT_THAT(back.output_names(), ElementsAre(name));
  }
}

TEST(TextForm, NumbersReadBackExactly) {
  for (const Tensor& value : {f32({7}, {0.1, -0.0, 1e-45, 3.4028234e38, INFINITY, -INFINITY, NAN}),
                              Tensor::of_floats(DType::F64, {2}, {0.1, 5e-324}), random_tensor({8}, 1, DType::F16),
                              i64({2}, {INT64_MIN, INT64_MAX}), Tensor::of_ints(DType::U64, {}, {-1}), f32({0}, {})}) {
    Program program = parse_text(program_text("", constant_line("c", value) + "cf.return %c"));
    program.outputs()[0]->producer()->set_attr("value", value);
    const Program back = parse_text(text_of(program));
    EXPECT_THAT(back.outputs()[0]->constant()->load(), IsCloseTo(value, kExact));
  }
}

TEST(TextForm, TakesAByteOrderMarkAnyLineEndAndComments) {
  for (const std::string end : {"\r\n", "\r"}) {
    std::string text = "\xEF\xBB\xBF// saved elsewhere" + end;
    for (const char letter : paddle_text()) text += letter == '\n' ? end : std::string(1, letter);
    EXPECT_TRUE(looks_like_program_text(text));
    EXPECT_EQ(text_of(parse_text(text)), text_of(parse_text(paddle_text())));
  }
}

TEST(TextForm, RefusesANewerVersion) {
  const std::string header = fmt::format("pir {}\n", kFormatVersion + 1);
  EXPECT_THAT([&] { parse_text(header); }, FailsWith(fmt::format("format version {}, and", kFormatVersion + 1)));
}

TEST(TextForm, ErrorsNameTheirLine) {
  const std::pair<std::string, std::string> cases[] = {
      {"%b = tensor.nope %a", "unknown op \"tensor.nope\""},
      {"%b = tensor.exp %z", "%z is not defined here"},
      {"%a = tensor.exp %x", "%a is defined twice"},
      {"%b = tensor.add %a", "tensor.add: takes 2 operands, found 1"},
      {"%b = tensor.exp %a {axis = 1}", "tensor.exp: has no attribute \"axis\""},
      {"%b = tensor.cast %a", "tensor.cast: needs the attribute to"},
      {"%b = tensor.softmax %a {axis = \"x\"}", "tensor.softmax: attribute axis: expected an integer"},
      {"%b = tensor.exp %a : f32[3]", "tensor.exp: result 0 is f32[2], not f32[3]"},
      {"%b = tensor.exp %a : f8[2]", "unknown dtype \"f8\""},
      {"%b, %c = tensor.exp %a", "tensor.exp: gives 1 results, not 2"},
      {"%b = tensor.exp %a from \"open", "a string is not closed"},
      {"%b tensor.exp %a", "expected \"=\""},
  };
  for (const auto& row : cases) {
    const std::string text = program_text("%x: f32[2]", "%a = tensor.exp %x\n" + row.first + "\ncf.return %a");
    EXPECT_THAT([&] { parse_text(text); }, FailsWith("line 4: " + row.second));
  }
}

TEST(TextForm, RefusesATextThatIsCutAnywhere) {
  const std::string text = text_of(at_stage(paddle_text(), Stage::Plan));
  for (size_t size = 0; size + 1 < text.size(); size += 3) {
    ASSERT_THAT([&] { parse_text(text.substr(0, size)); }, FailsWith("line ")) << size;
  }
}

TEST(TextForm, RefusesEndlessNesting) {
  std::string regions;
  for (int i = 0; i < 10000; ++i) regions += "cf.if %p then {\n";
  EXPECT_THAT([&] { parse_text(program_text("%p: bool[]", regions + "cf.return")); }, FailsWith("limit of 64"));
  EXPECT_THAT([] { parse_text("pir 1 program(%x: f32[" + std::string(10000, '(')); }, FailsWith("limit of 64"));
}

}  // namespace
}  // namespace pirogue::test
