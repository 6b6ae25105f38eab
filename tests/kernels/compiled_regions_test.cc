#include <gmock/gmock.h>

#include <thread>

#include "tests/support/matchers.h"
#include "tests/support/op_case.h"
#include "tests/support/oracle.h"
#include "tests/support/random_fusions.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

/// `body` reads %h, which starts as %x, and the counter %i, and defines %next.
std::string loop(const std::string& inputs, const std::string& body) {
  return program_text(inputs + ", %n: i64[]", R"(
    %zero = tensor.constant {value = dense<i64[], [0]>}
    %one = tensor.constant {value = dense<i64[], [1]>}
    %enter = tensor.less %zero, %n
    %trips, %y = cf.while %enter, %zero, %x do(%i: i64[], %h: f32[*]) {
      )" + body + R"(
      %j = tensor.add %i, %one
      %again = tensor.less %j, %n
      cf.yield %again, %j, %next
    }
    cf.return %y)");
}

/// How many instructions of loop bodies a call interprets.
int interpreted(const Executable& model, const NamedTensors& inputs) {
  int count = 0;
  model.run(inputs, [&](const Operation& op, auto...) { count += op.parent() && op.parent()->has(Trait::Loop); });
  return count;
}

NamedTensors inputs_for(const std::string& text, int64_t size, int64_t trips = 3) {
  NamedTensors inputs = random_inputs(text, {{"N", size}});
  inputs["n"] = i64({}, {trips});
  return inputs;
}

struct Body {
  std::string name, inputs, ops;
};

std::vector<Body> bodies() {
  const std::string bounds = constant_line("lo", i64({1}, {1})) + constant_line("hi", i64({1}, {9})) +
                             "%at = tensor.unsqueeze %i {axes = [0]}\n";
  const auto reduced = [](const char* kind, const char* axes) {
    return fmt::format("%r = tensor.reduce %h {{kind = \"{}\", axes = {}}}\n%next = tensor.sub %x, %r", kind, axes);
  };
  return {
      {"Formulas", "%x: f32[N, 5], %b: f32[5]", "%a = tensor.add %h, %b\n%e = tensor.erf %a\n%next = tensor.sin %e"},
      {"Matmul", "%x: f32[N, 21], %w: f32[21, 21]", "%m = tensor.matmul %h, %w\n%next = tensor.tanh %m"},
      {"MatmulByRows", "%x: f32[N, 21], %w: f32[21, 21]", "%next = tensor.matmul %h, %w {transpose_right = true}"},
      {"MatrixByVector", "%x: f32[23], %w: f32[23, 23], %b: f32[N]", "%next = tensor.matmul %w, %h"},
      {"Batches", "%x: f32[N, 3, 3], %w: f32[3, 3]",
       "%m = tensor.matmul %h, %x {transpose_left = true}\n%next = tensor.matmul %w, %m"},
      {"Sum", "%x: f32[N, 3, 7]", reduced("sum", "[0, 2]")},
      {"Mean", "%x: f32[N, 3, 7]", reduced("mean", "[]")},
      {"Max", "%x: f32[N, 3, 7]", reduced("max", "[1]")},
      {"Product", "%x: f32[N, 3, 7]", reduced("prod", "[-1]")},
      {"ArgMin", "%x: f32[N, 7]",
       "%k = tensor.arg_reduce %h {kind = \"min\", axis = 1}\n%f = tensor.cast %k {to = f32}\n%next = tensor.mul %h, "
       "%f"},
      {"Softmax", "%x: f32[N, 7]", "%next = tensor.softmax %h {axis = 0}"},
      {"LayerNorm", "%x: f32[N, 7], %g: f32[7]", "%next = tensor.layer_norm %h, %g, %g"},
      {"Attention", "%x: f32[N, 4]", "%next = tensor.attention %h, %x, %h {scale = 0.5}"},
      {"Transpose", "%x: f32[3, N, 3]", "%next = tensor.transpose %h {perm = [2, 1, 0]}"},
      {"SplitAndConcat", "%x: f32[N, 6]",
       "%a, %b, %c = tensor.split %h {axis = 1, count = 3}\n%next = tensor.concat %b, %c, %a {axis = 1}"},
      {"Slice", "%x: f32[N, 4]",
       bounds + "%s = tensor.slice %h, %lo, %hi {axes = [1], steps = [2]}\n%next = tensor.concat %s, %s {axis = 1}"},
      {"GatherFromLarge", "%x: f32[N, 4], %all: f32[N, 300, 4]",
       "%row = tensor.gather %all, %i {axis = 1}\n%next = tensor.add %h, %row"},
      {"UpdateSmall", "%x: f32[N, 4]",
       bounds + "%v = tensor.gather %h, %zero {axis = 1}\n%next = tensor.update_slice %h, %v, %at, %at {axes = [1], "
                "steps = [1], indexed = [1]}"},
      {"UpdateLarge", "%x: f32[1000, N]",
       bounds + "%v = tensor.gather %h, %n\n%next = tensor.update_slice %h, %v, %at, %at {axes = [0], steps = [1], "
                "indexed = [0]}"},
      {"UpdateRange", "%x: f32[N, 300]",
       bounds +
           "%v = tensor.cast %i {to = f32}\n%next = tensor.update_slice %h, %v, %lo, %hi {axes = [1], steps = [3]}"},
      {"BothTransposed", "%x: f32[5, 5], %w: f32[5, 5], %b: f32[N]",
       "%next = tensor.matmul %h, %w {transpose_left = true, transpose_right = true}"},
      {"LstmCell", "%x: f32[N, 16], %w: f32[16, 64], %b: f32[64], %all: f32[9, N, 64]", R"(
        %input = tensor.gather %all, %i
        %m = tensor.matmul %h, %w
        %biased = tensor.add %m, %b
        %gates = tensor.add %biased, %input
        %gi, %gf, %gg, %go = tensor.split %gates {axis = 1, count = 4}
        %si = tensor.sigmoid %gi
        %sf = tensor.sigmoid %gf
        %so = tensor.sigmoid %go
        %tg = tensor.tanh %gg
        %kept = tensor.mul %sf, %h
        %added = tensor.mul %si, %tg
        %c = tensor.add %kept, %added
        %next = tensor.mul %so, %c)"},
      {"InHalves", "%x: f32[N, 8], %w: bf16[8, 8]", R"(
        %narrow = tensor.cast %h {to = bf16}
        %m = tensor.matmul %narrow, %w
        %next = tensor.cast %m {to = f32})"},
      {"GatherMany", "%x: f32[N, 3]",
       constant_line("order", i64({3}, {2, 0, -2})) + "%next = tensor.gather %h, %order {axis = 1}"},
      {"Iota", "%x: f32[N]",
       "%size = tensor.shape %h\n%k = tensor.iota %size\n%f = tensor.cast %k {to = f32}\n%next = tensor.add %h, %f"},
      {"SwappedCarries", "%x: f32[N, 2]", R"(
        %go = tensor.less %zero, %i
        %e = tensor.exp %x
        %last, %p, %q = cf.while %go, %zero, %h, %e do(%k: i64[], %a: f32[*], %b: f32[*]) {
          %l = tensor.add %k, %one
          %more = tensor.less %l, %i
          cf.yield %more, %l, %b, %a
        }
        %next = tensor.sub %p, %q)"},
      {"Branch", "%x: f32[N]",
       "%odd = tensor.equal %i, %one\n%next = cf.if %odd then {\n%e = tensor.exp %h\ncf.yield %e\n} else { cf.yield %h "
       "}"},
  };
}

class CompiledLoop : public testing::TestWithParam<Body> {};

TEST_P(CompiledLoop, MatchesReferenceAndInterpretsNothing) {
  const std::string text = loop(GetParam().inputs, GetParam().ops);
  const Executable fast = compile(text), plain = compile_plainly(text);
  for (const int64_t size : {3, 1, 3}) {
    const NamedTensors inputs = inputs_for(text, size);
    EXPECT_THAT(fast.run(inputs), AreCloseTo(plain.run(inputs), {1e-4, 1e-5}));
    EXPECT_EQ(interpreted(fast, inputs), 0);
    EXPECT_THAT(inputs.at("x"), IsCloseTo(inputs_for(text, size).at("x"), kExact));
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, CompiledLoop, testing::ValuesIn(bodies()), ByName());

TEST(CompiledRegions, PropagateNanThroughReductions) {
  for (const char* reduction : {"reduce %h {kind = \"max\", axes = [1]}", "arg_reduce %h {kind = \"min\", axis = 1}"}) {
    const std::string text =
        loop("%x: f32[3, 3]",
             fmt::format("%r = tensor.{}\n%f = tensor.cast %r {{to = f32}}\n%next = tensor.add %x, %f", reduction));
    const NamedTensors inputs = {{"x", f32({3, 3}, {1, NAN, NAN, INFINITY, 2, 2, -INFINITY, 0, -INFINITY})},
                                 {"n", i64({}, {2})}};
    EXPECT_THAT(run_text(text, inputs), AreCloseTo(compile_plainly(text).run(inputs)));
    EXPECT_EQ(interpreted(compile(text), inputs), 0);
  }
}

TEST(CompiledRegions, LeaveEmptyTensorsToTheInterpreter) {
  const std::string text = loop("%x: f32[N, 2]", "%next = tensor.tanh %h");
  EXPECT_THAT(run_text(text, inputs_for(text, 0)), AreCloseTo({f32({0, 2}, {})}));
}

TEST(CompiledRegions, LeaveLargeAndGrowingTensorsToTheInterpreter) {
  for (const auto& [body, size] :
       {std::pair{"%next = tensor.sin %h", 1000}, std::pair{"%next = tensor.concat %h, %x", 2}}) {
    const std::string text = loop("%x: f32[N]", body);
    const NamedTensors inputs = inputs_for(text, size);
    EXPECT_GT(interpreted(compile(text), inputs), 0);
    EXPECT_THAT(run_text(text, inputs), AreCloseTo(compile_plainly(text).run(inputs)));
  }
}

TEST(CompiledRegions, TakeOverOnceTheFirstTripHasSettledAShape) {
  const std::string text = loop("%x: f32[], %b: f32[N]", "%next = tensor.add %h, %b");
  const Executable model = compile(text);
  EXPECT_EQ(interpreted(model, inputs_for(text, 3, 50)), interpreted(model, inputs_for(text, 3, 1)));
  EXPECT_THAT(model.run(inputs_for(text, 3), {}, {.max_trips = 3}),
              AreCloseTo(compile_plainly(text).run(inputs_for(text, 3))));
  EXPECT_THAT([&] { model.run(inputs_for(text, 3), {}, {.max_trips = 2}); }, FailsWith("limit of 2 trips"));
}

TEST(CompiledRegions, CompileABranchWhole) {
  const Executable model = compile(program_text("%x: f32[N], %p: bool[]", R"(
    %y = cf.if %p then {
      %twice = tensor.add %x, %x
      cf.yield %twice
    } else { cf.yield %x }
    cf.return %y)"));
  for (const int64_t p : {0, 1}) {
    Strings ran;
    const auto outputs = model.run({{"x", counting({2})}, {"p", bools({}, {p})}},
                                   [&](const Operation& op, auto...) { ran.push_back(op.name()); });
    EXPECT_THAT(outputs, AreCloseTo({p ? f32({2}, {2, 4}) : counting({2})}));
    EXPECT_EQ(ran, Strings{"cf.if"});
  }
}

TEST(CompiledRegions, RandomFusionsInABranchMatchThePlainRun) {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    std::string text = random_fusions(seed);
    const size_t begin = text.find("{\n") + 2, end = text.rfind("cf.return"), count = text.rfind("\n}") - end;
    const std::string side = text.substr(begin, end - begin) + text.substr(end, count).replace(0, 9, "cf.yield");
    text.replace(begin, end + count - begin,
                 fmt::format("%a, %b = cf.if %p then {{\n{0}\n}} else {{\n{0}\n}}\ncf.return %a, %b", side));
    text.insert(text.find("%v0"), "%p: bool[], ");
    const NamedTensors inputs = random_inputs(text, {{"N", std::array{2, 3, 5}[seed % 3]}});
    Strings ran;
    const auto outputs =
        compile(text, kCpuBackends, {.optimize = false}).run(inputs, [&](const Operation& op, auto...) {
          ran.push_back(op.name());
        });
    ASSERT_THAT(outputs, AreCloseTo(compile_plainly(text).run(inputs), {1e-4, 1e-5})) << text;
    EXPECT_EQ(ran, Strings{"cf.if"}) << text;
  }
}

TEST(CompiledRegions, NameAnIndexOutOfRange) {
  const std::string text =
      loop("%x: f32[2], %all: f32[N, 2]", "%row = tensor.gather %all, %i\n%next = tensor.add %h, %row");
  const Executable model = compile(text);
  for (const int64_t size : {4, 6}) {
    EXPECT_THAT([&] { model.run(inputs_for(text, size, 9)); },
                FailsWith(fmt::format("tensor.gather -> row: index {0} is out of range for a size of {0}", size)));
  }
}

TEST(CompiledRegions, StopAtTheFirstFailure) {
  const std::string text = loop("%x: f32[N], %limit: i64[]", R"(
    %holds = tensor.less %i, %limit
    %checked = tensor.check %h, %holds {message = "too late"}
    %at = tensor.unsqueeze %i {axes = [0]}
    %v = tensor.cast %i {to = f32}
    %next = tensor.update_slice %checked, %v, %at, %at {axes = [0], steps = [1], indexed = [0]})");
  const Executable model = compile(text);
  const auto inputs = [](int64_t limit, int64_t trips) {
    return NamedTensors{{"x", counting({4})}, {"limit", i64({}, {limit})}, {"n", i64({}, {trips})}};
  };
  EXPECT_EQ(interpreted(model, inputs(4, 4)), 0);
  EXPECT_THAT([&] { model.run(inputs(4, 9)); }, FailsWith("tensor.check -> checked: too late"));
  EXPECT_THAT([&] { model.run(inputs(5, 9)); },
              FailsWith("update_slice -> next: index 4 is out of range for a size of 4"));
  EXPECT_THAT(model.run(inputs(4, 3)), AreCloseTo({f32({4}, {0, 1, 2, 4})}));
}

TEST(LoopLimits, NameAnInnerLoop) {
  const std::string text = loop("%x: f32[N]", R"(
    %next = cf.while %enter, %h do(%a: f32[*]) {
      %b = tensor.sin %a
      cf.yield %enter, %b
    })");
  EXPECT_THAT([&] { compile(text).run(inputs_for(text, 2), {}, {.max_trips = 5}); },
              FailsWith("cf.while -> next: the loop did not end within the limit of 5 trips"));
}

TEST(LoopLimits, EndARunawayLoopByName) {
  const std::string text = loop("%x: f32[N]", "%next = tensor.sin %h");
  for (const Strings& backends : {kReference, kCpuBackends}) {
    const Executable model = compile(text, backends);
    EXPECT_NO_THROW(model.run(inputs_for(text, 2, 40), {}, {.max_trips = 40}));
    EXPECT_THAT([&] { model.run(inputs_for(text, 2, 41), {}, {.max_trips = 40}); },
                FailsWith("cf.while -> trips: the loop did not end within the limit of 40 trips"));
  }
}

TEST(LoopLimits, AnInterruptEndsALoopThatIsUnderWay) {
  const std::string text = loop("%x: f32[N]", "%next = tensor.tanh %h");
  for (const Strings& backends : {kReference, kCpuBackends}) {
    const Executable model = compile(text, backends);
    model.run(inputs_for(text, 2));
    std::atomic<bool> interrupt = false;
    const std::jthread later([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      interrupt = true;
    });
    EXPECT_THAT([&] { model.run(inputs_for(text, 2, INT64_MAX), {}, {.interrupt = &interrupt}); },
                FailsWith("interrupted"));
  }
}

}  // namespace
}  // namespace pirogue::test
