#include "support/memory.h"

#include <latch>
#include <thread>

#include "tests/serving/network.h"
#include "tests/support/cli.h"
#include "tests/support/matchers.h"
#include "tests/support/run.h"
#include "translator/arrays/npz.h"

namespace pirogue::test {
namespace {

constexpr size_t kMiB = 1 << 20;

class Counted : public testing::Test {
 protected:
  static Executable product() {
    const std::string weight = constant_line("w", random_tensor({256, 256}, 1));
    return compile(program_text("%x: f32[N, 256]", weight + "%y = tensor.matmul %x, %w\ncf.return %y"), kCpuBackends,
                   {.threads = 1});
  }

  /// Each caller has a frame of its own, since none ends before all have begun.
  static void call_at_once(const Executable& model, int callers, const Tensor& x) {
    std::latch all_in(callers);
    std::vector<std::jthread> threads;
    for (int i = 0; i < callers; ++i) {
      threads.emplace_back([&] {
        bool has_waited = false;
        model.run({{"x", x}}, [&](auto&&...) { std::exchange(has_waited, true) ? void() : all_in.arrive_and_wait(); });
      });
    }
  }

  const Tensor row = random_tensor({1, 256}, 2), megabyte = random_tensor({1024, 256}, 3);
  const Tensor six_megabytes = random_tensor({6 * 1024, 256}, 4);
  const std::shared_ptr<MemoryBudget> budget = std::make_shared<MemoryBudget>(8 * kMiB);
  const BudgetScope scope{budget};
};

TEST_F(Counted, ABlockCountsUntilAnyThreadFreesIt) {
  std::shared_ptr<std::byte> block = allocate_bytes(5 * kMiB);
  EXPECT_THAT([] { allocate_bytes(4 * kMiB); }, FailsWith("the memory limit is 8388608"));
  EXPECT_EQ(budget->used(), 5 * kMiB);
  std::jthread([&] { block.reset(); }).join();
  EXPECT_EQ(budget->used(), 0);
}

TEST_F(Counted, CallersShareOneCopyOfTheWeights) {
  const Executable model = product();
  call_at_once(model, 1, row);
  const size_t for_one = budget->used();
  call_at_once(model, 16, row);
  EXPECT_LT(budget->used() - for_one, 256 * 256 * sizeof(float));
}

TEST_F(Counted, TrimGivesBackWhatCallsTookAndFreeingGivesBackAll) {
  std::optional<Executable> model = product();
  model->run({{"x", megabyte}});
  model->trim();
  const size_t at_rest = budget->used();
  call_at_once(*model, 3, megabyte);
  EXPECT_GE(budget->used(), at_rest + 3 * kMiB);
  model->trim();
  EXPECT_EQ(budget->used(), at_rest);
  model.reset();
  EXPECT_EQ(budget->used(), 0);
}

TEST_F(Counted, ACallTakesTheMemoryOfIdleCallersBeforeItFails) {
  const Executable model = product();
  call_at_once(model, 4, megabyte);
  EXPECT_EQ(model.run({{"x", six_megabytes}})[0].shape(), six_megabytes.shape());
}

TEST_F(Counted, AResultThatCannotFitIsRefusedBeforeItsKernelIsPrepared) {
  const Executable model = compile(
      program_text("%x: f32[N], %size: i64[1]", "%y = tensor.resize %x, %size {axes = [0]}\ncf.return %y"), kReference);
  EXPECT_THAT([&] { model.run({{"x", counting({2})}, {"size", i64({1}, {int64_t{1} << 37})}}); },
              FailsWith("memory limit"));
}

TEST_F(Counted, ATopKKeepsOnlyItsCandidates) {
  const Executable model =
      compile(program_text("%x: f32[N], %k: i64[1]", "%y, %at = tensor.top_k %x, %k\ncf.return %at"));
  const Tensor x = counting({1'000'000});
  const auto best = [&](int64_t k) { return model.run({{"x", x}, {"k", i64({1}, {k})}})[0].ints(); };
  EXPECT_THAT(best(2), testing::ElementsAre(x.size() - 1, x.size() - 2));
  EXPECT_THAT([&] { best(200'000); }, FailsWith("memory limit"));
}

TEST_F(Counted, ReferenceKernelsCountAllTheirWorkingMemory) {
  for (const char* op : {R"(tensor.scan %x {kind = "sum", axis = 0})", "tensor.softmax %x {axis = 0}"}) {
    const Executable model = compile_plainly(program_text("%x: f32[N, 1]", fmt::format("%y = {}\ncf.return %y", op)));
    // The input and the result fit.
    EXPECT_THAT([&] { model.run({{"x", counting({600'000, 1})}}); }, FailsWith("memory limit")) << op;
  }
}

TEST(MemoryLimit, GoingOverIsAnErrorAndTheModelStillWorks) {
  EXPECT_THAT([] { load_network({.memory_limit = 1000}); }, FailsWith("the memory limit is 1000"));
  for (const Strings& backends : {kCpuBackends, kReference}) {
    const Model model = load_network({.backends = backends, .memory_limit = 2 * kMiB});
    const std::vector<Tensor> answer = model.run(image_of(8));
    EXPECT_THAT([&] { model.run(image_of(400)); }, FailsWith("out of memory"));
    EXPECT_THAT(model.run(image_of(8)), AreCloseTo(answer, kExact));
  }
}

TEST(MemoryLimit, IsAFlagAndByDefaultWhatTheMachineHas) {
  const TempFolder folder;
  folder.write("m.pir", program_text("%x: f32[N, 1], %y: f32[M]", "%z = tensor.add %x, %y\ncf.return %z"));
  for (const int64_t side : {1000, 500'000}) {
    arrays::write_npz(folder / fmt::format("{}.npz", side), {{"x", counting({side, 1})}, {"y", counting({side})}});
  }
  EXPECT_EQ(run_cli(folder, {"run", "m.pir", "1000.npz", "-o", "z.npz", "--memory-limit", "5MB"}).status, 0);
  for (const Strings& flags :
       {Strings{"run", "m.pir", "1000.npz", "--memory-limit", "3MiB"}, Strings{"run", "m.pir", "500000.npz"}}) {
    const CliResult result = run_cli(folder, flags);
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.err, testing::HasSubstr("the memory limit is"));
  }
}

}  // namespace
}  // namespace pirogue::test
