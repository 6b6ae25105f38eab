#include <gmock/gmock.h>

#include <set>

#include "dialects/autodiff/autodiff.h"
#include "dialects/tensor/term.h"
#include "tests/support/finite_differences.h"
#include "tests/support/matchers.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using tensor::Term;
using tensor::Terms;
using X = const Terms&;

constexpr Tolerance kDifferences = {1e-6, 1e-7};

/// How much the program is told of its inputs' shapes.
enum class Known : uint8_t { Sizes, Ranks, Nothing };

struct Case {
  std::string name;
  std::vector<Shape> shapes;
  std::function<Term(X)> build;
  Known least = Known::Nothing;
};

Case plain(const std::string& op, std::vector<Shape> shapes, const Attributes& attributes = {}) {
  return {op, std::move(shapes), [=](X x) { return Term::build(op, x, attributes); }};
}

Term positive(const Term& x) { return x * x + 0.25; }
Term indices(const Term& like, const Shape& shape, const Ints& elements) {
  return like.with(tensor::constant(like.builder(), i64(shape, elements)));
}

void add_elementwise(std::vector<Case>& cases) {
  for (const char* op : {"neg", "abs", "floor", "ceil", "round", "exp", "sin", "cos", "tanh", "erf", "log1p", "expm1",
                         "relu", "sigmoid", "silu", "gelu", "tan", "atan", "trunc"}) {
    cases.push_back(plain(op, {{2, 3}}));
  }
  for (const char* op : {"add", "sub", "mul", "div", "floor_div", "mod", "min", "max", "atan2", "prelu", "fmod"}) {
    cases.push_back(plain(op, {{2, 1, 3}, {4, 1}}));
  }
  cases.insert(
      cases.end(),
      {
          plain("gelu", {{5}}, {{"approximate", true}}),
          plain("hard_sigmoid", {{12}}, {{"slope", 0.9}, {"offset", 0.5}}),
          plain("hard_swish", {{12}}, {{"slope", 0.9}, {"offset", 0.5}}),
          plain("mul", {{}, {2, 2}}),
          plain("add", {{0, 3}, {1, 3}}),
          plain("cast", {{3}}, {{"to", DType::F64}}),
          {"asin", {{4}}, [](X x) { return (x[0] / 2).apply("asin"); }},
          {"acos", {{4}}, [](X x) { return (x[0] / 2).apply("acos"); }},
          {"sqrt", {{4}}, [](X x) { return sqrt(positive(x[0])); }},
          {"log", {{4}}, [](X x) { return log(positive(x[0])); }},
          {"pow", {{2, 3}, {3}}, [](X x) { return pow(positive(x[0]), x[1]) + pow(x[0], 3); }},
          {"clamp", {{4, 3}, {3}, {4, 1}}, [](X x) { return x[0].apply("clamp", {-abs(x[1]) / 2, abs(x[2]) / 2}); }},
          {"select", {{2, 3}, {3}}, [](X x) { return select(x[0] > 0, x[0] * 2, x[1]); }},
          {"check", {{3}}, [](X x) { return x[0].checked(x[0] < 2, "never"); }},
      });
}

void add_movement(std::vector<Case>& cases) {
  const Attributes stepped = {{"axes", Ints{0, -1}}, {"steps", Ints{2, -1}}};
  cases.insert(
      cases.end(),
      {
          plain("transpose", {{2, 3, 4}}, {{"perm", Ints{1, 2, 0}}}),
          plain("concat", {{2, 1}, {2, 0}, {2, 3}}, {{"axis", -1}}),
          plain("flatten", {{2, 3, 2}}, {{"first", 1}}),
          plain("squeeze", {{2, 1, 3}}, {{"only_ones", true}}),
          plain("unsqueeze", {{2, 3}}, {{"axes", Ints{1}}}),
          {"reshape", {{2, 3}}, [](X x) { return x[0].reshape({3, -1}); }},
          {"broadcast", {{3, 1}}, [](X x) { return x[0].broadcast({2, 1, 4}); }},
          {"split", {{2, 6}}, [](X x) { return x[0].split(1, 3)[1]; }},
          {"slice",
           {{5, 4}},
           [=](X x) { return x[0].apply("slice", {x[0].integers({1, -1}), x[0].integers({99, 0})}, stepped); }},
          {"update_slice",
           {{5, 4}, {1, 1, 3}},
           [=](X x) {
             return x[0].apply("update_slice", {x[1], x[0].integers({1, -1}), x[0].integers({99, 0})}, stepped);
           }},
          {"update_slice", {{3, 4}, {4}}, [](X x) { return x[0].with_row(x[0].integer(-1), x[1]); }},
          {"gather", {{2, 4, 3}}, [](X x) { return x[0].gather(indices(x[0], {2, 2}, {3, -1, 0, 3}), 1); }},
          {"gather_elements",
           {{2, 3}},
           [](X x) { return x[0].apply("gather_elements", {indices(x[0], {1, 2}, {-1, 0})}, {{"axis", 1}}); },
           Known::Ranks},
          {"scatter_elements",
           {{2, 3}, {2, 3}},
           [](X x) {
             return x[0].apply("scatter_elements", {indices(x[0], {2, 2}, {1, 0, 1, 1}), x[1]}, {{"kind", "sum"}});
           },
           Known::Ranks},
          {"gather", {{4, 2}}, [](X x) { return x[0].at(1) * x[0].at(2) + x[0].slice(0, 1, 3) + x[0].slice(0, 0, 2); }},
      });
  for (const char* kind : {"set", "sum", "prod", "min", "max"}) {
    cases.push_back(
        {"scatter", {{2, 4}, {3}}, [=](X x) { return x[0].scatter(kind, x[0].integers({2, 0, 2}), x[1], 1); }});
  }
}

void add_reductions(std::vector<Case>& cases) {
  for (const char* kind : {"sum", "mean", "prod", "min", "max"}) {
    for (const Ints& axes : {Ints{}, Ints{0, -1}}) {
      cases.push_back(plain("reduce", {{2, 3, 2}}, {{"kind", kind}, {"axes", axes}}));
    }
  }
  for (const char* kind : {"sum", "prod", "min", "max"}) {
    for (const bool reverse : {false, true}) {
      const Attributes attributes = {{"kind", kind}, {"axis", 1}, {"exclusive", reverse}, {"reverse", reverse}};
      cases.push_back({"scan", {{2, 4, 2}}, [=](X x) { return clamp(x[0].apply("scan", {}, attributes), -9, 9); }});
    }
  }
  cases.insert(
      cases.end(),
      {
          plain("softmax", {{2, 3, 2}}, {{"axis", 1}}),
          plain("attention", {{2, 3, 2}, {2, 4, 2}, {2, 4, 2}, {3, 4}}, {{"scale", 0.5}}),
          {"dequantize", {{3, 1}, {}}, [](X x) { return x[0].integers({1, -2, 7}).apply("dequantize", {x[0], x[1]}); }},
          {"quantized_matmul",
           {{3, 14}},
           [](X x) {
             const Term weights = x[0].integers(tensor::iota(100, 132)).cast(DType::U8).reshape({2, 1, 16});
             const Term scales = x[0].constant({2, 1}, {0.5, -0.25}).cast(DType::F32);
             const auto in_f32 = [&](const Term& a) {
               return a.like(a.cast(DType::F32).apply("quantized_matmul", {weights, scales}, {{"bits", 8}}));
             };
             // The op has no f64 form. So it gives only the gradient, and the differences are those of a plain matmul.
             const Term fixed = x[0].with(x[0].builder()("autodiff.stop", {x[0]}));
             const Term plain = (x[0].like(weights.flatten(1).slice(1, 0, 14)) - 128) * x[0].like(scales);
             return in_f32(x[0]) - in_f32(fixed) + matmul(fixed, plain, true);
           }},
          plain("rope", {{2, 3, 4}, {3, 4}, {3, 4}}),
          {"rms_norm", {{2, 3, 4}, {4}}, [](X x) { return x[0].apply("rms_norm", {x[1].widened()}); }},
          {"batch_norm",
           {{2, 3, 2}, {3}, {3}, {3}, {3}},
           [](X x) { return x[0].apply("batch_norm", {x[1], x[2], x[3], x[4] * x[4] + 0.25}); },
           Known::Ranks},
          {"masked_attention",
           {{2, 3, 2}, {2, 4, 2}, {2, 4, 2}, {}, {3, 4}},
           [](X x) { return Term::build("masked_attention", x, {{"causal", true}}); }},
          {"masked_attention_gradient",
           {{2, 3, 2}, {4, 2}, {4, 2}, {}, {2, 3, 2}, {2, 3}, {2, 3, 2}},
           [](X x) { return Term::build("masked_attention_gradient", x); },
           Known::Ranks},
          {"layer_norm",
           {{2, 3, 4}, {4}, {4}},
           [](X x) { return x[0].apply("layer_norm", {x[1].widened(), x[2].widened()}); }},
          {"top_k", {{2, 5, 2}}, [](X x) { return x[0].apply("top_k", {x[0].integers({2})}, {{"axis", 1}}); }},
          {"top_k", {{2, 5}}, [](X x) { return x[0].apply("top_k", {x[0].integers({3})}, {{"largest", false}}); }},
          {"inverse", {{2, 2, 2}}, [](X x) { return (x[0] + x[0].constant({2, 2}, {3, 0, 0, 3})).apply("inverse"); }},
      });
}

void add_products(std::vector<Case>& cases) {
  for (const bool left : {false, true}) {
    for (const bool right : {false, true}) {
      const Attributes transposes = {{"transpose_left", left}, {"transpose_right", right}};
      for (const auto& shapes : std::vector<std::vector<Shape>>{
               {{2, 1, 3, 3}, {2, 3, 3}}, {{2, 3, 3}, {3, 3}}, {{3}, {2, 3, 3}}, {{2, 3, 3}, {3}}, {{3}, {3}}}) {
        cases.push_back(plain("matmul", shapes, transposes));
      }
    }
  }
  for (const auto& [cell, gates] : {std::pair{"lstm", 4}, {"gru", 3}, {"tanh", 1}}) {
    std::vector<Shape> shapes = {{3, 2, 1}, {2L * gates, 1}, {2L * gates, 2}, {2L * gates}, {2L * gates}, {2, 2}};
    if (gates == 4) shapes.push_back({2, 2});
    cases.push_back({"recurrent", shapes, [cell = cell](Terms x) {
                       x.push_back(x[0].integers({3, 2}));
                       return Term::build("recurrent", x, {{"cell", cell}, {"reverse", true}});
                     }});
  }
}

void add_windows(std::vector<Case>& cases) {
  const Attributes wide = {
      {"strides", Ints{2, 1}}, {"pads", Ints{1, 0, 2, 1}}, {"dilations", Ints{1, 2}}, {"groups", 2}};
  const Attributes same = {{"strides", Ints{2}}, {"same_padding", true}, {"layout", "nhwc"}};
  cases.insert(cases.end(),
               {
                   plain("conv", {{2, 4, 5, 3}, {2, 2, 3, 2}}, wide),
                   plain("conv", {{1, 6, 2}, {3, 2, 3}}, same),
                   plain("conv", {{1, 1, 2}, {1, 1, 3}}, {{"strides", Ints{2}}}),
                   plain("conv_transpose", {{2, 2, 3, 3}, {2, 2, 3, 2}}, wide),
                   plain("conv_transpose", {{1, 3, 2}, {2, 3, 3}}, same),
                   plain("conv_transpose", {{1, 1, 3}, {1, 2, 2}}, {{"strides", Ints{3}}, {"output_padding", Ints{2}}}),
                   {"max_pool_with_indices",
                    {{1, 2, 7}},
                    [](X x) {
                      return x[0].apply("max_pool_with_indices", {},
                                        {{"kernel", Ints{2}}, {"strides", Ints{2}}, {"dilations", Ints{2}}});
                    },
                    Known::Ranks},
                   {"conv_input_gradient",
                    {{1, 3, 3}, {3, 2, 3}},
                    [=](X x) { return x[0].apply("conv_input_gradient", {x[1], x[0].integers({6})}, same); }},
                   {"conv_filter_gradient",
                    {{1, 3, 3}, {1, 6, 2}},
                    [=](X x) { return x[0].apply("conv_filter_gradient", {x[1], x[0].integers({3})}, same); }},
               });
  for (const char* kind : {"max", "mean"}) {
    const auto boxes = [=](X x) {
      return x[0].apply("box_pool", {x[0].constant({2, 4}, {0, 1, 3, 2, 0.5, -0.5, 2.5, 4}), x[0].integers({1, 1})},
                        {{"kind", kind}, {"bins", Ints{2, 2}}});
    };
    cases.insert(
        cases.end(),
        {
            plain("pool", {{1, 2, 5, 4}},
                  {{"kind", kind}, {"kernel", Ints{3, 2}}, {"strides", Ints{2, 1}}, {"pads", Ints{1, 1, 0, 1}}}),
            plain("pool", {{2, 6, 2}},
                  {{"kind", kind},
                   {"kernel", Ints{3}},
                   {"strides", Ints{2}},
                   {"pads", Ints{1, 1}},
                   {"round_up", true},
                   {"count_pads", true},
                   {"layout", "nhwc"}}),
            plain("adaptive_pool", {{2, 5, 3, 2}}, {{"kind", kind}, {"axes", Ints{1, -2, 3}}, {"bins", Ints{3, 4, 1}}}),
            {"box_pool", {{2, 4, 4, 2}}, boxes},
        });
  }
}

void add_sampling(std::vector<Case>& cases) {
  for (const char* kind : {"linear", "cubic"}) {
    for (const char* align : {"starts", "centres", "corners"}) {
      const Attributes attributes = {{"axes", Ints{1, -1}}, {"kind", kind}, {"align", align}};
      cases.push_back({"interpolate", {{2, 3, 2, 4}}, [=](X x) {
                         return x[0].apply("interpolate", {x[0].integers({5, 3})}, attributes);
                       }});
    }
  }
  const auto scaled = [](X x) {
    const Term scales = x[0].with(tensor::constant(x[0].builder(), f32({2}, {1.25, 2})));
    return x[0].apply("interpolate", {x[0].integers({3, 4}), scales}, {{"axes", Ints{0, 1}}});
  };
  cases.insert(
      cases.end(),
      {
          {"interpolate", {{3, 2}}, scaled},
          {"resize",
           {{2, 3, 4}},
           [](X x) { return x[0].apply("resize", {x[0].integers({5, 3})}, {{"axes", Ints{1, 2}}}); }},
          {"sample", {{3, 4, 2}, {6, 2}}, [](X x) { return x[0].apply("sample", {x[1] * 3 + 1}); }, Known::Sizes},
      });
}

std::vector<Case> all_cases() {
  std::vector<Case> cases;
  for (const auto add : {add_elementwise, add_movement, add_reductions, add_products, add_windows, add_sampling}) {
    add(cases);
  }
  return cases;
}

Program program_of(const Case& each, Known known, DType dtype = DType::F64) {
  Program program(context());
  Builder b(program.body());
  Terms inputs;
  for (const Shape& shape : each.shapes) {
    Dims dims(shape.begin(), shape.end());
    for (size_t i = 0; known == Known::Ranks && i < dims.size(); ++i) {
      dims[i] = Dim::symbol(fmt::format("n{}_{}", inputs.size(), i));
    }
    const Type type = known == Known::Nothing ? Type::unranked(dtype) : Type::tensor(dtype, dims);
    inputs.emplace_back(b, program.add_input(fmt::format("x{}", inputs.size()), type));
  }
  b.create("cf.return", {each.build(inputs)});
  program.set_output_names({"y"});
  return program;
}

NamedTensors inputs_of(const Case& each, DType dtype = DType::F64) {
  NamedTensors inputs;
  for (size_t i = 0; i < each.shapes.size(); ++i) {
    inputs[fmt::format("x{}", i)] = random_tensor(each.shapes[i], i + 1, dtype);
  }
  return inputs;
}

NamedTensors converted(NamedTensors tensors, DType dtype) {
  for (auto& [name, tensor] : tensors) tensor = Tensor::of_floats(dtype, tensor.shape(), tensor.floats());
  return tensors;
}

/// Each test takes a share of the cases.
class OpGradients : public testing::TestWithParam<size_t> {
 public:
  static constexpr size_t kShares = 4;

 protected:
  static void for_each_case(const std::function<void(const Case&)>& check) {
    const std::vector<Case> cases = all_cases();
    for (size_t i = GetParam(); i < cases.size(); i += kShares) {
      SCOPED_TRACE(fmt::format("case {}, of {}", i, cases[i].name));
      EXPECT_NO_THROW(check(cases[i]));
    }
  }
};

TEST_P(OpGradients, AgreeWithFiniteDifferencesWhateverIsKnownOfTheShapes) {
  for_each_case([](const Case& each) {
    const Program fixed = program_of(each, Known::Sizes);
    const NamedTensors seeded = with_seeds(fixed, inputs_of(each));
    const std::vector<Tensor> expected = finite_differences(fixed, seeded);
    for (const Known known : {Known::Sizes, Known::Ranks, Known::Nothing}) {
      SCOPED_TRACE(static_cast<int>(known));
      if (known > each.least) continue;
      EXPECT_THAT(gradients(program_of(each, known), seeded), AreCloseTo(expected, kDifferences));
    }
  });
}

TEST_P(OpGradients, AreTheSameOnTheFastKernels) {
  for_each_case([](const Case& each) {
    const Program program = program_of(each, std::min(each.least, Known::Ranks), DType::F32);
    const NamedTensors seeded = with_seeds(program, inputs_of(each, DType::F32));
    EXPECT_THAT(gradients(program, seeded, kCpuBackends), AreCloseTo(gradients(program, seeded), {1e-4, 1e-5}));
  });
}

TEST_P(OpGradients, KeepAHalfType) {
  for_each_case([](const Case& each) {
    const Program program = program_of(each, Known::Sizes, DType::BF16);
    for (const Tensor& gradient : gradients(program, with_seeds(program, converted(inputs_of(each), DType::BF16)))) {
      EXPECT_EQ(gradient.dtype(), DType::BF16);
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Shares, OpGradients, testing::Range<size_t>(0, OpGradients::kShares));

TEST(GradientRules, EveryOpHasACaseOrNeedsNone) {
  std::set<std::string> unchecked;
  for (const auto& [name, def] : context().ops()) {
    if (def.dialect() == "tensor") unchecked.emplace(def.short_name());
  }
  for (const Case& each : all_cases()) unchecked.erase(each.name);
  // These give no float from a float, but for the last three, which the manual lists.
  EXPECT_THAT(unchecked, testing::UnorderedElementsAre(
                             "and", "or", "xor", "not", "less", "less_equal", "equal", "not_equal", "constant", "shape",
                             "sizes", "iota", "one_hot", "nonzero", "arg_reduce", "order_rows", "search_sorted",
                             "random", "counter_uniform", "quantize", "unpack_nibbles", "integer_matmul",
                             "integer_conv", "ravel_indices", "suppress", "pool_gradient", "box_pool_gradient"));
}

Tensor gradient_at(const Floats& x, const std::function<Term(const Term&)>& function) {
  const Shape shape = {std::ssize(x)};
  const Program program =
      program_of({"", {shape}, [&](X in) { return function(in[0]).total("sum"); }}, Known::Sizes, DType::F32);
  return gradients(program, {{"x0", f32(shape, x)}, {"y@GRAD", f32({}, {1})}}, kCpuBackends)[0];
}

TEST(GradientRules, ProductsPassThroughZeros) {
  const auto running = [](const Term& x) { return x.apply("scan", {}, {{"kind", "prod"}, {"axis", 0}}); };
  EXPECT_THAT(gradient_at({2, 0, 3}, [](const Term& x) { return x.total("prod"); }), IsCloseTo(f32({3}, {0, 6, 0})));
  EXPECT_THAT(gradient_at({0, 0, 3}, [](const Term& x) { return x.total("prod"); }), IsCloseTo(f32({3}, {0, 0, 0})));
  EXPECT_THAT(gradient_at({2, 0, 3, 0}, running), IsCloseTo(f32({4}, {1, 8, 0, 0})));
}

TEST(GradientRules, KinksAreAsTheManualSays) {
  EXPECT_THAT(
      gradient_at({0}, [](const Term& x) { return x.apply("relu") + abs(x) + max(x, 0) + x.apply("clamp", {0, 1}); }),
      IsCloseTo(f32({1}, {0})));
  EXPECT_THAT(gradient_at({4, 1, 4}, [](const Term& x) { return x.total("max"); }), IsCloseTo(f32({3}, {0.5, 0, 0.5})));
}

TEST(GradientRules, WhatASelectLeavesAsideDoesNoHarm) {
  const auto guarded = [](const Term& x) { return select(x > 0, sqrt(x) + log(x), exp(x)); };
  EXPECT_THAT(gradient_at({0, -1, 400}, guarded), IsCloseTo(f32({3}, {1, std::exp(-1), 0.0275})));
}

TEST(GradientRules, AGradientHasOneToo) {
  const auto slope = [](const Term& x) {
    const Term y = x * x * x;
    return x.with(autodiff::gradient(x.builder(), {y}, {y.filled({y.shape()}, 1)}, {x})[0]);
  };
  EXPECT_THAT(gradient_at({0, 2}, slope), IsCloseTo(f32({2}, {0, 12})));
}

}  // namespace
}  // namespace pirogue::test
