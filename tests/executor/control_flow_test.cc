#include <gmock/gmock.h>

#include "tests/support/matchers.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::ElementsAre;

/// Runs each call, with %x = [1, 2] and %y = [10, 20], on the plain and on the optimised program.
class Flow {
 public:
  explicit Flow(const std::string& body) {
    const std::string text = program_text("%x: f32[N], %y: f32[N], %n: i64[]", R"(
      %zero = tensor.constant {value = dense<i64[], [0]>}
      %one = tensor.constant {value = dense<i64[], [1]>}
      %positive = tensor.less %zero, %n
    )" + body);
    models_.push_back(compile_plainly(text));
    models_.push_back(compile(text));
  }

  void expect(int64_t n, const std::vector<Floats>& outputs) const {
    std::vector<Tensor> expected;
    expected.reserve(outputs.size());
    for (const Floats& values : outputs) expected.push_back(f32({std::ssize(values)}, values));
    for (const Executable& model : models_) {
      const NamedTensors inputs = inputs_with(n);
      EXPECT_THAT(model.run(inputs), AreCloseTo(expected, kExact)) << "n = " << n;
      EXPECT_THAT(inputs.at("x").floats(), ElementsAre(1, 2));
      EXPECT_THAT(inputs.at("y").floats(), ElementsAre(10, 20));
    }
  }

  void expect_failure(int64_t n, const std::string& message) const {
    for (const Executable& model : models_) EXPECT_THAT([&] { model.run(inputs_with(n)); }, FailsWith(message));
  }

 private:
  static NamedTensors inputs_with(int64_t n) {
    return {{"x", f32({2}, {1, 2})}, {"y", f32({2}, {10, 20})}, {"n", i64({}, {n})}};
  }

  std::vector<Executable> models_;
};

/// %n trips, which carry %a and %b from %x and %y to the outputs.
Flow loop(const std::string& body, const std::string& yields, const std::string& before = "") {
  return Flow(before + R"(
    %trips, %r, %s = cf.while %positive, %zero, %x, %y do(%i: i64[], %a: f32[?], %b: f32[?]) {
      %next = tensor.add %i, %one
      %again = tensor.less %next, %n
  )" + body + "\ncf.yield %again, %next, " +
              yields + "\n}\ncf.return %r, %s");
}

TEST(If, YieldsInnerOuterAndRepeatedValues) {
  const Flow flow(R"(
    %outer = tensor.neg %x
    %r, %s = cf.if %positive then {
      %sum = tensor.add %x, %y
      cf.yield %sum, %sum
    } else { cf.yield %outer, %y }
    cf.return %r, %s, %outer)");
  flow.expect(1, {{11, 22}, {11, 22}, {-1, -2}});
  flow.expect(0, {{-1, -2}, {10, 20}, {-1, -2}});
  flow.expect(1, {{11, 22}, {11, 22}, {-1, -2}});
}

TEST(If, ABranchThatIsNotTakenCannotFail) {
  const Flow flow(constant_line("list", counting({2})) + constant_line("far", i64({1}, {7})) + R"(
    %r = cf.if %positive then {
      %bad = tensor.gather %list, %far
      cf.yield %bad
    } else { cf.yield %x }
    cf.return %r)");
  flow.expect(0, {{1, 2}});
  flow.expect_failure(1, "index 7 is out of range");
}

TEST(If, AValueThatWasNeverSetIsAnError) {
  const Flow flow("%u = cf.unset\n%r = cf.if %positive then { cf.yield %x } else { cf.yield %u }\ncf.return %r");
  flow.expect(1, {{1, 2}});
  flow.expect_failure(0, "never set");
}

TEST(While, ZeroTripsGiveTheInitialValues) {
  const Flow flow = loop("%sum = tensor.add %a, %b", "%sum, %b");
  flow.expect(3, {{31, 62}, {10, 20}});
  flow.expect(0, {{1, 2}, {10, 20}});
}

TEST(While, SwapsCarriesAllAtOnce) {
  const Flow flow = loop("", "%b, %a");
  flow.expect(3, {{10, 20}, {1, 2}});
  flow.expect(2, {{1, 2}, {10, 20}});
}

TEST(While, YieldsOneValueTwice) { loop("%sum = tensor.add %a, %b", "%sum, %sum").expect(3, {{44, 88}, {44, 88}}); }

TEST(While, YieldsAnOuterValueOnEveryTrip) {
  loop("%sum = tensor.add %a, %b", "%sum, %outer", "%outer = tensor.neg %x").expect(4, {{8, 16}, {-1, -2}});
}

TEST(While, ACarryMayGrow) {
  const Flow flow = loop("%longer = tensor.concat %a, %y", "%longer, %a");
  flow.expect(2, {{1, 2, 10, 20, 10, 20}, {1, 2, 10, 20}});
  flow.expect(1, {{1, 2, 10, 20}, {1, 2}});
}

TEST(While, UpdatesInPlaceSpareInputsAndCapturedValues) {
  const Flow flow = loop(R"(
      %at = tensor.flatten %i
      %c = tensor.update_slice %a, %nine, %at, %at {axes = [0], steps = [1], indexed = [0]}
      %d = tensor.update_slice %outer, %nine, %at, %at {axes = [0], steps = [1], indexed = [0]})",
                         "%c, %d", constant_line("nine", f32({}, {9})) + "%outer = tensor.neg %x");
  flow.expect(2, {{9, 9}, {-1, 9}});
  flow.expect_failure(3, "index 2 is out of range for a size of 2");
  flow.expect(1, {{9, 2}, {9, -2}});
}

}  // namespace
}  // namespace pirogue::test
