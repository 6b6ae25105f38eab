// Which algorithm the llvm back end gives a layer, and what becomes of its weights.

#include <gmock/gmock.h>

#include "dialects/kernel/ops.h"
#include "pir/walk.h"
#include "support/target.h"
#include "tests/support/layers.h"
#include "tests/support/op_case.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

struct Row {
  std::string name, algorithm, op, input;
  Shape weights;
  /// Ops from %y to %out.
  std::string after = "%out = tensor.relu %y";

  std::string text(DType dtype) const {
    return in_dtype(program_text("%x: " + input, constant_line("w", random_tensor(weights, 1, dtype)) +
                                                     fmt::format("%y = {}\n{}\ncf.return %out", op, after)),
                    dtype);
  }
};

std::vector<Row> rows() {
  const std::string conv = "tensor.conv %x, %w {strides = [1, 1]}", image = "f32[N, 19, H, W]",
                    depthwise = "tensor.conv %x, %w {strides = [1, 1], groups = 19}",
                    upsample = "tensor.conv_transpose %x, %w {strides = [2, 2]}";
  return {
      {"Matmul", "gemm", "tensor.matmul %x, %w", "f32[N, 67]", {67, 101}},
      {"TransposedMatmul", "gemm", "tensor.matmul %x, %w {transpose_right = true}", "f32[N, 67]", {101, 67}},
      {"Pointwise", "pointwise", conv, image, {53, 19, 1, 1}},
      {"Direct", "direct", conv, image, {53, 19, 2, 3}},
      {"Planar", "direct", conv, "f32[N, 3, H, W]", {21, 3, 1, 1}},
      {"SmallImage", "winograd or direct", conv, image, {21, 19, 3, 3}},
      {"Depthwise", "depthwise", depthwise, image, {19, 1, 3, 5}},
      {"FewChannels",
       "depthwise",
       "tensor.conv %x, %w {strides = [1, 1], groups = 3}",
       "f32[N, 3, H, W]",
       {3, 1, 3, 3}},
      {"Separable",
       "separable",
       depthwise,
       image,
       {19, 1, 3, 3},
       constant_line("v", f32({1, 19, 1, 1}, Floats(19, 0.5))) + "%out = tensor.conv %y, %v {strides = [1, 1]}"},
      {"BackToBack",
       "back to back",
       conv,
       image,
       {53, 19, 1, 1},
       constant_line("v", f32({1, 53, 1, 1}, Floats(53, 0.5))) + "%out = tensor.conv %y, %v {strides = [1, 1]}"},
      {"Transposed", "transposed", upsample, image, {19, 21, 2, 2}},
      {"Overlapping", "transposed by phases", upsample, image, {19, 21, 4, 3}},
      {"Overlapping1d",
       "transposed by phases",
       "tensor.conv_transpose %x, %w {strides = [2]}",
       "f32[N, 19, W]",
       {19, 21, 4}},
      {"Line", "winograd or direct", "tensor.conv %x, %w {strides = [1]}", "f32[N, 19, W]", {21, 19, 7}},
      {"Grouped", "direct", "tensor.conv %x, %w {strides = [1, 1], groups = 19}", image, {304, 1, 2, 3}},
      {"Volume", "direct", "tensor.conv %x, %w {strides = [1, 1, 1]}", "f32[N, 5, 3, H, W]", {7, 5, 2, 3, 4}},
      {"NarrowTransposed", "narrow transposed", upsample, image, {19, 1, 2, 2}},
  };
}

class GeneratedPolicy : public testing::TestWithParam<Row> {};

TEST_P(GeneratedPolicy, NamesItsAlgorithm) {
  const Program program = at_stage(GetParam().text(DType::F32), Stage::Kernel);
  Strings algorithms;
  walk(program.body(), [&](const Operation& op) {
    if (op.is(kernel::kCallOp)) algorithms.push_back(op.attr(kAlgorithmAttr));
  });
  EXPECT_THAT(algorithms, testing::Contains(GetParam().algorithm));
}

TEST_P(GeneratedPolicy, KeepsTheWeightsOnlyAsPanelsThatUnpackExactly) {
  for (const DType dtype : {DType::F32, DType::F16, DType::BF16}) {
    if (multiplies_faster(dtype)) continue;
    const std::string text = GetParam().text(dtype);
    Program program = parse_text(text, kCpuBackends);
    const Weight weight = *value_named(program, "w")->constant();
    const std::string bytes(weight.load().bytes());
    const std::weak_ptr<std::byte> original = weight.load().shared_data();
    const Executable model(std::move(program), engine_with(kCpuBackends).registry());
    model.run(random_inputs(text, {{"N", 1}, {"H", 7}, {"W", 8}}));
    EXPECT_TRUE(original.expired()) << text.substr(0, 100);
    EXPECT_TRUE(weight.load().bytes() == bytes) << text.substr(0, 100);
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, GeneratedPolicy, testing::ValuesIn(rows()), ByName());

}  // namespace
}  // namespace pirogue::test
