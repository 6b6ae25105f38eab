// `make sanitize` runs these under ThreadSanitizer too.

#include <thread>

#include "tests/support/matchers.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"
#include "tools/api/session.h"

namespace pirogue::test {
namespace {

constexpr int kSessions = 16, kSteps = 24;
constexpr int64_t kHeads = 2, kWidth = 16;

/// Attention over a cache that grows, with a variable that counts the calls. Unless `at` is 0, a call fails late.
Model load_decoder(const Strings& backends) {
  const std::string inputs = "%x: f32[B, 2, T, 16], %past: f32[B, 2, P, 16], %at: i64[], %by: f32[]";
  const std::string body = constant_line("w", random_tensor({kWidth, kWidth}, 1)) + R"(
    cf.default %by {value = dense<f32[], [1]>}
    %count = cf.state {name = "count", value = dense<f32[], [0]>}
    %next = tensor.add %count, %by
    cf.set_state %count, %next
    %keys = tensor.matmul %x, %w
    %present = tensor.concat %past, %keys {axis = 2}
    %scores = tensor.matmul %x, %present {transpose_right = true}
    %weights = tensor.softmax %scores
    %mixed = tensor.matmul %weights, %present
    %shifted = tensor.add %mixed, %next
    %wrapped = tensor.unsqueeze %shifted {axes = [0]}
    %y = tensor.gather %wrapped, %at
    cf.return %y, %present)";
  return Model::load_bytes(program_text(inputs, body), "", {.threads = 2, .backends = backends});
}

NamedTensors tokens(int64_t batch, int64_t count, uint64_t seed, int64_t at = 0) {
  return {{"x", random_tensor({batch, kHeads, count, kWidth}, seed)}, {"at", i64({}, {at})}};
}

/// Each `index` has its own tokens, and its own steps at which it fails, reorders and needs a specialisation.
std::vector<Tensor> decode(const Session& session, int index) {
  std::vector<Tensor> answers;
  for (int step = 0; step < kSteps; ++step) {
    if (step == index) {
      EXPECT_THAT([&] { session.run(tokens(2, 1, 0, 1)); }, FailsWith("out of range"));
    }
    if (step == index + 3) session.reorder({1, 1});
    NamedTensors inputs = tokens(2, 1 + (index + step) % 2, index * kSteps + step);
    if (step == index + 5) inputs.emplace("by", f32({}, {2}));
    answers.push_back(session.run(inputs).at(0));
  }
  answers.push_back(session.state().at("past"));
  return answers;
}

class Sessions : public testing::TestWithParam<Strings> {
 protected:
  Session start() const {
    Session session(model, {{"out1", "past"}});
    session.run(tokens(2, 5, 1000));
    return session;
  }

  /// `make` is called on each thread.
  void expect_the_serial_answers(const std::function<Session()>& make) const {
    std::vector<std::vector<Tensor>> answers;
    for (int i = 0; i < kSessions; ++i) answers.push_back(decode(start(), i));
    std::vector<std::jthread> callers;
    for (int i = 0; i < kSessions; ++i) {
      callers.emplace_back([&, i] {
        EXPECT_THAT(decode(make(), i), AreCloseTo(answers[i], kExact));
        model.trim();
      });
    }
  }

  const Model model = load_decoder(GetParam());
};

INSTANTIATE_TEST_SUITE_P(Backends, Sessions, testing::Values(kCpuBackends, kReference));

TEST_P(Sessions, SixteenOnAsManyThreadsGetTheSerialAnswers) {
  expect_the_serial_answers([&] { return start(); });
  EXPECT_THAT(model.state().at("count"), IsCloseTo(f32({}, {0})));
}

TEST_P(Sessions, SixteenForksOfOneGetTheSerialAnswers) {
  const Session parent = start();
  expect_the_serial_answers([&] { return parent.fork(); });
  EXPECT_THAT(decode(parent, 0), AreCloseTo(decode(start(), 0), kExact));
}

TEST_P(Sessions, TheCallersOfOneTakeTurns) {
  const Session session = start();
  std::vector<std::jthread> callers;
  for (int i = 0; i < kSessions; ++i) {
    callers.emplace_back([&, i] {
      session.run(tokens(2, 1, i));
      const Session fork = session.fork();
      fork.run(tokens(2, 1, i));
      const NamedTensors state = fork.state();
      EXPECT_EQ(state.at("past").shape()[2], state.at("count").ints()[0] + 4);
    });
  }
  callers.clear();
  EXPECT_EQ(session.state().at("past").shape()[2], 5 + kSessions);
}

}  // namespace
}  // namespace pirogue::test
