#include <gmock/gmock.h>

#include <random>

#include "dialects/tensor/tensor.h"
#include "support/text.h"
#include "tests/support/matchers.h"
#include "tests/support/oracle.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

TEST(ShapeFunctions, ANewShapeRunsNoInference) {
  const std::string text = program_text("%x: f32[N, 3, H, W], %w: f32[8, 3, 3, 3], %v: f32[8, 5]", R"(
    %c = tensor.conv %x, %w {strides = [2, 2], pads = [1, 1, 1, 1]}
    %r = tensor.relu %c
    %p = tensor.pool %r {kind = "max", kernel = [2, 2], strides = [2, 2]}
    %sizes = tensor.shape %p
    %wide = tensor.broadcast %p, %sizes
    %flat = tensor.flatten %wide {first = 2}
    %y = tensor.matmul %flat, %v {transpose_left = true}
    %s = tensor.softmax %y
    cf.return %s)");
  for (const Strings& backends : {kReference, kCpuBackends}) {
    const Executable model = compile(text, backends, {.optimize = backends == kCpuBackends});
    for (const int64_t size : {4, 9, 16}) {
      const NamedTensors inputs = random_inputs(text, {{"N", size % 3 + 1}, {"H", size}, {"W", size + 3}});
      EXPECT_THAT(model.run(inputs), AreCloseTo(compile_plainly(text).run(inputs)));
    }
    EXPECT_EQ(model.kernels().inference_count(), 0) << runtime::print(model.plan());
  }
}

TEST(ShapeFunctions, AFailedGuardGivesTheErrorOfInference) {
  const std::string text = program_text("%a: f32[M, K], %b: f32[L, N]", "%y = tensor.matmul %a, %b\ncf.return %y");
  const Executable model = compile(text);
  EXPECT_THAT([&] { model.run(random_inputs(text, {{"M", 2}, {"K", 3}, {"L", 4}, {"N", 5}})); },
              FailsWith("cannot multiply f32[2, 3] by f32[4, 5]"));
  EXPECT_EQ(model.run(random_inputs(text, {{"M", 0}, {"K", 3}, {"L", 3}, {"N", 5}}))[0].shape(), (Shape{0, 5}));
  EXPECT_EQ(model.kernels().inference_count(), 2);
}

struct Case {
  std::string op;
  std::vector<int> ranks;
  /// How many sizes each further operand holds.
  std::vector<int> sizes;
  std::string attributes;
  int results = 1;
};

const std::vector<Case> kCases = {
    {"add", {2, 2}},
    {"clamp", {2, 1, 2}},
    {"matmul", {3, 3}},
    {"concat", {2, 2, 2}, {}, "axis = 1"},
    {"split", {2}, {}, "count = 2", 2},
    {"split", {2}, {2}, "count = 2", 2},
    {"reshape", {2}, {2}, "zero_copies = true"},
    {"reshape", {2}, {2}, "zero_copies = true, unless_empty = true"},
    {"squeeze", {2}, {}, "axes = [1]"},
    {"broadcast", {2}, {2}},
    {"slice", {2}, {1, 1}, "axes = [1], steps = [2]"},
    {"slice", {1}, {1, 1}, "axes = [0], steps = [-1]"},
    {"top_k", {2}, {1}, "", 2},
    {"reduce", {2}, {}, R"(kind = "max", axes = [1])"},
    {"arg_reduce", {2}, {}, R"(kind = "max", axis = 1)"},
    {"inverse", {2}},
    {"search_sorted", {2, 2}},
    {"layer_norm", {2, 1, 1}},
    {"attention", {2, 2, 2, 2}},
    {"conv", {3, 3}, {}, "strides = [2], groups = 2"},
    {"conv", {3, 3}, {}, "strides = [1], dilations = [2]"},
    {"conv_transpose", {3, 3}, {1}, "strides = [2]"},
    {"conv_transpose", {3, 3}, {}, "strides = [1], pads = [2, 2]"},
    {"conv_input_gradient", {3, 3}, {1}, "strides = [2]"},
    {"conv_filter_gradient", {3, 3}, {1}, "strides = [1]"},
    {"pool", {3}, {}, R"(kind = "max", kernel = [3], strides = [2], round_up = true)"},
    {"pool_gradient", {3, 3}, {}, R"(kind = "mean", kernel = [2], strides = [1])"},
    {"adaptive_pool", {2}, {}, R"(kind = "mean", axes = [1], bins = [2])"},
    {"resize", {2}, {1}, "axes = [1]"},
    {"sample", {2, 2}},
};

// `compile` holds each result of a shape function to inference, and throws no `Error` if they differ.
TEST(ShapeFunctions, AcceptOnlyWhatInferenceDoes) {
  for (const Case& each : kCases) {
    std::mt19937 random(&each - kCases.data());
    Strings arguments, operands, results;
    const auto add = [&](const std::string& type) {
      operands.push_back(fmt::format("%x{}", operands.size()));
      arguments.push_back(fmt::format("{}: {}", operands.back(), type));
    };
    for (const int rank : each.ranks) {
      add(fmt::format("f32[{}]", join(tensor::iota(0, rank),
                                      [&](int64_t axis) { return fmt::format("n{}_{}", operands.size(), axis); })));
    }
    for (const int count : each.sizes) add(fmt::format("i64[{}]", count));
    for (int i = 0; i < each.results; ++i) results.push_back(fmt::format("%y{}", i));
    const std::string text =
        program_text(join(arguments), fmt::format("{0} = tensor.{1} {2} {{{3}}}\ncf.return {0}", join(results), each.op,
                                                  join(operands), each.attributes));
    SCOPED_TRACE(text);

    const Executable model = compile(text, kReference, {.optimize = false});
    int accepted = 0;
    for (int call = 0; call < 150; ++call) {
      // Sizes that mostly agree get past the first check to the later ones.
      const int64_t usual = 1 + random() % 4;
      const auto size = [&](int64_t min) {
        return random() % 3 > 0 ? usual : min + static_cast<int64_t>(random() % 6);
      };
      NamedTensors inputs;
      for (size_t i = 0; i < operands.size(); ++i) {
        const bool is_data = i < each.ranks.size();
        Ints values(is_data ? each.ranks[i] : each.sizes[i - each.ranks.size()]);
        std::ranges::generate(values, [&] { return size(is_data ? 0 : -1); });
        inputs[operands[i].substr(1)] = is_data ? random_tensor(values, call) : i64({std::ssize(values)}, values);
      }
      try {
        model.run(inputs);
        ++accepted;
      } catch (const Error&) {
        continue;
      }
    }
    EXPECT_GT(accepted, 0);
  }
}

}  // namespace
}  // namespace pirogue::test
