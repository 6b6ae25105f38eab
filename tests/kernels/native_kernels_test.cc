#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "tests/support/layers.h"
#include "tests/support/op_kernels.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

constexpr std::array kNativeDTypes = {DType::F32, DType::F64, DType::I32, DType::I64};

/// Random elements with many ties, and the extremes of their dtype.
Tensor tied(const Shape& shape, DType dtype) {
  if (!is_float(dtype)) {
    Ints elements = random_tensor(shape, 1, dtype).ints();
    const Ints odd = {INT64_MIN, INT64_MAX, INT32_MIN, INT32_MAX};
    for (size_t i = 40; i < elements.size(); i += 301) elements[i] = wrap_to(dtype, odd[i % odd.size()]);
    return Tensor::of_ints(dtype, shape, elements);
  }
  Floats elements = random_tensor(shape, 1).floats();
  const Floats odd = {NAN, -NAN, INFINITY, -INFINITY, 1e-45};
  for (size_t i = 0; i < elements.size(); ++i) {
    elements[i] = i % 301 == 40 ? odd[i / 301 % odd.size()] : std::round(elements[i] * 9);
  }
  return Tensor::of_floats(dtype, shape, elements);
}

std::vector<NamedTensors> calls_with(const std::vector<Shape>& shapes, DType dtype) {
  std::vector<NamedTensors> calls;
  for (const Shape& shape : shapes) {
    calls.push_back({{"x", tied(shape, dtype)}});
    calls.push_back({{"x", random_tensor(shape, 2, dtype)}});
  }
  return calls;
}

TEST(ArgReduce, FusesAndMatchesReference) {
  for (const DType dtype : {DType::F32, DType::F16, DType::I64, DType::U8, DType::Bool}) {
    for (const std::string kind : {"min", "max"}) {
      expect_sound_kernel(
          fmt::format("%x: {}[A, B, C]", dtype),
          fmt::format("%i = tensor.arg_reduce %x {{kind = \"{}\", axis = 1}}\n%y = tensor.cast %i {{to = i32}}", kind),
          {"%y"}, "llvm i64 arg_reduce + cast", calls_with({{3, 1, 5}, {401, 19, 1}, {2, 19, 1003}}, dtype), kExact);
    }
  }
}

TEST(ArgReduce, FusesWithOtherPassesOverItsRow) {
  const std::string body =
      "%p = tensor.softmax %x\n%best = tensor.reduce %p {kind = \"max\", axes = [-1]}\n"
      "%i = tensor.arg_reduce %p {kind = \"max\", axis = -1}\n%j = tensor.cast %i {to = f32}\n%y = tensor.add %best, "
      "%j";
  expect_sound_kernel("%x: f32[A, B]", body, {"%y", "%i"},
                      "llvm f32 reduce + sub + exp + reduce + div + reduce + arg_reduce + cast + add",
                      calls_with({{1, 30}, {50, 37}}, DType::F32), {});
}

TEST(ArgReduce, IsGeneratedForAnUnknownRank) {
  const std::string text =
      program_text("%x: f32[*]", "%y = tensor.arg_reduce %x {kind = \"min\", axis = 1}\ncf.return %y");
  const Executable fast = compile(text), plain = compile_plainly(text);
  EXPECT_THAT(kernel_choices(fast.program()), testing::ElementsAre("llvm f32 arg_reduce"));
  for (const NamedTensors& call : calls_with({{3, 50}, {2, 19, 5, 7}}, DType::F32)) {
    EXPECT_THAT(fast.run(call), AreCloseTo(plain.run(call), kExact));
  }
}

TEST(ArgReduce, NamesAnEmptyAxisAndLeavesFewElementsAlone) {
  const auto text = [](const std::string& type) {
    return program_text("%x: " + type, "%y = tensor.arg_reduce %x {kind = \"max\", axis = 1}\ncf.return %y");
  };
  EXPECT_THAT([&] { run_text(text("f32[A, B]"), {{"x", f32({2, 0}, {})}}); }, FailsWith("is empty"));
  EXPECT_EQ(run_text(text("f32[A, B]"), {{"x", f32({0, 2}, {})}})[0].shape(), (Shape{0, 1}));
  EXPECT_THAT(kernel_choices(at_stage(text("f32[1, 50]"), Stage::Kernel)),
              testing::ElementsAre("reference f32 arg_reduce"));
}

TEST(TopK, SelectsAndSortsAsReferenceDoes) {
  for (const DType dtype : {DType::F32, DType::F64, DType::BF16, DType::I64, DType::I32, DType::U8}) {
    for (const bool largest : {true, false}) {
      for (const int64_t k : {1, 5, 701}) {
        expect_sound_kernel(fmt::format("%x: {}[A, B, C]", dtype),
                            constant_line("k", i64({1}, {k})) +
                                fmt::format("%y, %i = tensor.top_k %x, %k {{axis = 1, largest = {}}}", largest),
                            {"%y", "%i"}, fmt::format("llvm {} top_k", dtype),
                            calls_with({{0, k, 1}, {3, k, 3}, {2, 5003, 1}}, dtype), kExact);
      }
    }
  }
}

TEST(Scan, MatchesReferenceExactly) {
  for (const DType dtype : kNativeDTypes) {
    for (const std::string kind : {"sum", "prod", "min", "max"}) {
      for (const std::string flags :
           {"", ", reverse = true", ", exclusive = true", ", exclusive = true, reverse = true"}) {
        std::vector<Shape> shapes = {{2, 0, 3}, {2, 1, 17}, {3, 130, 1}, {2, 9, 35}};
        if (flags.empty() && kind == "sum") shapes.push_back({2, 700, 67});
        expect_sound_kernel(fmt::format("%x: {}[A, B, C]", dtype),
                            fmt::format("%y = tensor.scan %x {{kind = \"{}\", axis = 1{}}}", kind, flags), {"%y"},
                            fmt::format("llvm {} scan", dtype), calls_with(shapes, dtype), kExact);
      }
    }
  }
}

TEST(AdaptivePool, MatchesReferenceOnAnyAxes) {
  for (const std::string kind : {"mean", "max"}) {
    for (const std::string bins :
         {"axes = [1, 2], bins = [3, 2]", "axes = [3, 2], bins = [9, 4]", "axes = [1, 2, 3], bins = [2, 3, 2]"}) {
      expect_sound_kernel("%x: f32[A, B, C, D]",
                          fmt::format("%y = tensor.adaptive_pool %x {{kind = \"{}\", {}}}", kind, bins), {"%y"},
                          "llvm f32 adaptive_pool",
                          calls_with({{0, 1, 1, 1}, {1, 1, 1, 1}, {2, 7, 5, 19}, {2, 31, 37, 67}}, DType::F32), {});
    }
  }
}

TEST(Scatter, UpdatesInOrderAsReferenceDoes) {
  for (const DType dtype : kNativeDTypes) {
    for (const std::string kind : {"set", "sum", "prod", "min", "max"}) {
      // The indices repeat, and half are negative.
      const auto call = [&](int64_t outer, int64_t count, int64_t inner) {
        return NamedTensors{{"x", random_tensor({outer, 100, inner}, 1, dtype)},
                            {"i", random_tensor({count}, 2, DType::I32)},
                            {"u", tied({outer, count, inner}, dtype)},
                            {"one", random_tensor({}, 3, dtype)}};
      };
      std::vector<NamedTensors> calls = {call(1, 0, 2), call(2, 70, 1), call(1, 300, 1), call(2, 40, 19)};
      if (kind == "sum" || kind == "set") calls.push_back(call(1, 1001, 83));
      expect_sound_kernel(fmt::format("%x: {0}[A, 100, C], %i: i32[B], %u: {0}[A, B, C], %one: {0}[]", dtype),
                          fmt::format("%y = tensor.scatter %x, %i, %u {{kind = \"{0}\", axis = 1}}\n%z = "
                                      "tensor.scatter %x, %i, %one {{kind = \"{0}\", axis = 1}}",
                                      kind),
                          {"%y", "%z"}, fmt::format("llvm {} scatter", dtype), calls, kExact);
    }
  }
}

TEST(Scatter, ChecksIndicesAndLeavesBroadcastRowsToReference) {
  const Executable scatter =
      compile(program_text("%x: f32[3, 2], %i: i64[2], %u: f32[N, 2]", "%y = tensor.scatter %x, %i, %u\ncf.return %y"));
  const auto run = [&](const Ints& indices, int64_t rows) {
    return scatter.run({{"x", counting({3, 2})}, {"i", i64({2}, indices)}, {"u", counting({rows, 2})}})[0];
  };
  EXPECT_THAT(run({1, 2}, 1), IsCloseTo(f32({3, 2}, {1, 2, 1, 2, 1, 2})));
  EXPECT_THAT([&] { run({0, 3}, 2); }, FailsWith("index 3 is out of range"));
  EXPECT_THAT([&] { run({INT64_MIN, 0}, 2); }, FailsWith("out of range"));
}

TEST(Nonzero, ListsWhatReferenceDoes) {
  const std::string text = program_text("%x: bool[A, B, C], %n: i64[1]", "%y = tensor.nonzero %x, %n\ncf.return %y");
  const Executable fast = compile(text, kCpuBackends, {.threads = 3}), plain = compile_plainly(text);
  EXPECT_THAT(kernel_choices(fast.program()), testing::ElementsAre("llvm bool nonzero"));
  for (const Shape& shape : std::vector<Shape>{{0, 2, 3}, {1, 1, 1}, {3, 1, 13}, {5, 701, 83}}) {
    for (const int64_t period : {1, 3, 9, 40000}) {
      Ints mask(element_count(shape));
      for (int64_t i = std::ssize(mask) - 1; i >= 0; i -= period) mask[i] = 1;
      const int64_t count = std::ranges::count(mask, 1);
      const NamedTensors call = {{"x", bools(shape, mask)}, {"n", i64({1}, {count})}};
      EXPECT_THAT(fast.run(call), AreCloseTo(plain.run(call), kExact));
    }
  }
  EXPECT_THAT([&] { fast.run({{"x", bools({1, 1, 3}, {1, 1, 1})}, {"n", i64({1}, {2})}}); },
              FailsWith("3 elements are true, not 2"));
}

/// Boxes on a coarse grid, so that overlaps and scores tie. Some have no area, are upside down, or are not finite.
NamedTensors detections(const Ints& offsets, int64_t classes, int64_t boxes_in_row, DType dtype) {
  const int64_t rows = offsets.back();
  Floats boxes = random_tensor({rows, boxes_in_row, 4}, 1).floats(),
         scores = random_tensor({rows, classes}, 2).floats();
  for (size_t i = 0; i < boxes.size(); ++i) {
    boxes[i] = i % 4 < 2 ? std::round(boxes[i] * 6) : boxes[i - 2] + std::round(boxes[i] * 5 + 4);
  }
  for (size_t i = 0; i < scores.size(); ++i) scores[i] = i % 97 == 5 ? NAN : std::round(scores[i] * 64) / 64;
  for (size_t i = 50; i < boxes.size(); i += 211) boxes[i] = i % 2 == 0 ? NAN : INFINITY;
  return {{"boxes", Tensor::of_floats(dtype, {rows, boxes_in_row, 4}, boxes)},
          {"scores", Tensor::of_floats(dtype, {rows, classes}, scores)},
          {"offsets", i64({std::ssize(offsets)}, offsets)}};
}

TEST(Suppress, KeepsWhatReferenceDoes) {
  for (const DType dtype : {DType::F32, DType::F64}) {
    const std::vector calls = {detections({0}, 2, 1, dtype), detections({0, 0}, 2, 1, dtype),
                               detections({0, 9, 9, 70}, 3, 3, dtype), detections({0, 700}, 7, 1, dtype)};
    for (const std::string kind : {"greedy", "linear", "gaussian"}) {
      for (const std::string settings :
           {"keep = -1", "keep = 0", "keep = 20, decayed_above = -0.5, drop_undefined = false",
            "keep = 20, score_above = 0.0, skipped_class = 1",
            "keep = 300, score_above = 0.25, overlap = 0.1, decayed_above = 0.1, pixels = true",
            "keep = 100, candidates = 12, overlap = 0.9, eta = 0.9"}) {
        expect_sound_kernel(
            in_dtype("%boxes: f32[R, B, 4], %scores: f32[R, C], %offsets: i64[N]", dtype),
            fmt::format("%i, %y, %ends = tensor.suppress %boxes, %scores, %offsets {{kind = \"{}\", {}}}", kind,
                        settings),
            {"%i", "%y", "%ends"}, fmt::format("llvm {} suppress", dtype), calls, kExact);
      }
    }
  }
}

}  // namespace
}  // namespace pirogue::test
