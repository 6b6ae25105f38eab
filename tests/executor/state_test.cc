#include <gmock/gmock.h>

#include <thread>

#include "executor/analysis/buffer_assignment.h"
#include "executor/runtime/runner.h"
#include "tests/support/matchers.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

const std::string kVariables = R"(
  %a = cf.state {name = "a", value = dense<f32[2], [1, 2]>}
  %b = cf.state {name = "b", value = dense<f32[2], [10, 20]>}
)";

std::string with_state(std::string_view inputs, const std::string& body) {
  return program_text(inputs, kVariables + body);
}

void expect_state(const Executable& model, const Floats& a, const Floats& b) {
  const NamedTensors state = model.state();
  EXPECT_THAT(state.at("a"), IsCloseTo(f32({2}, a)));
  EXPECT_THAT(state.at("b"), IsCloseTo(f32({2}, b)));
}

const std::string kMomentum = with_state("%g: f32[2]", R"(
  %velocity = tensor.add %b, %g
  %next = tensor.sub %a, %velocity
  cf.set_state %a, %next
  cf.set_state %b, %velocity
  cf.return %a)");

TEST(State, LastsFromCallToCallAndReadsAsTheCallBegan) {
  for (const Strings& backends : {kReference, kCpuBackends}) {
    const Executable model = compile(kMomentum, backends);
    EXPECT_THAT(model.run({{"g", f32({2}, {1, 1})}}), AreCloseTo({f32({2}, {1, 2})}));
    EXPECT_THAT(model.run({{"g", f32({2}, {1, 1})}}), AreCloseTo({f32({2}, {-10, -19})}));
    model.trim();
    expect_state(model, {-22, -41}, {12, 22});
  }
}

TEST(State, IsUpdatedByOneKernelInPlace) {
  const Program program = at_stage(kMomentum, Stage::Plan);
  EXPECT_THAT(kernel_choices(program), testing::ElementsAre("llvm f32 add + sub"));
  const BufferAssignment plan(program);
  EXPECT_EQ(plan.buffer_of(value_named(program, "next")), plan.buffer_of(value_named(program, "a")));
  EXPECT_EQ(plan.buffer_of(value_named(program, "velocity")), plan.buffer_of(value_named(program, "b")));
}

TEST(State, VariablesMayTakeEachOthersValuesInAnyOrder) {
  for (const char* next : {"%p = tensor.flatten %b\n %q = tensor.flatten %a", "%p = tensor.abs %b\n %q = tensor.abs %a",
                           "%s = tensor.add %a, %b\n %p = tensor.sub %s, %a\n %q = tensor.min %s, %a"}) {
    for (uint64_t seed = 0; seed < 4; ++seed) {
      const std::string text =
          with_state("", fmt::format("{}\n cf.set_state %a, %p\n cf.set_state %b, %q\n cf.return", next));
      const Executable model = compile(text, seed % 2 ? kReference : kCpuBackends, {.shuffle_seed = seed});
      model.run({});
      expect_state(model, {10, 20}, {1, 2});
    }
  }
}

TEST(State, IsAsItWasAfterACallThatFails) {
  const Executable model = compile(with_state("%i: i64[], %x: f32[N]", R"(
    %twice = tensor.add %a, %a
    cf.set_state %a, %twice
    cf.set_state %b, %x
    %y = tensor.gather %b, %i
    cf.return %y)"));
  EXPECT_THAT([&] { model.run({{"i", i64({}, {5})}, {"x", f32({2}, {0, 0})}}); }, FailsWith("out of range"));
  EXPECT_THAT([&] { model.run({{"i", i64({}, {0})}, {"x", f32({3}, {0, 0, 0})}}); }, FailsWith("cannot reshape"));
  expect_state(model, {1, 2}, {10, 20});
  model.run({{"i", i64({}, {0})}, {"x", f32({2}, {7, 8})}});
  expect_state(model, {2, 4}, {7, 8});
}

TEST(State, IsWholeWhereverACallIsInterrupted) {
  for (int instructions = 1; instructions <= 6; ++instructions) {
    const Executable model = compile(kMomentum, kReference);
    std::atomic<bool> stop = false;
    int done = 0;
    const auto count = [&](auto&&...) { stop = ++done >= instructions; };
    try {
      model.run({{"g", f32({2}, {1, 1})}}, count, {.interrupt = &stop});
      expect_state(model, {-10, -19}, {11, 21});
    } catch (const Error&) {
      expect_state(model, {1, 2}, {10, 20});
    }
  }
}

TEST(State, MayLiveInTheCallersMemory) {
  const Executable model = compile(program_text("%g: f32[]", R"(
    %a = cf.state {name = "a", value = weight<f32[20], "absent">}
    %next = tensor.add %a, %g
    cf.set_state %a, %next
    cf.return %g)"));
  const NamedTensors inputs = {{"g", f32({}, {2})}};
  runtime::State state = model.copy_state();
  runtime::SessionCall call = {&state};
  EXPECT_THAT([&] { state.borrow({{"a", f32({19}, Floats(19, 0))}}); }, FailsWith("declares f32[20]"));
  for (const double first : {1.0, 5.0}) {
    const Tensor own = f32({20}, Floats(20, first));
    state.borrow({{"a", own}});
    model.run(inputs, {}, {}, &call);
    EXPECT_THAT([&] { model.run(inputs); }, FailsWith("the state is missing"));
    EXPECT_THAT(own, IsCloseTo(f32({20}, Floats(20, first + 2))));
  }
}

TEST(State, IsSetByAnInputOfItsName) {
  const Executable model = compile(kMomentum);
  model.run({{"g", f32({2}, {0, 0})}, {"b", f32({2}, {1, 1})}});
  expect_state(model, {0, 1}, {1, 1});
  EXPECT_THAT([&] { model.set_state({{"a", f32({2}, {5, 5})}, {"b", f32({1}, {5})}}); },
              FailsWith(R"("b": the program declares f32[2])"));
  EXPECT_THAT([&] { model.set_state({{"c", f32({1}, {5})}}); }, FailsWith(R"(no state variable "c")"));
  expect_state(model, {0, 1}, {1, 1});
}

TEST(State, CallsFromManyThreadsTakeTurns) {
  const Executable model = compile(kMomentum);
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 50; ++i) model.run({{"g", f32({2}, {1, 0})}});
      });
    }
  }
  expect_state(model, {1 - 200 * 10 - 200 * 201 / 2.0, 2 - 200 * 20}, {210, 20});
}

TEST(State, IsRefusedWhereItHasNoMeaning) {
  const auto refusal = [](const std::string& body) {
    return [=] { compile(with_state("%p: bool[]", body + "\ncf.return")); };
  };
  EXPECT_THAT(refusal("cf.set_state %a, %b\n cf.set_state %a, %a"), FailsWith("is set twice"));
  EXPECT_THAT(refusal("cf.set_state %a, %p"), FailsWith("cannot hold bool[]"));
  EXPECT_THAT(refusal("%c = tensor.abs %a\n cf.set_state %c, %a"), FailsWith("result of a cf.state"));
  EXPECT_THAT(refusal("cf.if %p then {\n cf.set_state %a, %b\n cf.yield\n} else {\n cf.yield\n}"),
              FailsWith("may not stand in a region"));
  EXPECT_THAT(refusal(R"(%c = cf.state {name = "a", value = dense<f32[], [1]>})"),
              FailsWith(R"(two variables are named "a")"));
}

}  // namespace
}  // namespace pirogue::test
