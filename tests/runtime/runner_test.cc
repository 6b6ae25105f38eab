// This program links with support/ and executor/runtime/ alone, so it writes its plans and kernels by hand.

#include "executor/runtime/runner.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <thread>

namespace pirogue::runtime {
namespace {

using Opcode = ShapeFunction::Opcode;

/// `twice` gives its list two times over. `wait` copies it, once another `wait` has begun or 20 ms have passed.
class Library : public KernelLibrary {
 public:
  void infer(const Thunk&, std::vector<Shaped>&) const override { fail("takes a list"); }

  Launch prepare(const Thunk& thunk, const std::vector<Shaped>& values, Stream*) const override {
    return {[this, waits = thunk.kernel->symbol == "wait", count = values[0].shape[0]](const Call& call) {
      const auto* x = static_cast<const float*>(call.inputs[0]);
      float* end = std::copy_n(x, count, static_cast<float*>(call.outputs[0]));
      if (!waits) return void(std::copy_n(x, count, end));
      if (++running_ > 1) have_overlapped = true;
      for (int i = 0; i < 20 && !have_overlapped; ++i) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      --running_;
    }};
  }

  mutable std::atomic<bool> have_overlapped = false;

 private:
  mutable std::atomic<int> running_ = 0;
};

/// Slot 0 is the input, and each other has a buffer of its own.
ValueRef value(size_t slot) { return {slot, slot == 0 ? kNone : slot - 1, DType::F32, sizeof(float)}; }

Thunk kernel(size_t id, const std::string& symbol, size_t from, std::vector<size_t> predecessors) {
  const ShapeFunction shapes = {{{Opcode::Argument, 0},
                                 {Opcode::Constant, 1},
                                 {Opcode::GuardEqual, 0, 1},
                                 {Opcode::Argument, 1},
                                 {Opcode::Add, 3, 3}}};
  return {.kind = Thunk::Kind::Kernel,
          .id = id,
          .location = symbol,
          .results = {value(id + 1)},
          .predecessors = std::move(predecessors),
          .may_overlap = symbol == "wait",
          .kernel = KernelCall{.symbol = symbol,
                               .inputs = {value(from)},
                               .outputs = {value(id + 1)},
                               .shape_function = shapes,
                               .registers = {{{3}}, {{symbol == "wait" ? 3 : 4}}},
                               .output_indices = {1}}};
}

Plan plan_of(const std::vector<Thunk>& thunks) {
  return {.inputs = {{"x", value(0)}},
          .outputs = {{"y", value(thunks.size())}},
          .thunks = thunks,
          .slot_count = thunks.size() + 1,
          .thunk_count = thunks.size(),
          .is_buffer_on_device = std::vector<bool>(thunks.size())};
}

NamedTensors input(const Floats& x) { return {{"x", Tensor::of_floats(DType::F32, {std::ssize(x)}, x)}}; }

TEST(Runner, RunsAPlanWithNoCompiler) {
  const Library library;
  Runner runner(plan_of({kernel(0, "twice", 0, {}), kernel(1, "twice", 1, {0})}), library, nullptr, {});
  EXPECT_EQ(runner.run(input({7}))[0].floats(), (Floats{7, 7, 7, 7}));
  EXPECT_EQ(runner.run(input({1, 2}))[0].floats(), (Floats{1, 2, 1, 2, 1, 2, 1, 2}));
  const NamedTensors matrix = {{"x", Tensor::of_floats(DType::F32, {1, 1}, {7})}};
  EXPECT_THAT([&] { runner.run(matrix); }, testing::ThrowsMessage<Error>("twice: takes a list"));
}

TEST(Runner, StartsTogetherOnlyTheThunksWithNoEdgeBetweenThem) {
  for (const bool are_independent : {true, false}) {
    const Library library;
    const Thunk last = are_independent ? kernel(2, "wait", 1, {0}) : kernel(2, "wait", 2, {1});
    Runner runner(plan_of({kernel(0, "twice", 0, {}), kernel(1, "wait", 1, {0}), last}), library, nullptr,
                  {.threads = 2});
    // Each new shape begins a new trial, so a busy machine has many chances.
    for (int size = 1; size <= (are_independent ? 100 : 1) && !library.have_overlapped; ++size) {
      for (int call = 0; call < 6; ++call) {
        EXPECT_EQ(runner.run(input(Floats(size, 3)))[0].floats(), Floats(2 * size, 3));
      }
    }
    EXPECT_EQ(library.have_overlapped, are_independent);
  }
}

TEST(ShapeFunction, FailsOnOverflowAndOnADivisorOfZero) {
  const ShapeFunction function = {
      {{Opcode::Argument, 0}, {Opcode::Argument, 1}, {Opcode::Mul, 0, 0}, {Opcode::FloorDiv, 0, 1}}};
  Ints registers;
  ASSERT_TRUE(function.evaluate(Ints{-7, 2}, registers));
  EXPECT_EQ(registers, (Ints{-7, 2, 49, -4}));
  EXPECT_FALSE(function.evaluate(Ints{INT64_MAX, 2}, registers));
  EXPECT_FALSE(function.evaluate(Ints{1, 0}, registers));
  EXPECT_FALSE(function.evaluate(Ints{1}, registers));
}

}  // namespace
}  // namespace pirogue::runtime
