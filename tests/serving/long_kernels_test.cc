// Each program is one kernel that takes seconds, so only that kernel can notice the deadline.

#include <gmock/gmock.h>

#include "tests/support/matchers.h"
#include "tests/support/op_case.h"
#include "tests/support/oracle.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

struct LongProgram {
  std::string name, inputs, ops;
  /// The N that makes it long.
  int64_t size;
};

std::vector<LongProgram> programs() {
  const std::string weights = constant_line("w", random_tensor({48, 48, 7, 7}, 1));
  // clang-format off
  return {
    {"ReferenceConvolution", "%x: f64[1, 8, N, N], %w: f64[8, 8, 9, 9]", "%y = tensor.conv %x, %w {strides = [1, 1], pads = [4, 4, 4, 4]}", 600},
    {"ReferenceMatmul", "%x: i32[N, N]", "%y = tensor.matmul %x, %x", 1300},
    {"Inverse", "%x: f64[N, N]", "%y = tensor.inverse %x", 1300},
    {"GeneratedMatmul", "%x: f32[N, 1], %z: f32[N]", "%a = tensor.add %x, %z\n%y = tensor.matmul %a, %a", 5000},
    {"GeneratedConvolution", "%x: f32[1, N, 1, 48], %z: f32[N, 1]", weights + R"(%a = tensor.add %x, %z
      %y = tensor.conv %a, %w {strides = [1, 1], pads = [3, 3, 3, 3], layout = "nhwc"})", 900},
    {"OneDnnConvolution", "%x: f32[1, N, 64], %w: f32[64, 64, 511]", R"(%y = tensor.conv %x, %w {strides = [1], pads = [255, 255], layout = "nhwc"})", 60'000},
    {"Attention", "%x: f32[N, 16]", "%y = tensor.attention %x, %x, %x", 60'000},
    {"Fusion", "%x: f32[N, 1], %z: f32[N]", R"(%a = tensor.mul %x, %z
      %b = tensor.tanh %a
      %y = tensor.reduce %b {kind = "sum", axes = [1]})", 100'000},
    {"Pooling", "%x: f32[1, N, N, 16]", R"(%y = tensor.pool %x {kind = "max", kernel = [99, 99], strides = [1, 1], pads = [49, 49, 49, 49], layout = "nhwc"})", 500},
  };
  // clang-format on
}

class LongKernel : public testing::TestWithParam<LongProgram> {};

TEST_P(LongKernel, EndsAtItsDeadlineAndRunsAgain) {
  const std::string text = program_text(GetParam().inputs, GetParam().ops + "\ncf.return %y");
  const Executable model = compile(text, kCpuBackends, {.threads = 2});
  const NamedTensors few = random_inputs(text, {{"N", 3}}), many = random_inputs(text, {{"N", GetParam().size}});
  const std::vector<Tensor> answer = model.run(few);
  EXPECT_THAT([&] { model.run(many, {}, {.deadline = deadline_in(0.1)}); }, FailsWith("did not end by its deadline"));
  EXPECT_THAT(model.run(few), AreCloseTo(answer, kExact));
}

INSTANTIATE_TEST_SUITE_P(Serving, LongKernel, testing::ValuesIn(programs()), ByName());

}  // namespace
}  // namespace pirogue::test
