#include "dialects/tensor/epilogue.h"

#include <gmock/gmock.h>

#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using tensor::Epilogue;
using testing::ElementsAre;
using enum Epilogue::OperandKind;

Program after_matmul(const std::string& ops) {
  return parse_text(program_text("%x: f32[N, 4], %skip: f32[N, 3], %vector: f32[3], %column: f32[N, 1]",
                                 constant_line("w", counting({4, 3})) + constant_line("bias", counting({3})) +
                                     constant_line("two", f32({}, {2})) + "%acc = tensor.matmul %x, %w\n" + ops));
}

std::vector<Operation*> longest(const Program& program) {
  return Epilogue::match(*value_named(program, "acc")->producer(), [](auto&&...) { return true; });
}

TEST(Epilogue, ClassifiesItsOperands) {
  const Program program = after_matmul(R"(
    %a = tensor.add %bias, %acc
    %b = tensor.add %a, %skip
    %c = tensor.mul %b, %two
    %d = tensor.mul %c, %vector
    %e = tensor.add %d, %bias
    %f = tensor.add %e, %column
    cf.return %f)");
  const auto value = [&](const char* name) { return value_named(program, name); };
  const Epilogue epilogue(longest(program));
  EXPECT_EQ(epilogue.result(), value("e"));
  EXPECT_THAT(epilogue.operands(), ElementsAre(value("bias"), value("two"), value("vector"), value("skip")));
  for (const auto& [name, kind] :
       {std::pair{"a", Internal}, {"two", Scalar}, {"bias", PerChannel}, {"vector", PerChannel}, {"skip", Full}}) {
    EXPECT_EQ(epilogue.kind_of(value(name)), kind) << name;
  }
  EXPECT_EQ(epilogue.kind_of(value("column")), std::nullopt);
  EXPECT_EQ(epilogue.bias_of(*value("a")->producer()), value("bias"));
  EXPECT_EQ(epilogue.bias_of(*value("e")->producer()), nullptr);
}

TEST(Epilogue, EndsWhereOnlyItsLastResultIsRead) {
  const std::string diamond = "%a = tensor.exp %acc\n%b = tensor.tanh %a\n%c = tensor.mul %a, %b\n";
  EXPECT_EQ(longest(after_matmul(diamond + "cf.return %c")).size(), 4);
  EXPECT_EQ(longest(after_matmul(diamond + "cf.return %c, %b")).size(), 2);
  EXPECT_EQ(longest(after_matmul("%a = tensor.less %acc, %two\ncf.return %a")).size(), 1);
}

TEST(Epilogue, EndsWhereThePredicateRefuses) {
  const Program program =
      after_matmul("%a = tensor.exp %acc\n%b = tensor.tanh %a\n%c = tensor.mul %a, %b\ncf.return %c");
  const auto is_chained = [](const Epilogue& so_far, const Operation& op) { return so_far.is_chained(op); };
  EXPECT_EQ(Epilogue::match(*value_named(program, "acc")->producer(), is_chained).size(), 2);
}

}  // namespace
}  // namespace pirogue::test
