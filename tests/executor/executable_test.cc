#include <gmock/gmock.h>

#include <thread>

#include "tests/support/matchers.h"
#include "tests/support/op_case.h"
#include "tests/support/random_program.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

TEST(Executable, NamesTheInputThatDoesNotFit) {
  const Executable model = compile(one_op_text("tensor.add", {"f32[N, 2]", "f32[N, 2]"}));
  const Tensor good = counting({3, 2});
  const std::pair<NamedTensors, std::string> rows[] = {
      {{{"a", good}}, R"(input "b" is missing; the model takes "a", "b")"},
      {{{"a", good}, {"b", good}, {"c", good}}, R"(there is no input "c")"},
      {{{"a", good}, {"b", i32({1, 2}, {1, 2})}}, R"(input "b" must have dtype f32, found i32[1, 2])"},
      {{{"a", good}, {"b", counting({2})}}, R"(input "b" must have rank 2)"},
      {{{"a", good}, {"b", counting({3, 5})}}, "with size 2 on axis 1"},
      {{{"a", good}, {"b", counting({4, 2})}}, "with size 3 on axis 0"},
  };
  for (const auto& row : rows) EXPECT_THAT([&] { model.run(row.first); }, FailsWith(row.second));
}

TEST(Executable, SizesThatClashInsideNameTheOp) {
  const Executable model = compile(one_op_text("tensor.matmul", {"f32[A, B]", "f32[C, D]"}));
  EXPECT_THAT([&] { model.run(as_operands({counting({2, 3}), counting({4, 5})})); },
              FailsWith("tensor.matmul -> r0: cannot multiply f32[2, 3] by f32[4, 5]"));
}

TEST(Executable, AnIndexOutOfRangeIsAnErrorAndTheNextCallWorks) {
  const Executable model = compile(one_op_text("tensor.gather", {"f32[N]", "i64[]"}));
  const auto at = [&](int64_t index) { return model.run(as_operands({counting({3}), i64({}, {index})})); };
  for (const int64_t index : Ints{3, -4, INT64_MAX, INT64_MIN}) {
    EXPECT_THAT([&] { at(index); }, FailsWith(fmt::format("index {} is out of range for a size of 3", index)));
    EXPECT_THAT(at(-1), AreCloseTo({f32({}, {3})}));
  }
}

TEST(Executable, FollowsShapesThatAnInputsElementsGive) {
  const Executable model = compile(one_op_text("tensor.reshape", {"f32[6]", "i64[2]"}));
  for (const Shape& shape : {Shape{2, 3}, Shape{3, 2}, Shape{2, 3}}) {
    EXPECT_THAT(model.run(as_operands({counting({6}), i64({2}, shape)})), AreCloseTo({counting(shape)}));
  }
}

TEST(Executable, OutputsOutliveLaterCalls) {
  const Executable model = compile(one_op_text("tensor.neg", {"f32[N]"}));
  // Small ones are copied, and large ones lent.
  for (const int64_t size : {1, 1 << 20}) {
    const auto all = [&](double value) { return f32({size}, Floats(size, value)); };
    const std::vector<Tensor> first = model.run({{"a", all(1)}});
    const std::vector<Tensor> second = model.run({{"a", first[0]}});
    EXPECT_THAT(model.run({{"a", all(3)}}), AreCloseTo({all(-3)}));
    EXPECT_THAT(first, AreCloseTo({all(-1)}));
    EXPECT_THAT(second, AreCloseTo({all(1)}));
  }
}

TEST(Executable, ServesSeveralThreadsWithDifferentShapes) {
  constexpr int kThreads = 4, kShapes = 7;
  const std::string text = random_program(1, 40);
  const Executable shared = compile(text), plain = compile_plainly(text);
  std::vector<NamedTensors> inputs;
  std::vector<std::vector<Tensor>> expected;
  for (int i = 0; i < kShapes; ++i) {
    expected.push_back(plain.run(inputs.emplace_back(random_program_inputs(i, 1 + 5 * i))));
  }

  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int first = 0; first < kThreads; ++first) {
    threads.emplace_back([&, first] {
      for (int call = first; call < first + 40; ++call) {
        EXPECT_THAT(shared.run(inputs[call % kShapes]), AreCloseTo(expected[call % kShapes], {1e-4, 1e-4}));
      }
    });
  }
}

}  // namespace
}  // namespace pirogue::test
