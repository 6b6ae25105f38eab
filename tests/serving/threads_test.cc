// `make sanitize` runs these under ThreadSanitizer too.

#include <future>
#include <thread>

#include "tests/serving/network.h"
#include "tests/support/busy_cores.h"
#include "tests/support/layer_gradients.h"
#include "tests/support/matchers.h"
#include "tests/support/oracle.h"
#include "tests/support/run.h"

namespace pirogue::test {
namespace {

constexpr int kCallers = 16;
constexpr double kEndless = std::numeric_limits<double>::infinity();

template <class Body>
auto on_another_thread(const Body& body) {
  return std::async(std::launch::async, body).get();
}

class Serving : public testing::TestWithParam<Strings> {
 protected:
  static Model load() { return load_network({.threads = 2, .backends = GetParam()}); }
};

INSTANTIATE_TEST_SUITE_P(Backends, Serving, testing::Values(kCpuBackends, Strings{kFallback}, kReference));

TEST_P(Serving, SixteenCallersWithTheirOwnShapesGetTheSerialAnswers) {
  const Model serial = load(), shared = load();
  std::vector<std::vector<Tensor>> answers;
  for (int i = 0; i < kCallers; ++i) answers.push_back(serial.run(image_of(4 + i)));
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < kCallers; ++caller) {
    callers.emplace_back([&, caller] {
      for (int call = 0; call < 12; ++call) {
        const int which = (caller + call * 5) % kCallers;
        EXPECT_THAT(shared.run(image_of(4 + which)), AreCloseTo(answers[which], kExact));
        if (call == caller) shared.trim();
      }
    });
  }
}

TEST_P(Serving, LoadsRunsAndFreesOnThreeThreads) {
  std::optional<Model> model = on_another_thread(load);
  const std::vector<Tensor> outputs = on_another_thread([&] { return model->run(image_of(9)); });
  on_another_thread([&] { model.reset(); });
  EXPECT_THAT(outputs, AreCloseTo(load().run(image_of(9)), kExact));
}

TEST_P(Serving, RunsThatFailDisturbNoOther) {
  const Model model = load();
  const std::vector<Tensor> answer = model.run(image_of(8));
  std::atomic<bool> cancelled = false;
  const auto fails = [&](const NamedTensors& inputs, const Limits& limits, const char* message) {
    return std::jthread([=] {
      EXPECT_THAT([&] { model.run(inputs, limits); }, FailsWith(message));
      EXPECT_THAT(model.run(image_of(8)), AreCloseTo(answer, kExact));
    });
  };
  const std::jthread others[] = {
      fails(image_of(8, kEndless), {.interrupt = &cancelled}, "interrupted"),
      fails(image_of(8, kEndless), {.interrupt = &cancelled, .deadline = deadline_in(1000)}, "interrupted"),
      fails(image_of(8, kEndless), {.deadline = deadline_in(0.02)}, "did not end by its deadline"),
      fails(image_of(8), {.deadline = deadline_in(0)}, "did not end by its deadline"),
      fails(image_of(8, kEndless), {.max_trips = 1000}, "limit of 1000 trips"),
      fails(image_of(1), {}, "tensor.conv")};
  for (int call = 0; call < 20; ++call) {
    EXPECT_THAT(model.run(image_of(8), {.deadline = deadline_in(1000)}), AreCloseTo(answer, kExact));
  }
  cancelled = true;
}

TEST(SharedPool, GivesTheSameBitsHoweverManyWorkersAreIdle) {
  const std::string lstm =
      constant_line("w", random_tensor({256, 64}, 1)) + constant_line("b", random_tensor({256}, 2)) + R"(
    %y, %last, %cell = tensor.recurrent %x, %w, %w, %b, %b, %h, %h {cell = "lstm"}
    cf.return %y)";
  const std::string texts[] = {
      descent_text(), program_text("%x: f32[3, N, 64], %h: f32[N, 64]", lstm),
      program_text("%a: f32[N, 1000], %b: f32[1000, N]", "%y = tensor.matmul %a, %b\ncf.return %y")};
  for (const std::string& text : texts) {
    for (const Strings& backends : {kCpuBackends, Strings{kFallback}}) {
      const NamedTensors inputs = random_inputs(text, {{"N", 40}});
      const auto second_call = [&] {
        const Executable model = compile(text, backends, {.threads = 4});
        model.run(inputs);
        return model.run(inputs);
      };
      const std::vector<Tensor> answer = second_call();
      const BusyCores busy(4);
      EXPECT_THAT(second_call(), AreCloseTo(answer, kExact));
    }
  }
}

}  // namespace
}  // namespace pirogue::test
