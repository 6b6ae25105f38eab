#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/support/matchers.h"
#include "tests/support/oracle.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

constexpr Tolerance kTolerance = {1e-4, 1e-5};

/// A loop of `%n` trips that carries `%x`, and two caches that begin as `%past`. The body gives `%y`, `%keys` and
/// `%values` from `%q`, `%k` and `%v`.
std::string decoding_loop(std::string_view body) {
  return program_text("%x: f32[B, 4, 1, 8], %past: f32[B, 2, P, 8], %n: i64[]", constant_line("zero", i64({}, {0})) +
                                                                                    constant_line("one", i64({}, {1})) +
                                                                                    fmt::format(R"(
%starts = tensor.less %zero, %n
%count, %last, %all_keys, %all_values = cf.while %starts, %zero, %x, %past, %past do(%i: i64[], %q: f32[?, 4, 1, 8], %k: f32[?, 2, ?, 8], %v: f32[?, 2, ?, 8]) {{
  %new_key, %new_value = tensor.split %q {{axis = 1, count = 2}}
  {}
  %next = tensor.add %i, %one
  %again = tensor.less %next, %n
  cf.yield %again, %next, %y, %keys, %values
}}
cf.return %last, %all_keys, %all_values)",
                                                                                                body));
}

constexpr std::string_view kAppends = R"(
  %keys = tensor.concat %k, %new_key {axis = 2}
  %values = tensor.concat %v, %new_value {axis = 2}
)";

NamedTensors inputs_for(const std::string& text, int64_t batch, int64_t past, int64_t trips) {
  NamedTensors inputs = random_inputs(text, {{"B", batch}, {"P", past}});
  inputs.at("n") = i64({}, {trips});
  return inputs;
}

void expect_same_as_plain(const std::string& text) {
  const Executable plain = compile_plainly(text);
  for (const std::optional<uint64_t> seed : {std::optional<uint64_t>(), {1}}) {
    const Executable fast = compile(text, kCpuBackends, {.shuffle_seed = seed});
    for (const auto& [batch, past, trips] :
         {std::array<int64_t, 3>{1, 0, 40}, {2, 3, 0}, {3, 5, 1}, {2, 1, 70}, {0, 2, 3}}) {
      const NamedTensors inputs = inputs_for(text, batch, past, trips);
      EXPECT_THAT(fast.run(inputs), AreCloseTo(plain.run(inputs), kTolerance));
    }
  }
}

TEST(Appends, ALongerSequencePreparesAlmostNoKernel) {
  const std::string text =
      decoding_loop(fmt::format("{}%y = tensor.attention %q, %keys, %values {{groups = 2}}", kAppends));
  expect_same_as_plain(text);
  const Executable fast = compile(text);
  EXPECT_THAT(op_names(fast.program()),
              testing::AllOf(Contains("kernel.append").Times(2), Not(Contains("kernel.compact"))));
  fast.run(inputs_for(text, 2, 0, 1000));
  EXPECT_LT(fast.kernels().preparation_count(), 20);
}

TEST(Appends, HeadsAreNotRepeatedInALoop) {
  std::string body = std::string(kAppends) + constant_line("middle", i64({2}, {2, 2})) +
                     constant_line("heads", i64({1}, {4})) + constant_line("first", i64({1}, {0})) +
                     constant_line("rest", i64({2}, {2, 3}));
  for (const char* cache : {"keys", "values"}) {
    body += fmt::format(R"(
  %{0}_shape = tensor.shape %{0}
  %{0}_batch = tensor.gather %{0}_shape, %first
  %{0}_rest = tensor.gather %{0}_shape, %rest
  %{0}_split = tensor.unsqueeze %{0} {{axes = [2]}}
  %{0}_wide = tensor.concat %{0}_batch, %middle, %{0}_rest
  %{0}_repeated = tensor.broadcast %{0}_split, %{0}_wide
  %{0}_merged = tensor.concat %{0}_batch, %heads, %{0}_rest
  %{0}_per_head = tensor.reshape %{0}_repeated, %{0}_merged {{zero_copies = false}})",
                        cache);
  }
  const std::string text = decoding_loop(body + R"(
  %scores = tensor.matmul %q, %keys_per_head {transpose_right = true}
  %weights = tensor.softmax %scores
  %y = tensor.matmul %weights, %values_per_head)");
  expect_same_as_plain(text);
  EXPECT_THAT(
      op_names(compile(text).program()),
      testing::AllOf(Contains("tensor.attention"), Not(Contains("tensor.broadcast")), Not(Contains("kernel.compact"))));
}

TEST(Appends, OtherReadersGetADenseTensor) {
  const std::string text = decoding_loop(std::string(kAppends) + constant_line("origin", i64({1}, {0})) +
                                         constant_line("end", i64({1}, {1})) + R"(
  %edited = tensor.update_slice %keys, %new_value, %origin, %end {axes = [2], steps = [1]}
  %both = tensor.concat %edited, %values {axis = 1}
  %y = tensor.reduce %both {kind = "mean", axes = [2]})");
  expect_same_as_plain(text);
  EXPECT_THAT(op_names(compile(text).program()), Contains("kernel.compact"));
}

TEST(Appends, TwoValuesMayGrowFromOne) {
  expect_same_as_plain(decoding_loop(R"(
  %keys = tensor.concat %k, %new_key {axis = 2}
  %values = tensor.concat %k, %new_value {axis = 2}
  %y = tensor.attention %q, %keys, %values {groups = 2})"));
}

TEST(Appends, ABranchMayLeaveACacheAsItIs) {
  expect_same_as_plain(decoding_loop(constant_line("three", i64({}, {3})) + R"(
  %phase = tensor.mod %i, %three
  %grows = tensor.less_equal %phase, %one
  %keys, %values = cf.if %grows then {
    %longer_keys = tensor.concat %k, %new_key, %new_value {axis = 2}
    %longer_values = tensor.concat %v, %new_value, %new_key {axis = 2}
    cf.yield %longer_keys, %longer_values
  } else {
    %negated = tensor.neg %k
    cf.yield %v, %negated
  }
  %y = tensor.attention %q, %keys, %values {groups = 2})"));
}

TEST(Appends, APlainRunGivesOutputsOfItsOwn) {
  const std::string text = program_text("%past: f32[2, P, 3], %new: f32[N, 1, 3]", R"(
%present = tensor.concat %past, %new {axis = 1}
cf.return %present, %present)");
  const Executable fast = compile(text), plain = compile_plainly(text);
  NamedTensors inputs = random_inputs(text, {{"P", 0}, {"N", 2}});
  std::vector<std::vector<Tensor>> kept, expected;
  for (int step = 0; step < 60; ++step) {
    inputs.at("new") = random_tensor({2, 1, 3}, step);
    expected.push_back(plain.run(inputs));
    inputs.at("past") = kept.emplace_back(fast.run(inputs))[0];
    EXPECT_NE(kept.back()[0].data(), kept.back()[1].data());
  }
  for (size_t step = 0; step < kept.size(); ++step) EXPECT_THAT(kept[step], AreCloseTo(expected[step], {0, 0}));
  inputs.at("new") = counting({3, 1, 3});
  EXPECT_THAT([&] { fast.run(inputs); },
              testing::ThrowsMessage<Error>(HasSubstr("cannot join f32[2, 60, 3] and f32[3, 1, 3] along axis 1")));
}

TEST(Appends, StateIsUpdatedInPlaceAndRestoredAfterAnError) {
  for (const char* indexed : {"[]", "[1]"}) {
    const std::string text = program_text("%row: f32[2], %at: i64[1], %pick: i64[1]",
                                          constant_line("one", i64({1}, {1})) + fmt::format(R"(
%cache = cf.state {{name = "cache", value = dense<f32[2, 3, 2], [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]>}}
%end = tensor.add %at, %one
%next = tensor.update_slice %cache, %row, %at, %end {{axes = [1], steps = [1], indexed = {}}}
%y = tensor.gather %next, %pick
cf.set_state %cache, %next
cf.return %y)",
                                                                                            indexed));
    const Executable fast = compile(text);
    EXPECT_THAT(op_names(fast.program()), Not(Contains("kernel.copy")));
    const auto call = [&](int64_t at, int64_t pick) {
      return fast.run({{"row", f32({2}, {-1, -2})}, {"at", i64({1}, {at})}, {"pick", i64({1}, {pick})}});
    };
    EXPECT_THAT(call(1, 1)[0].floats(), testing::ElementsAre(7, 8, -1, -2, 11, 12));
    for (const int64_t at : {0, 2, -3, 7}) EXPECT_THROW(call(at, 5), Error);
    EXPECT_THAT(fast.state().at("cache").floats(), testing::ElementsAre(1, 2, -1, -2, 5, 6, 7, 8, -1, -2, 11, 12));
  }
}

TEST(Appends, StateWhoseOldValueIsStillReadIsCopied) {
  const Executable fast = compile(
      program_text("%x: f32[1]", constant_line("zero", i64({1}, {0})) + constant_line("one", i64({1}, {1})) + R"(
%cache = cf.state {name = "cache", value = dense<f32[2], [1, 2]>}
%next = tensor.update_slice %cache, %x, %zero, %one {axes = [0], steps = [1]}
%change = tensor.sub %next, %cache
cf.set_state %cache, %next
cf.return %change, %cache)"));
  EXPECT_THAT(fast.run({{"x", f32({1}, {5})}}), AreCloseTo({f32({2}, {4, 0}), f32({2}, {1, 2})}, {0, 0}));
  EXPECT_THAT(fast.state().at("cache").floats(), testing::ElementsAre(5, 2));
}

}  // namespace
}  // namespace pirogue::test
