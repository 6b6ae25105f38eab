// bf16 and f16: their conversions, and the kernels that take them.

#include "support/halves.h"

#include <gmock/gmock.h>

#include <cfloat>
#include <cmath>
#include <numeric>

#include "tests/support/consumers.h"
#include "tests/support/op_case.h"
#include "tests/support/oracle.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

class Halves : public testing::TestWithParam<DType> {
 protected:
  /// From the definition of the format, with infinity read as the next power of two.
  double size_of_bits(int bits) const {
    const int exponent = bits >> fraction_bits, fraction = bits & ((1 << fraction_bits) - 1);
    const int bias = (1 << (14 - fraction_bits)) - 1;
    return std::ldexp(fraction + (exponent > 0 ? 1 << fraction_bits : 0), std::max(exponent, 1) - bias - fraction_bits);
  }

  /// What each consumer, and each of the host's own routines, makes of `x`.
  std::map<std::string, Tensor> converted(const Tensor& x, DType to) const {
    const Tensor blank(to, x.shape());
    std::map<std::string, Tensor> all = {{"host", Tensor::of_floats(to, x.shape(), x.floats())}};
    const Consumers consumers({mapping_kernel("cast", x.dtype(), to, 1), mapping_kernel("cast", x.dtype(), to, 16)});
    for (const size_t kernel : {0, 1}) {
      for (const auto& [name, buffers] : consumers.run(kernel, {x, blank}, {{x.size()}})) {
        all[name + (kernel == 0 ? "" : " in vectors")] = buffers[1];
      }
    }
    if (to == DType::F32) all["arrays"] = in_f32(x);
    if (x.dtype() == DType::F32) {
      narrow_floats(to, reinterpret_cast<const float*>(x.data()), x.size(), (all["arrays"] = blank).data());
    }
    return all;
  }

  /// Each tie between two neighbours, the numbers of `from` on either side of it, and each value itself.
  void check_narrowing(DType from) const {
    Floats numbers;
    Ints expected;
    const auto add = [&](double number, int bits) {
      numbers.insert(numbers.end(), {number, -number});
      expected.insert(expected.end(), {bits, bits | 0x8000});
    };
    for (int bits = 0; bits < infinity; ++bits) {
      const double tie = (size_of_bits(bits) + size_of_bits(bits + 1)) / 2;
      const auto beside = [&](float toward) {
        return from == DType::F32 ? std::nextafter(static_cast<float>(tie), toward) : std::nextafter(tie, toward);
      };
      add(size_of_bits(bits), bits);
      add(beside(0), bits);
      add(tie, bits + bits % 2);
      add(beside(INFINITY), bits + 1);
    }
    add(FLT_TRUE_MIN, 0);
    add(FLT_MAX, infinity);
    add(INFINITY, infinity);
    const Shape shape = {std::ssize(numbers)};
    for (const auto& [name, found] : converted(Tensor::of_floats(from, shape, numbers), half)) {
      const Tensor bits = Tensor::copy_of(DType::U16, shape, found.data());
      EXPECT_THAT(bits, IsCloseTo(Tensor::of_ints(DType::U16, shape, expected))) << name;
    }
  }

  /// Holds a program to its plain run. Among the `inputs`, "half" stands for the dtype.
  void check(const std::string& kernel, std::string inputs, const std::string& body) const {
    for (size_t at = 0; (at = inputs.find("half", at)) != std::string::npos;) {
      inputs.replace(at, 4, fmt::format("{}", half));
    }
    const std::string text = program_text(inputs, body);
    const size_t space = kernel.find(' ');
    // The plain run rounds between ops, and a fused one does not.
    const double slack = 4 * last_bit_of(half).relative;
    expect_like_reference(
        text, fmt::format("{} {}{}", kernel.substr(0, space), half, kernel.substr(space)),
        {random_inputs(text, {{"N", 1}, {"H", 7}, {"W", 5}}), random_inputs(text, {{"N", 2}, {"H", 9}, {"W", 37}})},
        {slack, slack});
  }

  std::string weights(const std::string& name, const Shape& shape) const {
    return constant_line(name, random_tensor(shape, shape.size(), half));
  }

  const DType half = GetParam();
  const int fraction_bits = half == DType::F16 ? 10 : 7;
  const int infinity = 0x7fff >> fraction_bits << fraction_bits;
};

TEST_P(Halves, WidenEveryValueExactly) {
  Ints all(1 << 16);
  std::iota(all.begin(), all.end(), 0);
  Floats expected;
  for (const int64_t bits : all) {
    const int size = static_cast<int>(bits & 0x7fff);
    const double number = size > infinity ? NAN : size == infinity ? INFINITY : size_of_bits(size);
    expected.push_back(bits == size ? number : -number);
  }
  const Shape shape = {std::ssize(all)};
  const Tensor x = Tensor::copy_of(half, shape, Tensor::of_ints(DType::U16, shape, all).data());
  for (const auto& [name, found] : converted(x, DType::F32)) {
    EXPECT_THAT(found, IsCloseTo(f32(shape, expected), kExact)) << name;
    EXPECT_TRUE(std::signbit(found.floats()[0x8000])) << name;
  }
}

TEST_P(Halves, NarrowToNearestEven) { check_narrowing(DType::F32); }

TEST_P(Halves, NarrowFromDoubleWithOneRounding) { check_narrowing(DType::F64); }

TEST_P(Halves, KeepANanWhoseHighBitsAreClear) {
  const Tensor bits = Tensor::of_ints(DType::U32, {4}, {0x7f800001, 0xff800001, 0x7fffffff, 0x7fc00000});
  for (const auto& [name, found] : converted(Tensor::copy_of(DType::F32, {4}, bits.data()), half)) {
    EXPECT_THAT(found.floats(), testing::Each(testing::IsNan())) << name;
  }
}

TEST_P(Halves, ACastInsideAFusionRounds) {
  const std::string text = program_text("%x: f32[N]", fmt::format(R"(
    %narrow = tensor.cast %x {{to = {}}}
    %wide = tensor.cast %narrow {{to = f32}}
    %lost = tensor.sub %x, %wide
    cf.return %lost)",
                                                                  half));
  EXPECT_THAT(run_text(text, {{"x", f32({2}, {1 + 0x1p-12, 2})}}), AreCloseTo({f32({2}, {0x1p-12, 0})}, kExact));
}

TEST_P(Halves, SumsAccumulateInF32) {
  const Tensor ones = Tensor::of_floats(half, {1, 1 << 15}, Floats(1 << 15, 1));
  const std::string type = fmt::format("{}[N, W]", half);
  const std::vector<Tensor> total = {Tensor::of_floats(half, {1, 1}, {1 << 15})};
  for (const Strings& backends : {kReference, kCpuBackends}) {
    EXPECT_THAT(run_text(one_op_text(R"(tensor.reduce {kind = "sum"})", {type}), {{"a", ones}}, backends),
                AreCloseTo(total, kExact));
    EXPECT_THAT(run_text(one_op_text("tensor.matmul {transpose_right = true}", {type, type}), as_operands({ones, ones}),
                         backends),
                AreCloseTo(total, kExact));
  }
}

TEST_P(Halves, RunOnTheFastKernels) {
  const std::string image = "%x: half[N, H, W, 19]", nhwc = R"({layout = "nhwc", strides = [1, 1])";
  const std::string epilogue =
      weights("bias", {19}) + "%z = tensor.add %y, %bias\n%out = tensor.relu %z\ncf.return %out";
  const auto layer = [&](const std::string& op, const Shape& filter, const std::string& attributes) {
    return weights("w", filter) + fmt::format("%y = tensor.{} %x, %w {}\n", op, attributes);
  };
  check("onednn conv + add", image, layer("conv", {19, 19, 3, 1}, nhwc + "}") + epilogue);
  check("onednn conv + add", image, layer("conv", {19, 19, 1, 1}, nhwc + "}") + "%z = tensor.add %y, %x\ncf.return %z");
  check("onednn conv_transpose + add", image, layer("conv_transpose", {19, 19, 2, 2}, nhwc + "}") + epilogue);
  check("llvm conv + add + relu", image, layer("conv", {19, 1, 3, 3}, nhwc + ", groups = 19}") + epilogue);
  check("onednn matmul + add", image, layer("matmul", {19, 19}, "") + epilogue);
  check("onednn matmul", image, "%y = tensor.matmul %x, %x {transpose_right = true}\ncf.return %y");
  check("onednn pool", image, "%y = tensor.pool %x " + nhwc + ", kind = \"mean\", kernel = [2, 3]}\ncf.return %y");
  check("llvm cast + reduce + sub + exp + reduce + div + cast", image, "%y = tensor.softmax %x\ncf.return %y");
}

TEST_P(Halves, CarryThroughACompiledLoop) {
  const std::string text =
      program_text(fmt::format("%x: {0}[2, 9], %w: {0}[9, 9], %n: i64[]", half), fmt::format(R"(
    %zero = tensor.constant {{value = dense<i64[], [0]>}}
    %one = tensor.constant {{value = dense<i64[], [1]>}}
    %enter = tensor.less %zero, %n
    %trips, %y = cf.while %enter, %zero, %x do(%i: i64[], %h: {}[2, 9]) {{
      %m = tensor.matmul %h, %w
      %next = tensor.sigmoid %m
      %j = tensor.add %i, %one
      %again = tensor.less %j, %n
      cf.yield %again, %j, %next
    }}
    cf.return %y)",
                                                                                             half));
  NamedTensors inputs = random_inputs(text, {});
  inputs["n"] = i64({}, {4});
  int interpreted = 0;
  const auto count = [&](const Operation& op, auto...) { interpreted += op.parent() != nullptr; };
  const double slack = 2 * last_bit_of(half).relative;
  EXPECT_THAT(compile(text).run(inputs, count), AreCloseTo(compile_plainly(text).run(inputs), {slack, slack}));
  EXPECT_EQ(interpreted, 0);
}

INSTANTIATE_TEST_SUITE_P(Kernels, Halves, testing::Values(DType::BF16, DType::F16),
                         [](const auto& row) { return fmt::format("{}", row.param); });

}  // namespace
}  // namespace pirogue::test
