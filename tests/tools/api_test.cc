#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <thread>

#include "tests/support/legacy_model.h"
#include "tests/support/matchers.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"
#include "tools/api/graph.h"

namespace pirogue::test {
namespace {

using testing::ElementsAre;
using testing::Optional;

class Api : public testing::Test {
 protected:
  Api() {
    source.feed("x", DType::F32, {-1, 2}).weight("w", counting({2, 9}));
    source.apply("matmul_v2", {"x", "w"}, "product").apply("reduce_max", {"product"}, "y", {{"dim", Ints{1}}});
    path = source.fetch("y").save(folder);
  }

  LegacyModel source;
  TempFolder folder;
  Path path;
  const NamedTensors inputs = {{"x", counting({2, 2})}};
  const std::vector<Tensor> answer = {f32({2}, {45, 99})};
};

TEST_F(Api, LoadsFromAPathAndDescribesThePorts) {
  const Model model = Model::load(path);
  EXPECT_THAT(model.run(inputs), AreCloseTo(answer));
  EXPECT_EQ(model.inputs().at(0).name, "x");
  EXPECT_THAT(model.inputs()[0].shape, Optional(ElementsAre(-1, 2)));
  EXPECT_EQ(model.outputs().at(0).dtype, DType::F32);
}

TEST_F(Api, KeepsNothingOfTheBytesThatItLoads) {
  std::string program = source.program_bytes(), weights = source.combined_weight_bytes();
  const Model model = Model::load_bytes(program, weights, {.backends = kReference});
  std::ranges::fill(program, 0);
  std::ranges::fill(weights, 0);
  EXPECT_THAT(model.run(inputs), AreCloseTo(answer));
  const ModelBytes bytes = model.bytes();
  EXPECT_THAT(Model::load_bytes(bytes.program, bytes.weights).run(inputs), AreCloseTo(answer));
}

TEST_F(Api, SaysWhatIsWrong) {
  EXPECT_THAT([&] { Model::load_bytes(source.program_bytes(), ""); }, FailsWith("weights"));
  EXPECT_THAT([&] { Model::load(path, {.threads = -1}); }, FailsWith("threads must be"));
  EXPECT_THAT([&] { Model::load(path, {.device = "abacus"}); }, FailsWith("abacus"));
  EXPECT_THAT([&] { Model::load(path, {.precision = DType::I32}); }, FailsWith("precision"));
  const Model model = Model::load(path);
  EXPECT_THAT([&] { model.run({{"x", counting({2, 3})}}); }, FailsWith("matmul"));
  EXPECT_THAT(model.run(inputs), AreCloseTo(answer));
}

TEST_F(Api, LoadsRunsAndTrimsOnManyThreads) {
  const Model shared = Model::load(path);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      EXPECT_THAT(Model::load(path).run(inputs), AreCloseTo(answer));
      for (int call = 0; call < 50; ++call) {
        const std::vector<Tensor> outputs = shared.run(inputs);
        shared.trim();
        EXPECT_THAT(outputs, AreCloseTo(answer));
      }
    });
  }
}

/// A copy that is read-only, and that ends where readable memory does, or begins there.
Tensor fenced(const Tensor& tensor, bool at_end) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t room = (tensor.byte_size() / page + 1) * page, whole = room + 2 * page;
  const std::shared_ptr<std::byte> pages(
      static_cast<std::byte*>(mmap(nullptr, whole, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
      [whole](std::byte* start) { munmap(start, whole); });
  std::byte* data = pages.get() + page + (at_end ? room - tensor.byte_size() : 0);
  mprotect(pages.get() + page, room, PROT_READ | PROT_WRITE);
  std::memcpy(data, tensor.data(), tensor.byte_size());
  mprotect(pages.get() + page, room, PROT_READ);
  return {tensor.dtype(), tensor.shape(), {pages, data}};
}

TEST(BorrowedInputs, AreReadWithinTheirBounds) {
  const std::string weights = constant_line("dense", random_tensor({19, 3, 3, 3}, 1)) +
                              constant_line("point", random_tensor({19, 3, 1, 1}, 2)) +
                              constant_line("depth", random_tensor({3, 1, 3, 3}, 3)) +
                              constant_line("matrix", random_tensor({3, 21}, 4));
  for (const std::string op :
       {R"(conv %x, %dense {strides = [1, 1], pads = [1, 1, 1, 1], layout = "nhwc"})",
        R"(conv %x, %point {strides = [1, 1], layout = "nhwc"})",
        R"(conv %x, %depth {strides = [1, 1], groups = 3, layout = "nhwc"})",
        R"(pool %x {kind = "max", kernel = [2, 2], strides = [1, 1], layout = "nhwc"})", "matmul %x, %matrix",
        "transpose %x {perm = [0, 3, 1, 2]}", "tanh %x", "softmax %x", R"(reduce %x {kind = "sum", axes = [2]})"}) {
    const Model model =
        Model::load_bytes(program_text("%x: f32[1, H, W, 3]", weights + "%y = tensor." + op + "\n cf.return %y"), "");
    const Tensor x = random_tensor({1, 5, 7, 3}, 5);
    for (const bool at_end : {false, true}) {
      EXPECT_THAT(model.run({{"x", fenced(x, at_end)}}), AreCloseTo(model.run({{"x", x}}))) << op;
    }
  }
}

TEST(Graphs, CarryAShapeThatGrows) {
  Graph graph;
  const Term x = graph.input("x", DType::F32, {1}), limit = graph.input("limit", DType::I64, {});
  const Terms end = while_loop([&](const Terms& state) { return state[0].size(0) < limit; },
                               [](const Terms& state) { return Terms{tensor::concat({state[0], state[0] * 2})}; }, {x});
  const Model model = graph.compile({{"y", end[0]}});
  EXPECT_THAT(model.run({{"x", f32({1}, {1})}, {"limit", i64({}, {3})}}), AreCloseTo({f32({4}, {1, 2, 2, 4})}));
  EXPECT_THAT(model.run({{"x", f32({1}, {1})}, {"limit", i64({}, {0})}}), AreCloseTo({f32({1}, {1})}));
}

TEST(Graphs, GoOnAfterAnErrorAndAreOutlivedByTheirModels) {
  const Model model = [] {
    Graph graph;
    const Term x = graph.input("x", DType::F32, {});
    const auto same = [&] { return Terms{x}; };
    EXPECT_THAT([&] { cond(x > 0, same, [&] { return Terms{x > 1}; }); }, FailsWith("no type in common"));
    EXPECT_THAT([&] { cond(x > 0, same, [&] { return graph.op("tensor.what", {x}); }); }, FailsWith("tensor.what"));
    EXPECT_THAT([&] { graph.input("x", DType::F32, {}); }, FailsWith("two inputs are named"));
    return graph.compile({{"y", cond(x > 0, same, [&] { return Terms{-x}; })[0]}});
  }();
  EXPECT_THAT(model.run({{"x", f32({}, {-2})}}), AreCloseTo({f32({}, {2})}));
}

TEST(Weights, AreNotReadFromTheFileOnceTheModelHasLoaded) {
  for (const bool files_stay : {false, true}) {
    const TempFolder folder;
    LegacyModel source;
    source.feed("x", DType::F32, {-1, 64}).weight("w", random_tensor({64, 64}, 1));
    source.apply("matmul_v2", {"x", "w"}, "y");
    const Path path = source.fetch("y").save(folder);
    const NamedTensors inputs = {{"x", random_tensor({3, 64}, 2)}};
    const std::vector<Tensor> expected = Model::load(path).run(inputs);

    // oneDNN packs on the first call.
    const Model model = Model::load(path, {.backends = Strings{kFallback}, .files_stay = files_stay});
    for (const std::string& name : folder.files()) std::filesystem::resize_file(folder / name, 0);
    EXPECT_THAT(model.run(inputs), AreCloseTo(expected));
  }
}

}  // namespace
}  // namespace pirogue::test
