// Every shader, in each of its variants, against `reference`.

#include <cfloat>

#include "support/text.h"
#include "tests/support/elementwise.h"
#include "tests/support/layers.h"
#include "tests/support/long_sums.h"
#include "tests/support/random_fusions.h"
#include "tests/vulkan/vulkan.h"

namespace pirogue::test {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::StartsWith;

/// In f16 each product is rounded too.
Tolerance products_in(DType dtype) { return dtype == DType::F16 ? Tolerance{0x1p-10, 0x1p-8} : sums_in(dtype); }

using VulkanKernels = Vulkan;
using VulkanLayer = VulkanWith<Layer>;

TEST_P(VulkanLayer, MatchesReferenceInEachVariant) {
  const Layer& layer = GetParam();
  for (const DType dtype : kGpuFloats) {
    const std::string text =
        one_op_text(layer.op, {in_dtype(layer.input, dtype), Type::of_shape(dtype, layer.weights).str()});
    expect_like_reference(text, fmt::format("vulkan {} {}", dtype, short_name_in(layer.op)), two_shapes(text),
                          products_in(dtype));
  }
  check_with_constant_weights(layer, "vulkan");
}

INSTANTIATE_TEST_SUITE_P(Kernels, VulkanLayer, testing::ValuesIn(layers()), ByName());

using VulkanPooling = VulkanWith<SingleOp>;

TEST_P(VulkanPooling, MatchesReferenceInEachVariant) {
  for (const DType dtype : kGpuFloats) {
    const std::string text = one_op_text(GetParam().op, {in_dtype(GetParam().operands[0], dtype)});
    expect_like_reference(text, fmt::format("vulkan {} pool", dtype), with_extremes(two_shapes(text)), sums_in(dtype));
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, VulkanPooling, testing::ValuesIn(poolings()), ByName());

TEST_F(VulkanKernels, AConvolutionWithZeroWeightsAndNoBiasGivesZerosOverWhatItsOutputHeld) {
  for (const DType dtype : kGpuFloats) {
    for (const int64_t groups : {1, 3}) {
      const Shape image = {1, 5, 7, 3}, filter = {3, 3 / groups, 3, 3};
      const Executable model = compile(
          one_op_text(
              fmt::format(R"(tensor.conv {{strides = [1, 1], same_padding = true, layout = "nhwc", groups = {}}})",
                          groups),
              {Type::of_shape(dtype, image).str(), Type::of_shape(dtype, filter).str()}),
          kVulkan);
      const auto filled = [&](const Shape& shape, double x) {
        return Tensor::of_floats(dtype, shape, Floats(element_count(shape), x));
      };
      model.run(as_operands({filled(image, NAN), filled(filter, 1)}));
      EXPECT_THAT(model.run(as_operands({random_tensor(image, 1, dtype), filled(filter, 0)})),
                  AreCloseTo({filled(image, 0)}, kExact));
    }
  }
}

TEST_F(VulkanKernels, FusesAnEpilogueOfNumbersChannelsAndAResidual) {
  const std::pair<std::string, Shape> heads[] = {
      {R"(tensor.conv %x, %w {strides = [1, 1], layout = "nhwc"})", {37, 37, 1, 1}},
      {R"(tensor.conv %x, %w {strides = [1, 1], pads = [2, 0, 1, 1], groups = 37, layout = "nhwc"})", {37, 1, 3, 3}},
      {R"(tensor.conv_transpose %x, %w {strides = [1, 1], layout = "nhwc"})", {37, 37, 1, 1}},
      {"tensor.matmul %x, %w", {37, 37}}};
  for (const auto& [head, weights] : heads) {
    const DType dtype = weights[1] == 1 ? DType::F16 : DType::F32;
    const std::string text = program_text(
        in_dtype("%x: f32[N, H, W, 37]", dtype),
        constant_line("w", random_tensor(weights, 1, dtype)) + constant_line("bias", random_tensor({37}, 2, dtype)) +
            constant_line("top", Tensor::of_floats(dtype, {}, {0.75})) + "%y = " + head + R"(
      %a = tensor.add %bias, %y
      %b = tensor.sub %x, %a
      %c = tensor.tanh %b
      %d = tensor.min %c, %top
      cf.return %d)");
    expect_like_reference(text, fmt::format("vulkan {} {} + add + sub + tanh + min", dtype, short_name_in(head)),
                          two_shapes(text), products_in(dtype));
  }
}

TEST_F(VulkanKernels, LongSumsDoNotDrift) {
  for (const LongSumCase& sum : long_sums()) {
    SCOPED_TRACE(sum.name);
    expect_no_drift(sum, kVulkan, 50'000);
  }
}

TEST_F(VulkanKernels, SumsOfF16AreKeptInF32) {
  const auto ones = [](const Shape& shape) { return Tensor::of_floats(DType::F16, shape, Floats(5000, 1)); };
  const Tensor total = Tensor::of_floats(DType::F16, {1, 1}, {5000});
  EXPECT_THAT(run_text(one_op_text("tensor.matmul", {"f16[N, W]", "f16[W, H]"}),
                       as_operands({ones({1, 5000}), ones({5000, 1})}), kVulkan),
              AreCloseTo({total}, kExact));
}

TEST_F(VulkanKernels, MultipliesBatchesThatBroadcastBothWays) {
  const std::string text = one_op_text("tensor.matmul {transpose_left = true}", {"f32[N, 1, 7, W]", "f32[1, H, 7, 3]"});
  expect_like_reference(text, "vulkan f32 matmul", two_shapes(text), kReorderedSums);
}

using VulkanLoneOp = VulkanWith<LoneOp>;

TEST_P(VulkanLoneOp, MatchesReferenceInEachVariant) {
  LoneOp row = GetParam();
  const Tensor first = row.operands[0];
  const auto is = [&](const char* name) { return short_name_in(row.op) == name; };
  const bool has_variants = (is("resize") || is("interpolate") || is("arg_reduce")) && is_float(first.dtype());
  const bool is_on_host =
      is("scatter") || is("one_hot") || is("gather") || ((is("resize") || is("arg_reduce")) && !has_variants);
  for (const DType dtype :
       has_variants ? std::vector(kGpuFloats.begin(), kGpuFloats.end()) : std::vector{first.dtype()}) {
    if (has_variants) row.operands[0] = Tensor::of_floats(dtype, first.shape(), first.floats());
    EXPECT_THAT(expect_like_plain_run(text_of(row), {as_operands(row.operands)}, sums_in(dtype)),
                ElementsAre(StartsWith(is_on_host ? "reference " : "vulkan ")));
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, VulkanLoneOp, testing::ValuesIn(lone_ops()), ByName());

TEST_F(VulkanKernels, GathersWhereTheRankIsKnown) {
  const std::vector<Tensor> cases[] = {{random_tensor({3, 5, 7}, 1, DType::F16), i64({2, 3}, {4, 0, -1, 2, 0, 0})},
                                       {random_tensor({3, 7}, 2, DType::U8), i32({2}, {6, -7})}};
  for (const auto& operands : cases) {
    const std::string text =
        OpCase{.op = "tensor.gather {axis = 1}", .operands = operands, .results = {operands[0]}}.text();
    EXPECT_THAT(expect_like_plain_run(text, {as_operands(operands)}, kExact), ElementsAre(StartsWith("vulkan ")));
  }
}

/// A device may take a denormal for zero, and divide roughly by more than 2^126.
Tensor values_that_vulkan_defines(DType dtype) {
  if (!is_float(dtype) || dtype == DType::F16) return edge_values(dtype);
  Floats values = edge_values(dtype).floats();
  std::erase_if(values, [](double x) { return x != 0 && std::abs(x) < 1e-30; });
  for (double& x : values) x = std::isfinite(x) ? std::clamp(x, -1e30, 1e30) : x;
  return Tensor::of_floats(dtype, {std::ssize(values)}, values);
}

class VulkanDType : public VulkanWith<DType> {
 protected:
  /// One program for all the ops, so that few shaders are compiled.
  static void check_each(const Strings& calls, const std::vector<Tolerance>& tolerances) {
    std::string body;
    Strings results;
    for (const std::string& call : calls) {
      body += fmt::format("{} = {}\n", results.emplace_back(fmt::format("%y{}", results.size())), call);
    }
    const std::string text = program_text(in_dtype("%p: bool[N], %x0: f32[N], %x1: f32[N], %x2: f32[N]", GetParam()),
                                          body + "cf.return " + join(results));
    const Executable fast = compile(text, kVulkan);
    ASSERT_THAT(kernel_choices(fast.program()), Each(StartsWith("vulkan ")));
    const NamedTensors inputs = crossed(values_that_vulkan_defines(GetParam()));
    testing::internal::CaptureStderr();
    const std::vector<Tensor> found = fast.run(inputs), expected = compile_plainly(text).run(inputs);
    // Or the CPU has stood in for a shader.
    EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
    for (size_t i = 0; i < calls.size(); ++i) EXPECT_THAT(found[i], IsCloseTo(expected[i], tolerances[i])) << calls[i];
  }
};

TEST_P(VulkanDType, EveryElementWiseOpMatchesReference) {
  // So that one shader has no more than 16 bindings.
  constexpr size_t kAtOnce = 12;
  const Strings in_f64 = {"tensor.add",   "tensor.mul",  "tensor.div",   "tensor.sqrt",
                          "tensor.floor", "tensor.less", "tensor.select"};
  Strings calls;
  std::vector<Tolerance> tolerances;
  for (const std::string& name : elementwise_ops()) {
    const OpDef& def = context().op(name);
    Strings operands;
    for (const DType dtype : operand_dtypes(def, GetParam())) {
      operands.push_back(dtype == GetParam() ? fmt::format("%x{}", operands.size()) : "%p");
    }
    if (operands.empty() || (GetParam() == DType::F64 && std::ranges::count(in_f64, name) == 0)) continue;
    if (calls.size() == kAtOnce) check_each(std::exchange(calls, {}), std::exchange(tolerances, {}));
    calls.push_back(with_attributes(def).insert(name.size(), " " + join(operands)));
    const Tolerance usual = tolerance_of(def, GetParam());
    tolerances.push_back({std::max(usual.relative, name == "tensor.pow" ? 3e-5 : 0), std::max(usual.absolute, 1e-35)});
  }
  check_each(calls, tolerances);
}

TEST_P(VulkanDType, CastsToEveryOther) {
  Strings calls;
  for (const DType to : kAllDTypes) {
    if (to != GetParam()) calls.push_back(fmt::format("tensor.cast %x0 {{to = {}}}", to));
  }
  check_each(calls, std::vector(calls.size(), kExact));
}

INSTANTIATE_TEST_SUITE_P(Kernels, VulkanDType, testing::ValuesIn(kAllDTypes),
                         [](const auto& row) { return std::string(name_of(row.param)); });

TEST_F(VulkanKernels, TruncatesFloatsWithout64BitIntegers) {
  const Floats values = {0.9, -2.5, 3e9, -3e9, 1e10, -1e15, 1e19, -1e19, INFINITY, -INFINITY, NAN};
  expect_like_plain_run(one_op_text("tensor.cast {to = i32}", {"f32[N]"}), {as_operands({f32({11}, values)})}, kExact);
}

TEST_F(VulkanKernels, RoundsQuotientsCorrectly) {
  const std::string text = one_op_text("tensor.div", {"f32[N]", "f32[N]"});
  const Tensor x = f32({7}, {41, 41, -47, 0, 1, 3e38, INFINITY}), y = f32({7}, {41, 82, 94, 5, 0, 0.5, 2});
  expect_like_plain_run(text, {as_operands({x, y}), random_inputs(text, {{"N", 100'000}})}, kExact);
}

TEST_F(VulkanKernels, ComparesWidenedIntegersWithConstants) {
  for (const DType dtype : {DType::I16, DType::U32}) {
    // Three elements are few enough for their count to be such a constant.
    const std::string text = program_text(fmt::format("%x: {}[N]", dtype), constant_line("two", i64({}, {2})) + R"(
      %long = tensor.cast %x {to = i64}
      %below = tensor.less %long, %two
      %above = tensor.less %two, %long
      %top = tensor.max %long, %two
      cf.return %below, %above, %top)");
    expect_like_plain_run(text, {{{"x", Tensor::of_ints(dtype, {3}, {-5, 1, 7})}}}, kExact);
  }
}

TEST_F(VulkanKernels, StoresOddCountsOfF16) {
  const std::string text = program_text("%x: f16[N, W], %row: f16[W]", R"(
    %a = tensor.max %x, %row
    %b = tensor.reduce %a {kind = "max", axes = [1]}
    cf.return %a, %b)");
  EXPECT_THAT(
      expect_like_plain_run(
          text, {random_inputs(text, {{"N", 1}, {"W", 1}}), random_inputs(text, {{"N", 37}, {"W", 5}})}, kExact),
      Each(StartsWith("vulkan f16")));
}

TEST_F(VulkanKernels, ReducesAlongRowsAcrossThemAndWhole) {
  const std::tuple<const char*, DType, const char*> cases[] = {{"mean", DType::F32, "1"},
                                                               {"sum", DType::F16, "0"},
                                                               {"max", DType::BF16, ""},
                                                               {"sum", DType::I64, "1"},
                                                               {"min", DType::Bool, "0"}};
  for (const auto& [kind, dtype, axes] : cases) {
    const std::string text = one_op_text(fmt::format("tensor.reduce {{kind = \"{}\", axes = [{}]}}", kind, axes),
                                         {fmt::format("{}[N, W]", dtype)});
    expect_like_reference(text, fmt::format("vulkan {} reduce", dtype), rows_and_columns(text), sums_in(dtype));
  }
}

TEST_F(VulkanKernels, FusesAnArgReduction) {
  for (const char* axis : {"0", "1"}) {
    const std::string text = program_text(
        "%x: f32[N, W]",
        fmt::format("%a = tensor.round %x\n%i = tensor.arg_reduce %a {{kind = \"max\", axis = {}}}\ncf.return %i",
                    axis));
    EXPECT_THAT(expect_like_plain_run(text, with_extremes(rows_and_columns(text))),
                ElementsAre("vulkan f32 round + arg_reduce"));
  }
}

TEST_F(VulkanKernels, ReducesSeveralTimesInANormalisation) {
  for (const char* op : {"tensor.softmax %a {axis = 0}", "tensor.layer_norm %a, %row, %row"}) {
    const std::string text = program_text("%x: f32[N, W], %row: f32[W]",
                                          fmt::format("%a = tensor.add %x, %row\n%b = {}\ncf.return %a, %b", op));
    EXPECT_THAT(expect_like_plain_run(text, rows_and_columns(text)),
                ElementsAre(StartsWith("vulkan f32 add + reduce")));
  }
}

TEST_F(VulkanKernels, TakesMoreSizesThanFitThePushConstants) {
  Strings inputs, parts;
  for (int i = 0; i < 8; ++i) {
    parts.push_back(fmt::format("%x{}", i));
    inputs.push_back(parts.back() + ": f32[N, N, N, N, W]");
  }
  const std::string text = program_text(
      join(inputs), fmt::format("%a = tensor.concat {} {{axis = 4}}\n%b = tensor.neg %a\ncf.return %b", join(parts)));
  EXPECT_THAT(expect_like_plain_run(text, {random_inputs(text, {{"N", 2}, {"W", 5}})}, kExact),
              Contains("vulkan f32 concat + neg"));
}

TEST_F(VulkanKernels, RunsMoreGroupsThanOneAxisHolds) {
  const Tensor x(DType::U8, {65535 * 128 + 77});
  for (int64_t i = 0; i < x.size(); ++i) x.data()[i] = static_cast<std::byte>(i % 251);
  const Tensor y = run_text(program_text("%x: u8[N]", "%y = tensor.add %x, %x\ncf.return %y"), {{"x", x}}, kVulkan)[0];
  int64_t wrong = 0;
  for (int64_t i = 0; i < x.size(); ++i) wrong += y.data()[i] != static_cast<std::byte>(i % 251 * 2);
  EXPECT_EQ(wrong, 0);
}

TEST_F(VulkanKernels, RandomFusionsMatchThePlainRun) {
  for (uint64_t seed = 0; seed < 3; ++seed) {
    const std::string text = random_fusions(seed);
    expect_like_plain_run(text, {random_inputs(text, {{"N", std::array{19, 3, 24}[seed]}})});
  }
}

}  // namespace
}  // namespace pirogue::test
