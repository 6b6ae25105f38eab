#include "tests/support/long_sums.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/support/run.h"
#include "tests/support/text_program.h"

namespace pirogue::test {

std::vector<LongSumCase> long_sums() {
  // clang-format off
  return {
    {"AlongARow", "f32[2, N]", R"(%y = tensor.reduce %x {{kind = "mean", axes = [1]}})"},
    {"DownColumns", "f32[N, 5]", R"(%y = tensor.reduce %x {{kind = "mean", axes = [0]}})"},
    {"OverAxesThatLieApart", "f32[N, 2, 2]", R"(%y = tensor.reduce %x {{kind = "mean", axes = [0, 2]}})"},
    {"InABranch", "f32[N, 5]", R"(%size = tensor.shape %x
      %some = tensor.cast %size {{to = bool}}
      %all = tensor.reduce %some {{kind = "min"}}
      %y = cf.if %all then {{
        %mean = tensor.reduce %x {{kind = "mean", axes = [0]}}
        cf.yield %mean
      }} else {{ cf.yield %x }})"},
    {"PoolOfALine", "f32[1, 2, N]", R"(%y = tensor.pool %x {{kind = "mean", kernel = [{0}], strides = [1]}})"},
    {"PoolOfAColumn", "f32[1, 2, N, 1]", R"(%y = tensor.pool %x {{kind = "mean", kernel = [{0}, 1], strides = [1, 1]}})"},
    {"Matmul", "f32[N, 2]", R"(%w = tensor.softmax %x {{axis = 0}}
      %y = tensor.matmul %w, %x {{transpose_left = true}})"},
    {"Attention", "f32[N, 1]", R"(%q = tensor.reduce %x {{kind = "max"}}
      %y = tensor.attention %q, %x, %x)"},
  };
  // clang-format on
}

void expect_no_drift(const LongSumCase& sum, const Strings& backends, int64_t terms) {
  constexpr float kTerm = 0.7F;
  const std::string text =
      program_text("%x: " + sum.input, fmt::format(fmt::runtime(sum.ops), terms) + "\ncf.return %y");
  const Executable model = compile(text, backends);
  Shape shape;
  for (const Dim& dim : model.program().inputs()[0]->type().dims()) {
    shape.push_back(dim.is_constant() ? dim.value() : terms);
  }
  const Tensor x(DType::F32, shape);
  std::fill_n(reinterpret_cast<float*>(x.data()), x.size(), kTerm);
  EXPECT_THAT(model.run({{"x", x}})[0].floats(), testing::Each(testing::DoubleNear(kTerm, 1e-4)));
}

}  // namespace pirogue::test
