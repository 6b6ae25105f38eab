// Sessions from C and from the command line. tests/python/test_session.py has their meaning in full.

#include <gmock/gmock.h>

#include <span>
#include <utility>

#include "tests/support/cli.h"
#include "tests/support/matchers.h"
#include "tests/support/tensors.h"
#include "tools/api/graph.h"
#include "tools/api/pirogue.h"
#include "translator/arrays/npz.h"

namespace pirogue::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

/// Keeps a running sum, and a cache of all that it has seen.
constexpr std::string_view kProgram = R"(pir 1
  program(%x: f32[B, 1], %total: f32[B, 1], %past_key_values.0: f32[B, P]) -> ("sum", "present.0", "most") {
    %sum = tensor.add %total, %x
    %present = tensor.concat %past_key_values.0, %x {axis = 1}
    %most = tensor.reduce %present {kind = "max", axes = [1]}
    cf.return %sum, %present, %most
  })";

class CSession : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(pirogue_model_load_bytes(kProgram.data(), kProgram.size(), nullptr, 0, nullptr, &model), PIROGUE_OK);
    ASSERT_EQ(pirogue_session_create(model, &carry, 1, &session), PIROGUE_OK);
    ASSERT_EQ(pirogue_session_call_create(session, &call), PIROGUE_OK);
    ASSERT_EQ(pirogue_call_set_input(call, &input), PIROGUE_OK);
  }
  void TearDown() override {
    pirogue_model_free(model);
    pirogue_session_free(session);
    pirogue_call_free(call);
  }

  static Floats elements_of(const pirogue_tensor& tensor) {
    return Tensor::borrowing(DType::F32, {tensor.shape, tensor.shape + tensor.rank}, tensor.data).floats();
  }

  static std::map<std::string, Floats> state_of(pirogue_session* session) {
    const pirogue_tensor* values = nullptr;
    size_t count = 0;
    EXPECT_EQ(pirogue_session_state(session, &values, &count), PIROGUE_OK);
    std::map<std::string, Floats> state;
    for (const pirogue_tensor& value : std::span(values, count)) state[value.name] = elements_of(value);
    return state;
  }

  const pirogue_carry carry = {"sum", "total"};
  float x[2] = {1, 20};
  const int64_t shape[2] = {2, 1};
  const pirogue_tensor input = {"x", PIROGUE_F32, 2, shape, x}, total = {"total", PIROGUE_F32, 2, shape, x};
  pirogue_model* model = nullptr;
  pirogue_session* session = nullptr;
  pirogue_call* call = nullptr;
};

TEST_F(CSession, StepsForksReordersAndResets) {
  const pirogue_tensor* tensors = nullptr;
  size_t count = 0;
  ASSERT_EQ(pirogue_session_inputs(session, &tensors, &count), PIROGUE_OK);
  EXPECT_EQ(count, 1);
  ASSERT_EQ(pirogue_session_outputs(session, &tensors, &count), PIROGUE_OK);
  EXPECT_STREQ(tensors->name, "most");

  ASSERT_EQ(pirogue_call_run(call), PIROGUE_OK);
  pirogue_session* fork = nullptr;
  ASSERT_EQ(pirogue_session_fork(session, &fork), PIROGUE_OK);
  const int64_t rows[] = {1, 0};
  ASSERT_EQ(pirogue_session_reorder(session, rows, 2), PIROGUE_OK);
  x[1] = 3;
  ASSERT_EQ(pirogue_call_run(call), PIROGUE_OK);
  ASSERT_EQ(pirogue_call_outputs(call, &tensors, &count), PIROGUE_OK);
  ASSERT_EQ(count, 1);
  EXPECT_STREQ(tensors->name, "most");
  EXPECT_THAT(elements_of(*tensors), ElementsAre(20, 3));
  EXPECT_THAT(state_of(session),
              ElementsAre(Pair("past_key_values.0", Floats{20, 1, 1, 3}), Pair("total", Floats{21, 4})));
  EXPECT_THAT(state_of(fork).at("total"), ElementsAre(1, 20));
  pirogue_session_free(fork);

  ASSERT_EQ(pirogue_session_reset(session), PIROGUE_OK);
  ASSERT_EQ(pirogue_session_set_state(session, &total, 1), PIROGUE_OK);
  EXPECT_THAT(state_of(session), ElementsAre(Pair("total", Floats{1, 3})));
}

TEST_F(CSession, AnInterruptedRunMakesNoStepAndASmallBufferDoes) {
  pirogue_call_interrupt(call);
  EXPECT_EQ(pirogue_call_run(call), PIROGUE_INTERRUPTED);
  EXPECT_TRUE(state_of(session).empty());
  float small = 0;
  EXPECT_EQ(pirogue_call_set_output(call, 1, &small, sizeof small), PIROGUE_MISUSE);
  ASSERT_EQ(pirogue_call_set_output(call, 0, &small, sizeof small), PIROGUE_OK);
  EXPECT_EQ(pirogue_call_run(call), PIROGUE_BUFFER_TOO_SMALL);
  EXPECT_THAT(state_of(session).at("total"), ElementsAre(1, 20));
}

TEST_F(CSession, ACallOutlivesItsSessionAndItsModel) {
  pirogue_model_free(std::exchange(model, nullptr));
  pirogue_session_free(std::exchange(session, nullptr));
  EXPECT_EQ(pirogue_call_run(call), PIROGUE_OK);
}

TEST_F(CSession, RefusesMisuse) {
  EXPECT_EQ(pirogue_call_set_input(call, &total), PIROGUE_FAILED);
  EXPECT_THAT(pirogue_message(), HasSubstr("is carried"));
  pirogue_session* other = session;
  const pirogue_carry unknown = {"sum", "nowhere"}, unnamed = {"sum", nullptr};
  EXPECT_EQ(pirogue_session_create(model, &unknown, 1, &other), PIROGUE_FAILED);
  EXPECT_THAT(pirogue_message(), HasSubstr("nowhere"));
  EXPECT_EQ(other, nullptr);
  const int64_t row = 0;
  for (const pirogue_status status :
       {pirogue_session_create(model, &unnamed, 1, &other), pirogue_session_create(model, nullptr, 1, &other),
        pirogue_session_create(nullptr, nullptr, 0, &other), pirogue_session_fork(nullptr, &other),
        pirogue_session_reorder(session, nullptr, 1), pirogue_session_reorder(nullptr, &row, 1),
        pirogue_session_set_state(session, nullptr, 1), pirogue_session_state(session, nullptr, nullptr),
        pirogue_session_reset(nullptr)}) {
    EXPECT_EQ(status, PIROGUE_MISUSE);
  }
}

class CliSession : public testing::Test {
 protected:
  CliSession() {
    folder.write("model.pir", kProgram);
    arrays::write_npz(folder / "five.npz", {{"x", f32({1, 1}, {5})}});
    arrays::write_npz(folder / "two.npz", {{"x", f32({1, 1}, {2})}});
    arrays::write_npz(folder / "from-ten.npz", {{"x", f32({1, 1}, {2})}, {"total", f32({1, 1}, {10})}});
  }

  std::string output_of(const Strings& arguments) const { return output_of_cli(folder, arguments); }

  TempFolder folder;
};

TEST_F(CliSession, WritesWhatIsCarriedByNameAndSavesTheCaches) {
  output_of({"run", "model.pir", "five.npz", "two.npz", "--carry", "sum=total", "-o", "out/", "--save-state", "s.npz"});
  const auto is_seven = IsCloseTo(f32({1, 1}, {7}));
  EXPECT_THAT(arrays::read_npz(folder / "out/1.npz"),
              ElementsAre(Pair("sum", is_seven), Pair("most", IsCloseTo(f32({1, 1}, {5})))));
  EXPECT_THAT(arrays::read_npz(folder / "s.npz"),
              ElementsAre(Pair("past_key_values.0", IsCloseTo(f32({1, 2}, {5, 2}))), Pair("total", is_seven)));
}

TEST_F(CliSession, AGivenInputCountsInTheFirstEpochOnly) {
  EXPECT_THAT(output_of({"run", "model.pir", "--carry", "sum=total", "five.npz", "from-ten.npz", "--epochs", "2"}),
              testing::AllOf(HasSubstr("call 1\nsum: f32[1, 1] [12]"), HasSubstr("call 3\nsum: f32[1, 1] [19]")));
}

TEST_F(CliSession, PairsCachesOnlyWhenAsked) {
  EXPECT_EQ(output_of({"run", "model.pir", "from-ten.npz", "--session"}), "sum: f32[1, 1] [12]\nmost: f32[1, 1] [2]\n");
  EXPECT_THAT(run_cli(folder, {"run", "model.pir", "from-ten.npz"}).err, HasSubstr("\"past_key_values.0\" is missing"));
}

TEST_F(CliSession, BenchTimesSteps) {
  EXPECT_THAT(output_of({"bench", "model.pir", "from-ten.npz", "--carry", "sum=total", "--seconds", "0"}),
              HasSubstr("median of 3"));
  EXPECT_THAT(output_of({"bench", "model.pir", "five.npz", "two.npz", "two.npz", "--carry", "sum=total"}),
              HasSubstr("mean of 2"));
}

TEST_F(CliSession, RefusesBadCarries) {
  folder.write("plain.pir", "pir 1\nprogram(%x: f32[1, 1]) -> (\"y\") {\ncf.return %x\n}");
  const auto expect_failure = [&](const Strings& arguments, int status, const char* message) {
    const CliResult result = run_cli(folder, arguments);
    EXPECT_EQ(result.status, status) << message;
    EXPECT_THAT(result.err, HasSubstr(message));
  };
  expect_failure({"run", "model.pir", "--carry", "sum"}, 2, "--carry takes OUTPUT=INPUT");
  expect_failure({"run", "model.pir", "--carry", "total=sum"}, 1, "model.pir: there is no output \"total\"");
  expect_failure({"run", "plain.pir", "two.npz", "--session"}, 1, "name a pair with --carry");
  expect_failure({"bench", "model.pir", "--session", "--profile"}, 2, "excludes");
}

TEST(GraphCall, MakesALoopOfAModelWhoseFilesStay) {
  const TempFolder folder;
  const Model step = Model::load(folder.write("model.pir", kProgram), {.files_stay = true});
  Graph graph;
  const Term x = graph.input("x", DType::F32, {1, 1});
  const Terms last = while_loop([](const Terms& state) { return state[0] < 10; },
                                [&](const Terms& state) {
                                  const Terms next = graph.call(
                                      step, {{"x", state[0]}, {"total", state[0]}, {"past_key_values.0", state[1]}});
                                  return Terms{next[0], next[1]};
                                },
                                {x, graph.constant(f32({1, 0}, {}))});
  EXPECT_THAT(graph.compile({{"seen", last[1]}}).run({{"x", f32({1, 1}, {1})}}),
              AreCloseTo({f32({1, 4}, {1, 2, 4, 8})}));
  EXPECT_THAT([&] { graph.call(step, {{"x", 1}}); }, FailsWith("a plain number has no dtype"));
}

}  // namespace
}  // namespace pirogue::test
