// The composites that `simplify` expands.

#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/matchers.h"
#include "tests/support/op_case.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::Contains;
using testing::Not;

std::vector<OpCase> known_answers() {
  const Tensor grid = f32({2, 3}, {1, 2, 3, 4, 5, 6});
  return {
      {"Trunc", "tensor.trunc", {f32({4}, {-1.5, 2.5, INFINITY, NAN})}, {f32({4}, {-1, 2, INFINITY, NAN})}},
      {"Asin", "tensor.asin", {f32({3}, {0, 1, 2})}, {f32({3}, {0, M_PI / 2, NAN})}},
      {"FmodOfFloats", "tensor.fmod", {f32({2}, {-5.5, 5.5}), f32({}, {-2})}, {f32({2}, {-1.5, 1.5})}},
      {"FmodOfIntegers", "tensor.fmod", {i64({2}, {-5, 5}), i64({}, {-3})}, {i64({2}, {-2, 2})}},
      {"Ravel", "tensor.ravel_indices", {grid, i64({2, 1}, {1, 0}), i64({2}, {-1, 1})}, {i64({2, 2}, {5, 4, 2, 1})}},
      {"GatherElements", "tensor.gather_elements {axis = 1}", {grid, i64({2, 1}, {-1, 0})}, {f32({2, 1}, {3, 4})}},
      {"GatherNoElements", "tensor.gather_elements", {grid, i64({0, 3}, {})}, {f32({0, 3}, {})}},
      {"ScatterElements",
       "tensor.scatter_elements {kind = \"sum\"}",
       {grid, i64({1, 2}, {1, 0}), grid},
       {f32({2, 3}, {1, 4, 3, 5, 5, 6})}},
      {"MaxPoolTakesTheFirstOfEqualsAndTheLastNan",
       "tensor.max_pool_with_indices {kernel = [2], strides = [2], pads = [0, 1]}",
       {f32({1, 1, 5}, {7, 7, NAN, NAN, -INFINITY})},
       {f32({1, 1, 3}, {7, NAN, -INFINITY}), i64({1, 1, 3}, {0, 3, 4})}},
      {"DilatedMaxPool",
       "tensor.max_pool_with_indices {kernel = [2], strides = [2], dilations = [2], round_up = true}",
       {f32({1, 1, 4}, {1, 9, 2, 8})},
       {f32({1, 1, 2}, {2, 2}), i64({1, 1, 2}, {2, 2})}},
  };
}

class Composite : public testing::TestWithParam<OpCase> {};

TEST_P(Composite, GivesTheKnownAnswerAndIsGoneAfterTheFirstSimplify) {
  const OpCase& row = GetParam();
  EXPECT_THAT(run_text(row.text(), as_operands(row.operands)), AreCloseTo(row.results));
  EXPECT_THAT(compile_plainly(row.text()).run(as_operands(row.operands)), AreCloseTo(row.results));
  EXPECT_THAT(op_names(after_passes(row.text(), {"simplify"})), Not(Contains(row.op.substr(0, row.op.find(' ')))));
}

INSTANTIATE_TEST_SUITE_P(Ops, Composite, testing::ValuesIn(known_answers()), ByName());

TEST(TensorOps, NameTheirOperandsAndSayWhatTheyMean) {
  for (const auto& [name, def] : context().ops()) {
    if (def.dialect() != "tensor") continue;
    EXPECT_FALSE(def.summary.empty()) << name;
    EXPECT_EQ(def.operand_names.size(),
              def.operands.max == Arity::kAny ? std::max<size_t>(def.operands.min, 1) : def.operands.max)
        << name;
  }
}

TEST(Composites, CheckEachCoordinateOnItsOwnAxis) {
  const Executable gather = compile(one_op_text("tensor.gather_elements {axis = 1}", {"f32[N, 3]", "i64[M, 1]"}));
  const Tensor grid = f32({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT([&] { gather.run(as_operands({grid, i64({1, 1}, {3})})); }, FailsWith("index 3 is out of range"));
  EXPECT_THAT([&] { gather.run(as_operands({grid, i64({3, 1}, {0, 0, 0})})); }, FailsWith("index 2 is out of range"));
}

TEST(Composites, MaskedAttentionIsFusedInARegionAndAgreesWithItsExpansionOnNan) {
  const std::string text =
      program_text("%q: f32[N, 2], %k: f32[M, 2], %v: f32[M, 1], %s: f32[], %m: f32[N, M], %p: bool[]", R"(
    %y = cf.if %p then {
      %a, %log_sum_exp = tensor.masked_attention %q, %k, %v, %s, %m {causal = true}
      cf.yield %a
    } else { cf.yield %v }
    cf.return %y)");
  EXPECT_THAT(op_names(at_stage(text, Stage::Tensor)), Contains("tensor.attention"));
  const Executable fused = compile(text), plain = compile_plainly(text);
  const NamedTensors finite = {{"q", f32({2, 2}, {1, 2, 3, 4})},
                               {"k", f32({2, 2}, {1, 0, 0, 1})},
                               {"v", f32({2, 1}, {5, 7})},
                               {"s", f32({}, {0.5})},
                               {"m", f32({2, 2}, {-INFINITY, 0, 0, 1})},
                               {"p", Tensor::of_ints(DType::Bool, {}, {1})}};
  const std::vector<NamedTensors> changes = {
      {},
      {{"k", f32({2, 2}, {1, 0, NAN, 1})}},
      {{"q", f32({2, 2}, {NAN, 2, 3, 4})}},
      {{"q", f32({2, 2}, {1, 2, -INFINITY, -INFINITY})}, {"k", f32({2, 2}, {1, 1, 1, 1})}},
      {{"v", f32({2, 1}, {5, INFINITY})}},
      {{"k", f32({0, 2}, {})}, {"v", f32({0, 1}, {})}, {"m", f32({2, 0}, {})}},
  };
  for (NamedTensors inputs : changes) {
    inputs.insert(finite.begin(), finite.end());
    EXPECT_THAT(fused.run(inputs), AreCloseTo(plain.run(inputs)));
  }
}

}  // namespace
}  // namespace pirogue::test
