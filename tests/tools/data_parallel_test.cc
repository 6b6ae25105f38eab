// Ranks on this machine alone, which meet through shared memory.

#include <gmock/gmock.h>

#include <csignal>
#include <thread>

#include "executor/analysis/buffer_assignment.h"
#include "pir/parser.h"
#include "pir/pass_manager.h"
#include "pir/walk.h"
#include "support/text.h"
#include "tests/support/cli.h"
#include "tests/support/matchers.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"
#include "translator/arrays/npz.h"

namespace pirogue::test {
namespace {

#ifdef PIROGUE_MPIRUN

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::string state_line(std::string_view name, const Tensor& value) {
  return fmt::format("%{0} = cf.state {{name = \"{0}\", value = dense<{1}, {2}>}}\n", name, Type::of(value),
                     bracketed(value.floats()));
}

/// Takes a step down `%g_NAME`.
std::string descent_lines(std::string_view name) {
  return fmt::format(R"(
    %marked_{0} = autodiff.of_parameter %g_{0}
    %next_{0} = tensor.sub %{0}, %marked_{0}
    cf.set_state %{0}, %next_{0}
  )",
                     name);
}

/// Two layers, of two dtypes, and a count of the steps.
std::string network() {
  const std::string forward = R"(
    %steps = cf.state {name = "steps", value = dense<i64[], [0]>}
    %product = tensor.matmul %x, %w
    %biased = tensor.add %product, %b
    %hidden = tensor.tanh %biased
    %wide = tensor.cast %hidden {to = f64}
    %y = tensor.mul %wide, %v
    %squares = tensor.mul %y, %y
    %loss = tensor.reduce %squares {kind = "mean"}
    %rate = tensor.constant {value = dense<f64[1, 1], [0.5]>}
    %g_w, %g_b, %g_v = autodiff.gradient %loss, %rate, %w, %b, %v
    %one = tensor.constant {value = dense<i64[], [1]>}
    %more = tensor.add %steps, %one
    cf.set_state %steps, %more)";
  return program_text("%x: f32[N, 4]",
                      state_line("w", random_tensor({4, 4}, 1)) + state_line("b", random_tensor({4}, 2)) +
                          state_line("v", random_tensor({4}, 3, DType::F64)) + forward + descent_lines("w") +
                          descent_lines("b") + descent_lines("v") + "cf.return %loss");
}

class DataParallel : public testing::Test {
 protected:
  DataParallel() {
    folder.write("net.pir", network());
    for (const char* name : {"a", "b"}) {
      const Tensor whole = random_tensor({6, 4}, name[0]);
      arrays::write_npz(folder / fmt::format("{}.npz", name), {{"x", whole}});
      for (const int rank : {0, 1}) {
        const Tensor half = Tensor::copy_of(DType::F32, {3, 4}, whole.data() + rank * whole.byte_size() / 2);
        arrays::write_npz(folder / fmt::format("{}.{}.npz", name, rank), {{"x", half}});
      }
    }
  }

  /// Each of the two ranks has arguments of its own for `pirogue run`, and leaves its process id in `pid.RANK`.
  CliResult run_each(const std::array<Strings, 2>& arguments, const std::function<void(pid_t)>& meanwhile = {}) const {
    Strings command = {
        PIROGUE_MPIRUN, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--timeout", "90"};
    const std::map<std::string, std::string> settings = {
        {"pml", "ob1"},      {"btl", "self,vader"},        {"btl_vader_single_copy_mechanism", "none"},
        {"plm", "isolated"}, {"oob_tcp_if_include", "lo"}, {"orte_tmpdir_base", folder.path()}};
    for (const auto& [name, value] : settings) command.insert(command.end(), {"--mca", name, value});
    for (const Strings& own : arguments) {
      command.insert(command.end(),
                     {"-n", "1", "sh", "-c", R"(echo $$ >pid.$OMPI_COMM_WORLD_RANK; exec env "$@")", "sh"});
      command.insert(command.end(), variables.begin(), variables.end());
      command.insert(command.end(), {PIROGUE_CLI, "run", "--data-parallel"});
      command.insert(command.end(), own.begin(), own.end());
      command.emplace_back(":");
    }
    command.pop_back();
    return run_program(folder, command, meanwhile);
  }

  CliResult run_both(const Strings& arguments) const { return run_each({arguments, arguments}); }

  std::vector<Tensor> arrays_in(const std::string& file) const {
    std::vector<Tensor> tensors;
    for (const auto& [name, tensor] : arrays::read_npz(folder / file)) tensors.push_back(tensor);
    return tensors;
  }

  Tensor array_in(const std::string& file, const std::string& name) const {
    const arrays::NamedArrays all = arrays::read_npz(folder / file);
    return NamedTensors(all.begin(), all.end()).at(name);
  }

  void expect_state_of_one_rank(const std::string& model, const Strings& flags = {}) const {
    Strings arguments = {model, "a.{rank}.npz", "b.{rank}.npz", "--epochs", "3", "--save-state", "two.npz"};
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    const CliResult two = run_both(arguments);
    ASSERT_EQ(two.status, 0) << two.err;
    const CliResult one = run_cli(folder, {"run", model, "a.npz", "b.npz", "--epochs", "3", "--save-state", "one.npz"});
    ASSERT_EQ(one.status, 0) << one.err;
    EXPECT_THAT(arrays_in("two.npz"), AreCloseTo(arrays_in("one.npz")));
    EXPECT_EQ(two.out.find("call 0"), two.out.rfind("call 0")) << "only rank 0 prints";
  }

  TempFolder folder;
  Strings variables;
};

TEST_F(DataParallel, TwoRanksWithHalfTheBatchReachTheWeightsOfOne) {
  expect_state_of_one_rank("net.pir");
  EXPECT_THAT(array_in("two.npz", "w"), Not(IsCloseTo(random_tensor({4, 4}, 1), {0.01, 0.01})));
}

TEST_F(DataParallel, NeedsNoOptimisationOrBackEnd) {
  expect_state_of_one_rank("net.pir", {"--no-optimize", "--backends", "reference"});
}

TEST_F(DataParallel, AveragesHalvesAndGradientsOfOpenShape) {
  const Tensor zeros = Tensor::of_floats(DType::BF16, {2}, {0, 0});
  folder.write("open.pir", program_text("%x: f32[N]", state_line("w", zeros) + R"(
    %g = tensor.cast %x {to = bf16}
    %mean = autodiff.of_parameter %g
    cf.set_state %w, %mean
    cf.return %x)"));
  arrays::write_npz(folder / "0.npz", {{"x", f32({2}, {1, 8})}});
  arrays::write_npz(folder / "1.npz", {{"x", f32({2}, {2, -2})}});
  const CliResult result = run_both({"open.pir", "{rank}.npz", "--save-state", "s.npz"});
  ASSERT_EQ(result.status, 0) << result.err;
  EXPECT_THAT(Tensor::copy_of(DType::BF16, {2}, array_in("s.npz", "w").data()).floats(), ElementsAre(1.5, 3));
}

TEST_F(DataParallel, ALazyUpdateChangesTheRowsThatAnyRankHasRead) {
  const Tensor zeros = f32({8, 1}, Floats(8));
  const std::string state = state_line("w", zeros) + state_line("m1", zeros) + state_line("m2", zeros);
  folder.write("lazy.pir", program_text("%x: i64[N]", state + R"(
    %power = tensor.constant {value = dense<f32[1], [0.5]>}
    %rows = tensor.gather %w, %x
    %loss = tensor.reduce %rows {kind = "mean"}
    %seed = tensor.constant {value = dense<f32[1, 1], [1.0]>}
    %g = autodiff.gradient %loss, %seed, %w
    %marked = autodiff.of_parameter %g
    %next, %n1, %n2, %p1, %p2, %master = paddle.adam %w, %marked, %power, %m1, %m2, %power, %power, %x {
      slots = ["Param", "Grad", "LearningRate", "Moment1", "Moment2", "Beta1Pow", "Beta2Pow", "SparseRows"],
      lazy_mode = true}
    cf.set_state %w, %next
    cf.set_state %m1, %n1
    cf.set_state %m2, %n2
    cf.return %loss)"));
  const std::map<std::string, Ints> rows = {{"a", {0, 5}}, {"a.0", {0}}, {"a.1", {5}},
                                            {"b", {2, 0}}, {"b.0", {2}}, {"b.1", {0}}};
  for (const auto& [name, ids] : rows) {
    arrays::write_npz(folder / (name + ".npz"), {{"x", i64({std::ssize(ids)}, ids)}});
  }
  expect_state_of_one_rank("lazy.pir");
}

TEST_F(DataParallel, AllBeginWithTheStateOfRankZero) {
  ASSERT_EQ(run_cli(folder, {"run", "net.pir", "b.npz", "--save-state", "other.npz"}).status, 0);
  const CliResult result = run_each({Strings{"net.pir", "a.npz", "-o", "out{rank}.npz"},
                                     Strings{"net.pir", "a.npz", "-o", "out{rank}.npz", "--params", "other.npz"}});
  ASSERT_EQ(result.status, 0) << result.err;
  EXPECT_THAT(arrays_in("out1.npz"), AreCloseTo(arrays_in("out0.npz"), kExact));
}

TEST_F(DataParallel, RanksDrawTheirOwnMasksAndResumeBitForBit) {
  folder.write("dropout.pir", program_text("%x: f32[N, 4]", state_line("w", random_tensor({4}, 1)) + R"(
    %counter = cf.state {name = "@RANDOM_STATE@", value = dense<i64[], [0]>}
    %kept, %counted = paddle.dropout_train %x, %counter {slots = ["X", "Counter"]}
    cf.set_state %counter, %counted
    %y = tensor.mul %kept, %w
    %g_w = autodiff.gradient %y, %y, %w)" + descent_lines("w") + "cf.return %kept"));
  for (const Strings& flags :
       {Strings{"--epochs", "2", "--save-state", "whole.npz", "-o", "whole{rank}/"},
        Strings{"--save-state", "first.npz"},
        Strings{"--params", "first.npz", "--save-state", "resumed.npz", "-o", "resumed{rank}/"}}) {
    Strings arguments = {"dropout.pir", "a.npz"};
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    const CliResult result = run_both(arguments);
    ASSERT_EQ(result.status, 0) << result.err;
  }
  for (const char* other : {"whole0/0.npz", "whole0/1.npz", "whole1/1.npz"}) {
    EXPECT_THAT(arrays_in("whole1/0.npz"), Not(AreCloseTo(arrays_in(other)))) << other;
  }
  EXPECT_THAT(arrays_in("resumed1/0.npz"), AreCloseTo(arrays_in("whole1/1.npz"), kExact));
  EXPECT_THAT(arrays_in("resumed.npz"), AreCloseTo(arrays_in("whole.npz"), kExact));
}

TEST_F(DataParallel, AKilledRankEndsTheJobAndLeavesTheSavedStateWhole) {
  const Strings arguments = {"net.pir",      "a.{rank}.npz", "--epochs",     "1000000000",
                             "--save-state", "saved.npz",    "--save-every", "5"};
  const CliResult result = run_each({arguments, arguments}, [&](pid_t) {
    for (int i = 0; i < 6000 && !is_file(folder / "saved.npz"); ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    if (is_file(folder / "saved.npz")) kill(std::stoi(folder.read("pid.1")), SIGKILL);
  });
  ASSERT_EQ(result.status, 128 + SIGKILL) << result.err;
  const std::string steps = std::to_string(array_in("saved.npz", "steps").ints()[0]);
  ASSERT_EQ(run_both({"net.pir", "a.{rank}.npz", "--epochs", steps, "--save-state", "unbroken.npz"}).status, 0);
  EXPECT_THAT(arrays_in("saved.npz"), AreCloseTo(arrays_in("unbroken.npz"), kExact));
}

TEST_F(DataParallel, ABadInputOfOneRankEndsTheJob) {
  arrays::write_npz(folder / "b.1.npz", {{"x", counting({3, 5})}});
  const CliResult result =
      run_both({"net.pir", "a.{rank}.npz", "b.{rank}.npz", "--save-state", "saved.npz", "--save-every", "1"});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("pirogue: rank 1: b.1.npz"));
  EXPECT_THAT(array_in("saved.npz", "steps").ints(), ElementsAre(1));
}

TEST_F(DataParallel, ARankWithFewerInputsEndsTheJob) {
  const CliResult result = run_each({Strings{"net.pir", "a.npz", "b.npz"}, Strings{"net.pir", "a.npz"}});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("rank 1 would run out of inputs"));
}

TEST_F(DataParallel, RanksWithDifferentModelsEndTheJob) {
  folder.write("other.pir",
               program_text("%g_w: f32[4]", state_line("w", counting({4})) + descent_lines("w") + "cf.return %g_w"));
  const CliResult result = run_each({Strings{"net.pir", "a.npz"}, Strings{"other.pir", "a.npz"}});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, AllOf(HasSubstr("out of step"), HasSubstr("rank 1 would share w, f32[4]")));
}

#ifdef PIROGUE_NCCL_STAND_IN
TEST_F(DataParallel, SimulatedGpusExchangeThroughNccl) {
  variables = {"LD_PRELOAD=" PIROGUE_NCCL_STAND_IN, "CUDA_VISIBLE_DEVICES=5,3"};
  expect_state_of_one_rank("net.pir", {"--device", "cuda"});
  Strings gpus;
  for (const std::string& file : folder.files()) {
    if (Path(file).stem() == "gpus") gpus.push_back(folder.read(file));
  }
  EXPECT_THAT(gpus, ElementsAre("5", "3"));
  // Two buckets in each of six calls.
  EXPECT_THAT(folder.files(), testing::Contains(testing::EndsWith("/11.1")));
}
#endif

/// The program after the passes that `--data-parallel` runs to reach `stage`.
Program for_ranks(const std::string& text, Stage stage) {
  static Engine engine({.data_parallel = true});
  Program program = parse(engine.context(), text);
  PassManager(engine.context(), passes_to(engine.context(), stage)).verify_each().run(program);
  return program;
}

/// The order of the exchanges, each with its number of gradients, and of some ops that stand for other work.
Strings schedule_of(const Program& program) {
  Strings schedule;
  walk(program.body(), [&](const Operation& op) {
    if (op.is("ranks.start")) schedule.push_back(fmt::format("start {}", op.operands().size()));
    if (op.is("ranks.wait")) schedule.push_back(fmt::format("wait {}", op.results().size()));
    if (op.is("tensor.sin") || op.is("tensor.cos")) schedule.emplace_back(op.def().short_name());
  });
  return schedule;
}

TEST(Buckets, StartWhenFullAndAreWaitedForAfterAllOtherWork) {
  // Two of these gradients fill a bucket. They are marked out of order, and the first is read at once.
  const std::string text = program_text("%x: f32[524288], %y: f64[8]", state_line("w", counting({1})) + R"(
    %wide = tensor.sin %y
    %a = tensor.sin %x
    %mean_a = autodiff.of_parameter %a
    %read = tensor.cos %mean_a
    %b = tensor.sin %a
    %c = tensor.sin %b
    %other = tensor.sin %c
    %mean_c = autodiff.of_parameter %c
    %mean_b = autodiff.of_parameter %b
    %mean_wide = autodiff.of_parameter %wide
    %unread = autodiff.of_parameter %other
    cf.return %read, %mean_b, %mean_c, %mean_wide, %other)");
  EXPECT_THAT(schedule_of(for_ranks(text, Stage::Plan)),
              ElementsAre("sin", "start 1", "sin", "sin", "start 2", "sin", "start 1", "sin", "wait 2", "cos", "wait 1",
                          "wait 1"));
}

TEST(Buckets, CloseBeforeAGradientThatDependsOnTheirMeans) {
  const std::string text = program_text("%x: f32[8]", state_line("w", counting({1})) + R"(
    %first = autodiff.of_parameter %x
    %g = tensor.sin %first
    %second = autodiff.of_parameter %g
    cf.return %second)");
  EXPECT_THAT(schedule_of(for_ranks(text, Stage::Plan)), ElementsAre("start 1", "wait 1", "sin", "start 1", "wait 1"));
}

TEST(Buckets, LeaveTheUpdatesInPlace) {
  const Program program = for_ranks(network(), Stage::Plan);
  const BufferAssignment buffers(program);
  Strings in_place;
  for (const Operation& op : program.body()) {
    if (op.is("cf.set_state") && buffers.buffer_of(op.operand(0)) == buffers.buffer_of(op.operand(1))) {
      in_place.push_back(op.operand(0)->name());
    }
  }
  EXPECT_THAT(in_place, testing::IsSupersetOf({"w", "b", "v"}));
}

TEST(Buckets, AreNotMadeTwice) {
  const Program program = for_ranks(network(), Stage::Plan);
  EXPECT_THAT(schedule_of(for_ranks(text_of(program), Stage::Plan)), testing::ElementsAreArray(schedule_of(program)));
}

TEST(Buckets, NeedAProgramThatTrains) {
  EXPECT_THAT([] { for_ranks(program_text("%x: f32[8]", "cf.return %x"), Stage::Tensor); },
              FailsWith("takes the gradient of no parameter"));
}

#else

TEST(DataParallel, IsRefusedByABuildWithoutMpi) {
  EXPECT_THAT([] { Engine({.data_parallel = true}); }, FailsWith("this build has no data-parallel training"));
}

#endif

}  // namespace
}  // namespace pirogue::test
