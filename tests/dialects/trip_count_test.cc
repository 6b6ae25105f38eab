#include "dialects/tensor/transforms/trip_count.h"

#include <gmock/gmock.h>

#include <random>

#include "pir/walk.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

/// A loop that tests `test` before each trip, with `@` for the counter, and counts its trips in another carry.
struct Counted {
  std::string test = "tensor.less @, %bound";
  int64_t step = 1;
  /// Constants, or else inputs.
  std::optional<int64_t> start = 0, bound = 10;
  DType dtype = DType::I64;

  std::string text() const {
    const auto test_of = [&](const char* counter) { return std::string(test).replace(test.find('@'), 1, counter); };
    const auto number = [&](std::string_view name, int64_t value) {
      return constant_line(name, Tensor::of_ints(dtype, {}, {value}));
    };
    return program_text(fmt::format("%{1}: {0}[], %{2}: {0}[]", dtype, start ? "a" : "start", bound ? "b" : "bound"),
                        (start ? number("start", *start) : "") + (bound ? number("bound", *bound) : "") +
                            number("step", step) + constant_line("zero", f32({}, {0})) +
                            constant_line("one", f32({}, {1})) +
                            fmt::format(R"(
      %enter = {}
      %trips, %last = cf.while %enter, %zero, %start do(%made: f32[], %i: {}[]) {{
        %j = tensor.add %step, %i
        %again = {}
        %more = tensor.add %made, %one
        cf.yield %again, %more, %j
      }}
      cf.return %trips)",
                                        test_of("%start"), dtype, test_of("%j")));
  }
};

std::string trips_in(const std::string& text) {
  const Program program = after_passes(text, {"fold-shapes", "fold-constants", "count-trips"});
  return ops_with(Trait::Loop, program.body()).at(0)->attr("trips").as_string();
}

std::string trips_of(const Counted& loop) { return trips_in(loop.text()); }

TEST(TripCount, OfConstants) {
  EXPECT_EQ(trips_of(Counted{}), "10");
  EXPECT_EQ(trips_of({.test = "tensor.less_equal @, %bound", .step = 3, .start = -2}), "5");
  EXPECT_EQ(trips_of({.test = "tensor.less %bound, @", .step = -4, .start = 19}), "3");
  EXPECT_EQ(trips_of({.test = "tensor.not_equal @, %bound", .step = 2}), "5");
  EXPECT_EQ(trips_of({.start = 10}), "0");
}

TEST(TripCount, OfValuesKnownOnlyAtRunTime) {
  EXPECT_EQ(trips_of({.bound = {}}), "max(%bound, 0)");
  EXPECT_EQ(trips_of({.start = {}, .bound = {}}), "max(%bound - %start, 0)");
  EXPECT_EQ(trips_of({.test = "tensor.less %bound, @", .step = -2, .start = {}, .bound = 0}),
            "max((%start + 1) / 2, 0)");
}

TEST(TripCount, SaysWhenTheCounterMayOverflow) {
  EXPECT_EQ(trips_of({.step = 3, .bound = {}}), "max((%bound + 2) / 3, 0), unless the counter overflows");
  EXPECT_EQ(trips_of({.test = "tensor.less_equal @, %bound", .bound = {}}),
            "max(%bound + 1, 0), unless the counter overflows");
}

TEST(TripCount, IsUnknownWhenTheCounterMustOverflow) {
  EXPECT_EQ(trips_of({.step = -1}), "");
  EXPECT_EQ(trips_of({.test = "tensor.not_equal @, %bound", .step = 3}), "");
  EXPECT_EQ(trips_of({.step = 100, .bound = 127, .dtype = DType::I8}), "");
  EXPECT_EQ(trips_of({.test = "tensor.less_equal @, %bound", .bound = INT64_MAX}), "");
  EXPECT_EQ(trips_of({.step = 0}), "");
}

std::string loop_ending_with(const std::string& test) {
  return program_text("%x: f32[T, 4], %p: bool[]", R"(
    %zero = tensor.constant {value = dense<i32[], [0]>}
    %one = tensor.constant {value = dense<i32[], [1]>}
    %shape = tensor.shape %x
    %length = tensor.gather %shape, %zero
    %last = cf.while %p, %zero do(%i: i32[]) {
      %j = tensor.add %i, %one
      %wide = tensor.cast %i {to = i64}
      )" + test + R"(
      cf.yield %again, %j
    }
    cf.return %last)");
}

TEST(TripCount, FollowsSizesCastsAndNegations) {
  EXPECT_EQ(trips_in(loop_ending_with("%done = tensor.less_equal %length, %wide\n%again = tensor.not %done")),
            "max(T + 1, 1) if it starts, unless the counter overflows");
}

TEST(TripCount, IsUnknownForAMovingBoundOrAnEarlyExit) {
  EXPECT_EQ(trips_in(loop_ending_with("%bound = tensor.mul %j, %j\n%again = tensor.less %j, %bound")), "");
  EXPECT_EQ(trips_in(loop_ending_with("%more = tensor.less %wide, %length\n%again = tensor.and %more, %p")), "");
}

TEST(TripCount, AgreesWithRunningTheLoop) {
  const Strings tests = {"tensor.less @, %bound",       "tensor.less %bound, @",  "tensor.less_equal @, %bound",
                         "tensor.less_equal %bound, @", "tensor.equal @, %bound", "tensor.not_equal %bound, @"};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a test must repeat
  const auto within = [&](int64_t most) { return static_cast<int64_t>(random() % (2 * most + 1)) - most; };
  int counted = 0;
  for (int round = 0; round < 600; ++round) {
    const int64_t start = within(round % 2 ? 127 : 6), bound = within(round % 2 ? 127 : 6);
    Counted loop = {tests[random() % tests.size()], within(7), start, bound, DType::I8};
    if (round % 3 == 0) loop.start.reset();
    if (round % 5 == 0) loop.bound.reset();
    const Program program = after_passes(loop.text(), {"fold-constants"});
    const auto count = tensor::trip_count(*ops_with(Trait::Loop, program.body()).at(0));
    if (!count || count->may_overflow || count->guard) continue;
    ++counted;
    const Dim formula =
        count->formula.substitute([&](const std::string& name) { return name == "%start" ? start : bound; });
    const NamedTensors inputs = {{loop.start ? "a" : "start", Tensor::of_ints(DType::I8, {}, {start})},
                                 {loop.bound ? "b" : "bound", Tensor::of_ints(DType::I8, {}, {bound})}};
    EXPECT_EQ(compile_plainly(loop.text()).run(inputs, {}, {.max_trips = 300})[0].floats()[0],
              std::max(formula.value(), count->least))
        << loop.text() << start << ' ' << bound;
  }
  EXPECT_GT(counted, 250);
}

}  // namespace
}  // namespace pirogue::test
