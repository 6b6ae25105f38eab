#include "pir/parser.h"
#include "tests/gpu/gpu.h"

namespace pirogue::test {
namespace {

using testing::Contains;

std::string library_for(const std::string& op) { return op.starts_with("tensor.matmul") ? "cublaslt" : "cudnn"; }

using GpuLayer = GpuWith<Layer>;

TEST_P(GpuLayer, MatchesReferenceInEachFloatType) {
  for (const DType dtype : kGpuFloats) check_with_constant_weights(GetParam(), library_for(GetParam().op), dtype);
}

TEST_P(GpuLayer, MatchesReferenceWithWeightsThatChange) {
  check_with_weights_that_change(GetParam(), library_for(GetParam().op));
}

INSTANTIATE_TEST_SUITE_P(Kernels, GpuLayer, testing::ValuesIn(layers()), ByName());

using GpuPooling = GpuWith<SingleOp>;

TEST_P(GpuPooling, MatchesReference) {
  const std::string text = one_op_text(GetParam().op, GetParam().operands);
  expect_like_reference(text, "cuda f32 pool", with_extremes(two_shapes(text)), kReorderedSums);
}

INSTANTIATE_TEST_SUITE_P(Kernels, GpuPooling, testing::ValuesIn(poolings()), ByName());

TEST_F(Gpu, PoolsVectorsOfChannels) {
  for (const DType dtype : {DType::F16, DType::BF16, DType::F64}) {
    const std::string text = one_op_text(
        R"(tensor.pool {kind = "mean", kernel = [3, 3], strides = [2, 2], pads = [1, 0, 2, 1], count_pads = true, round_up = true})",
        {fmt::format("{}[N, 24, H, W]", dtype)});
    expect_like_reference(text, fmt::format("cuda {} pool", dtype), two_shapes(text), sums_in(dtype));
  }
}

/// Ops that take %y to %out, and what they add to the name of cuDNN's kernel and of cuBLASLt's.
struct Epilogue {
  std::string name, ops, by_cudnn, by_cublaslt = by_cudnn;
};

std::vector<Epilogue> epilogues() {
  return {
      {"Bias", "%out = tensor.add %bias, %y", " + add"},
      {"Residual", "%out = tensor.add %x, %y", "", " + add"},
      {"Relu", "%out = tensor.relu %y", ""},
      {"Gelu", "%out = tensor.gelu %y", ""},
      {"GeluByTanh", "%a = tensor.add %y, %bias\n%out = tensor.gelu %a {approximate = true}", "", " + add + gelu"},
      {"NoneBeforeARelu", "%a = tensor.add %y, %bias\n%out = tensor.relu %a", ""},
      {"BiasAndResidual", "%a = tensor.add %y, %bias\n%out = tensor.add %a, %x", " + add + add"},
      {"NoneBeforeAFusion", "%a = tensor.add %y, %bias\n%out = tensor.sin %a", ""},
  };
}

class GpuEpilogue : public GpuWith<Epilogue> {
 protected:
  static void check_after(const std::string& op, const std::string& attributes, const Shape& weights, DType dtype) {
    const std::string text = program_text(
        fmt::format("%x: {}[N, H, W, 16]", dtype),
        constant_line("w", random_tensor(weights, 1, dtype)) + constant_line("bias", random_tensor({16}, 2, dtype)) +
            fmt::format("%y = {} %x, %w {}\n{}\ncf.return %out", op, attributes, GetParam().ops));
    const std::string fused = op == "tensor.matmul" ? GetParam().by_cublaslt : GetParam().by_cudnn;
    // The plain run rounds after each op.
    const double bit = last_bit_of(dtype).relative;
    EXPECT_THAT(expect_like_plain_run(text, with_extremes(two_shapes(text)),
                                      is_half(dtype) ? Tolerance{2 * bit, 8 * bit} : kReorderedSums),
                Contains(fmt::format("{} {} {}{}", library_for(op), dtype, short_name_in(op), fused)));
  }
};

TEST_P(GpuEpilogue, MatchesReferenceAfterEachLayer) {
  for (const DType dtype : kGpuFloats) {
    check_after("tensor.conv", R"({strides = [1, 1], layout = "nhwc"})", {16, 16, 1, 1}, dtype);
    check_after("tensor.matmul", "", {16, 16}, dtype);
  }
  // Libraries have fewer fused plans for these, or none.
  check_after("tensor.conv", R"({strides = [1, 1], pads = [2, 0, 1, 1], groups = 16, layout = "nhwc"})", {16, 1, 3, 3},
              DType::F32);
  check_after("tensor.matmul", "", {16, 16}, DType::F64);
}

INSTANTIATE_TEST_SUITE_P(Kernels, GpuEpilogue, testing::ValuesIn(epilogues()), ByName());

TEST_F(Gpu, AFusedConvolutionIgnoresWhatItsOutputHeld) {
  const std::string text = program_text("%x: f32[N, H, W, 8]", constant_line("w", random_tensor({8, 8, 1, 1}, 1)) +
                                                                   constant_line("bias", random_tensor({8}, 2)) + R"(
    %y = tensor.conv %x, %w {strides = [1, 1], layout = "nhwc"}
    %out = tensor.add %y, %bias
    cf.return %out)");
  const Shape shape = {1, 4, 4, 8};
  expect_like_plain_run(text,
                        {{{"x", f32(shape, Floats(element_count(shape), NAN))}}, {{"x", random_tensor(shape, 3)}}});
}

TEST_F(Gpu, MultipliesBatchesThatBroadcastBothWays) {
  const std::string text = one_op_text("tensor.matmul {transpose_left = true}", {"f32[N, 1, 7, W]", "f32[1, H, 7, 3]"});
  expect_like_reference(text, "cublaslt f32 matmul", two_shapes(text), kReorderedSums);
}

TEST_F(Gpu, ShapesThatItDeclinesRunOnTheHost) {
  const std::string text = one_op_text("tensor.matmul", {"f32[*]", "f32[*]"});
  EXPECT_THAT(expect_like_plain_run(text, {as_operands({counting({2, 0}), counting({0, 3})})}),
              Contains("cublaslt f32 matmul"));
}

/// The largest error in products by 1 + 2^-12, which TF32 rounds to 1.
double error_of_products(const std::string& op, const Shape& shape, bool allows_tf32) {
  Engine engine({.device = "cuda", .kernels = {.allows_tf32 = allows_tf32}});
  const std::string text = one_op_text(op, {"f32[A, B, C, D]", "f32[E, F, G, H]"});
  const Tensor x = f32(shape, Floats(element_count(shape), 1 + 0x1p-12));
  const NamedTensors inputs = as_operands({x, x});
  const Floats found = Executable(parse(engine.context(), text), engine.registry()).run(inputs)[0].floats();
  return std::abs(found[0] / compile_plainly(text).run(inputs)[0].floats()[0] - 1);
}

TEST_F(Gpu, KeepsF32UnlessTf32IsAllowed) {
  for (const auto& [op, shape] : {std::pair<std::string, Shape>{"tensor.matmul", {1, 1, 256, 256}},
                                  {"tensor.conv {strides = [1, 1]}", {256, 256, 1, 1}}}) {
    EXPECT_LT(error_of_products(op, shape, false), 2e-5) << op;
    EXPECT_THAT(error_of_products(op, shape, true), testing::AllOf(testing::Gt(1e-4), testing::Lt(1e-3))) << op;
  }
}

}  // namespace
}  // namespace pirogue::test
