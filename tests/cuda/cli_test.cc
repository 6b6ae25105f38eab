// `--device cuda` from the command line: with no GPU, and on the simulated one, whose log shows what the driver is
// asked.

#include "tests/support/cli.h"

#include <gmock/gmock.h>

#include <sstream>

#include "tests/support/layer_gradients.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"
#include "translator/arrays/npz.h"

namespace pirogue::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

std::string network(DType dtype = DType::F32) {
  return program_text(
      in_dtype("%x: f32[N, H, W, 8]", dtype),
      constant_line("w", random_tensor({8, 8, 3, 3}, 1, dtype)) + constant_line("b", random_tensor({8}, 2, dtype)) + R"(
    %a = tensor.conv %x, %w {strides = [1, 1], layout = "nhwc"}
    %biased = tensor.add %a, %b
    %c = tensor.relu %biased
    %d = tensor.softmax %c {axis = 1}
    %e = tensor.reduce %d {kind = "max", axes = [2]} from "a\x0a*/ name \\"
    %f = tensor.sin %c
    cf.return %e, %f)");
}

class CudaCli : public testing::Test {
 protected:
  CudaCli() {
    folder.write("net.pir", network());
    arrays::write_npz(folder / "x.npz", {{"x", random_tensor({1, 6, 7, 8}, 1)}});
  }

  CliResult run_with(Strings variables, const Strings& arguments) const {
    variables.insert(variables.begin(), {"/usr/bin/env", "PIROGUE_CACHE_DIR=cache"});
    variables.emplace_back(PIROGUE_CLI);
    variables.insert(variables.end(), arguments.begin(), arguments.end());
    variables.insert(variables.end(), {"--device", "cuda"});
    return run_program(folder, variables);
  }

  /// The calls that a run makes of the simulated driver.
  Strings log_of(const Strings& arguments) const {
    folder.write("log", "");
    const CliResult result = run_with({"LD_PRELOAD=" PIROGUE_SIMULATOR, "PIROGUE_SIMULATOR_LOG=log"}, arguments);
    EXPECT_EQ(result.status, 0) << result.err;
    Strings calls;
    std::istringstream lines(folder.read("log"));
    for (std::string line; std::getline(lines, line);) calls.push_back(line);
    return calls;
  }

  /// What the last of so many equal calls adds to the log, but for its waits.
  Strings log_of_call(int number, const std::string& model, const std::string& inputs) const {
    Strings arguments = {"run", model};
    arguments.insert(arguments.end(), number, inputs);
    Strings calls = log_of(arguments);
    std::erase(calls, "wait");
    const auto is_download = [](const std::string& call) { return call.starts_with("download"); };
    const int64_t earlier = std::ranges::count_if(calls, is_download) / number * (number - 1);
    for (int64_t i = 0; i < earlier; ++i) calls.erase(calls.begin(), std::ranges::find_if(calls, is_download) + 1);
    return calls;
  }

  TempFolder folder;
};

TEST_F(CudaCli, SaysWhatIsMissingWhereThereIsNoGpu) {
  const CliResult result = run_with({"CUDA_VISIBLE_DEVICES="}, {"run", "net.pir", "x.npz"});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err,
              ContainsRegex("cannot use cuda: (no NVIDIA driver is installed|the NVIDIA driver finds no GPU)"));
}

TEST_F(CudaCli, EmitsOneFileThatNvccCompiles) {
  for (const DType dtype : {DType::F32, DType::F16, DType::BF16}) {
    folder.write("net.pir", network(dtype));
    folder.write("net.cu", run_with({}, {"opt", "net.pir", "--emit", "cuda"}).out);
    const CliResult nvcc = run_program(folder, {PIROGUE_NVCC, "-arch=sm_90", "-ptx", "net.cu"});
    ASSERT_EQ(nvcc.status, 0) << nvcc.err;
    EXPECT_THAT(folder.read("net.ptx"), AllOf(HasSubstr(".entry kernel_2"), HasSubstr("ld.global.v4"),
                                              HasSubstr("shfl.sync"), HasSubstr("atom.global")));
  }
}

TEST_F(CudaCli, EmitsWhatNvrtcMakesOfEachKernel) {
  EXPECT_THAT(run_with({}, {"opt", "net.pir", "--emit", "ptx"}).out,
              AllOf(HasSubstr(".target sm_90"), HasSubstr(".entry kernel_2")));
}

TEST_F(CudaCli, CompilesWithTheToolkitOnNoSearchPath) {
  const CliResult result =
      run_program(folder, {"/usr/bin/env", "-u", "LD_LIBRARY_PATH", "/lib64/ld-linux-x86-64.so.2", "--inhibit-cache",
                           PIROGUE_CLI, "opt", "net.pir", "--emit", "ptx", "--device", "cuda"});
  EXPECT_THAT(result.out, HasSubstr(".entry kernel_2")) << result.err;
}

TEST_F(CudaCli, ASecondPlanTakesOverFromOneThatFails) {
  const Strings failing = {"LD_PRELOAD=" PIROGUE_SIMULATOR, "PIROGUE_SIMULATED_BAD_PLAN=1"};
  EXPECT_EQ(run_with(failing, {"compare", "net.pir", "x.npz"}).status, 0);
  EXPECT_THAT(run_with(failing, {"bench", "net.pir", "x.npz", "--seconds", "0"}).out,
              AllOf(HasSubstr(" 1  fallback: a second cuDNN plan: cuDNN failed"), HasSubstr(" 1  graph made")));
}

TEST_F(CudaCli, ThereIsOnePoolOfTheGpusSize) {
  EXPECT_THAT(log_of({"run", "net.pir", "x.npz"}), Contains("pool 1073741824").Times(1));
}

TEST_F(CudaCli, AWarmCallIsOneGraph) {
  EXPECT_THAT(log_of_call(1, "net.pir", "x.npz"),
              AllOf(Contains("cudnn plan 1"), Contains("launch"), Not(Contains("graph launch"))));
  EXPECT_THAT(log_of_call(4, "net.pir", "x.npz"),
              testing::ElementsAre("upload 1344", "graph launch", "download 128", "download 640"));
}

TEST_F(CudaCli, ATrainingStepMovesNoState) {
  folder.write("step.pir", descent_text());
  arrays::write_npz(folder / "batch.npz", {{"x", random_tensor({2, 3, 8, 8}, 1)}});
  EXPECT_THAT(log_of_call(1, "step.pir", "batch.npz"), Contains("cudnn plan 1").Times(5));
  // Two updates are too few for a graph. The first two are those of the call before.
  EXPECT_THAT(
      log_of_call(4, "step.pir", "batch.npz"),
      testing::ElementsAre("launch", "launch", "upload 1536", "graph launch", "download 4", "launch", "launch"));
}

TEST_F(CudaCli, ALoopIsOneConditionalNodeHoweverManyItsTrips) {
  folder.write("loop.pir", program_text("%n: i64[], %x: f32[N, N]",
                                        constant_line("zero", i64({}, {0})) + constant_line("one", i64({}, {1})) + R"(
    %starts = tensor.less %zero, %n
    %trips, %last = cf.while %starts, %zero, %x do(%i: i64[], %h: f32[N, N]) {
      %a = tensor.matmul %h, %x
      %next = tensor.tanh %a
      %j = tensor.add %i, %one
      %again = tensor.less %j, %n
      cf.yield %again, %j, %next
    }
    cf.return %last)"));
  arrays::write_npz(folder / "n.npz", {{"n", i64({}, {300})}, {"x", random_tensor({4, 4}, 1)}});
  EXPECT_THAT(log_of_call(1, "loop.pir", "n.npz"),
              AllOf(Contains("conditional node").Times(1), Contains("graph launch").Times(1)));
  EXPECT_THAT(log_of_call(3, "loop.pir", "n.npz"),
              testing::UnorderedElementsAre("upload 1", "upload 8", "upload 64", "graph launch", "download 64"));
}

TEST_F(CudaCli, ANewShapeOrASecondProcessCompilesNothing) {
  arrays::write_npz(folder / "other.npz", {{"x", random_tensor({1, 9, 11, 8}, 1)}});
  EXPECT_THAT(log_of({"run", "net.pir", "x.npz"}), Contains("compile"));
  EXPECT_THAT(log_of({"run", "net.pir", "x.npz", "other.npz"}), Not(Contains("compile")));
}

}  // namespace
}  // namespace pirogue::test
