// The kernels that are generated from `expr`, against `reference`, which interprets the same formulas.

#include "support/text.h"
#include "tests/gpu/gpu.h"
#include "tests/gpu/tables.h"
#include "tests/support/elementwise.h"
#include "tests/support/layers.h"
#include "tests/support/random_fusions.h"

namespace pirogue::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::StartsWith;

class GpuDType : public GpuWith<DType> {
 protected:
  /// One program for all the ops, so that few kernels are compiled.
  static void check_each(const Strings& calls, const std::vector<Tolerance>& tolerances) {
    std::string body;
    Strings results;
    for (const std::string& call : calls) {
      body += fmt::format("{} = {}\n", results.emplace_back(fmt::format("%y{}", results.size())), call);
    }
    const std::string text = program_text(in_dtype("%p: bool[N], %x0: f32[N], %x1: f32[N], %x2: f32[N]", GetParam()),
                                          body + "cf.return " + join(results));
    const Executable fast = compile(text, kGpuBackends);
    ASSERT_THAT(kernel_choices(fast.program()), Each(StartsWith("cuda ")));
    const NamedTensors inputs = crossed(edge_values(GetParam()));
    const std::vector<Tensor> found = fast.run(inputs), expected = compile_plainly(text).run(inputs);
    for (size_t i = 0; i < calls.size(); ++i) EXPECT_THAT(found[i], IsCloseTo(expected[i], tolerances[i])) << calls[i];
  }
};

TEST_P(GpuDType, EveryElementWiseOpMatchesReference) {
  Strings calls;
  std::vector<Tolerance> tolerances;
  for (const std::string& name : elementwise_ops()) {
    const OpDef& def = context().op(name);
    Strings operands;
    for (const DType dtype : operand_dtypes(def, GetParam())) {
      operands.push_back(dtype == GetParam() ? fmt::format("%x{}", operands.size()) : "%p");
    }
    if (operands.empty()) continue;
    calls.push_back(with_attributes(def).insert(name.size(), " " + join(operands)));
    tolerances.push_back(tolerance_of(def, GetParam()));
  }
  check_each(calls, tolerances);
}

TEST_P(GpuDType, CastsToEveryOther) {
  Strings calls;
  for (const DType to : kAllDTypes) {
    if (to != GetParam()) calls.push_back(fmt::format("tensor.cast %x0 {{to = {}}}", to));
  }
  check_each(calls, std::vector(calls.size(), kExact));
}

INSTANTIATE_TEST_SUITE_P(Kernels, GpuDType, testing::ValuesIn(kAllDTypes),
                         [](const auto& row) { return std::string(name_of(row.param)); });

TEST_F(Gpu, ReducesAlongRowsAcrossThemAndWhole) {
  const std::pair<const char*, DType> kinds[] = {
      {"mean", DType::F32}, {"max", DType::BF16}, {"sum", DType::I64}, {"min", DType::Bool}};
  for (const auto& [kind, dtype] : kinds) {
    for (const char* axes : {"1", "0", ""}) {
      const std::string text = one_op_text(fmt::format("tensor.reduce {{kind = \"{}\", axes = [{}]}}", kind, axes),
                                           {fmt::format("{}[N, W]", dtype)});
      EXPECT_THAT(expect_like_plain_run(text, rows_and_columns(text)),
                  ElementsAre(fmt::format("cuda {} reduce", dtype)));
    }
  }
}

TEST_F(Gpu, ReducesATensorOfUnknownRank) {
  const std::string text = one_op_text(R"(tensor.reduce {kind = "prod", axes = [-1]})", {"f64[*]"});
  EXPECT_THAT(expect_like_plain_run(text, {as_operands({random_tensor({3, 5, 9}, 1, DType::F64)})}),
              ElementsAre("cuda f64 reduce"));
}

TEST_F(Gpu, FusesAnArgReduction) {
  for (const char* axis : {"0", "1"}) {
    const std::string text = program_text(
        "%x: f32[N, W]",
        fmt::format("%a = tensor.round %x\n%i = tensor.arg_reduce %a {{kind = \"max\", axis = {}}}\ncf.return %i",
                    axis));
    EXPECT_THAT(expect_like_plain_run(text, with_extremes(rows_and_columns(text))),
                ElementsAre("cuda f32 round + arg_reduce"));
  }
}

TEST_F(Gpu, ReducesSeveralTimesInANormalisation) {
  for (const char* op : {"tensor.softmax %a", "tensor.softmax %a {axis = 0}", "tensor.layer_norm %a, %row, %row"}) {
    const std::string text = program_text("%x: f32[N, W], %row: f32[W]",
                                          fmt::format("%a = tensor.add %x, %row\n%b = {}\ncf.return %a, %b", op));
    EXPECT_THAT(expect_like_plain_run(text, rows_and_columns(text)), ElementsAre(StartsWith("cuda f32 add + reduce")));
  }
}

TEST_F(Gpu, FusesRowsThatAreAlignedAndRowsThatAreNot) {
  const std::string text = program_text("%x: f16[N, W], %row: f16[W], %column: f16[N, 1]", R"(
    %a = tensor.max %x, %row
    %b = tensor.mul %a, %column
    cf.return %b)");
  EXPECT_THAT(expect_like_plain_run(text, rows_and_columns(text), kExact), ElementsAre("cuda f16 max + mul"));
}

TEST_F(Gpu, RandomFusionsMatchThePlainRun) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    const std::string text = random_fusions(seed);
    expect_like_plain_run(text, {random_inputs(text, {{"N", std::array{19, 3, 24}[seed % 3]}})});
  }
}

}  // namespace
}  // namespace pirogue::test
