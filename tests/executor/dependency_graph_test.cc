#include "executor/analysis/dependency_graph.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <set>

#include "executor/analysis/dot.h"
#include "pir/parser.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;
using testing::UnorderedElementsAre;

std::string name_of(const Operation& op) { return op.results().empty() ? op.name() : op.result()->name(); }

Strings edges_of(const Program& program, const BufferAssignment* plan = nullptr) {
  constexpr std::array kReasons = {"value", "capture", "buffer", "effect"};
  Strings edges;
  const DependencyGraph graph(program.body(), plan);
  for (size_t node = 0; node < graph.size(); ++node) {
    for (const auto& [from, reason, value] : graph.edges_into(node)) {
      edges.push_back(fmt::format("{} > {}: {}{}", name_of(graph.op(from)), name_of(graph.op(node)),
                                  kReasons[static_cast<size_t>(reason)], value ? " " + value->name() : ""));
    }
  }
  return edges;
}

Program fork_and_join() {
  return parse_text(program_text("%x: f32[4], %p: bool[]", R"(
    %left, %right = tensor.split %x {count = 2}
    %sum = tensor.add %left, %right
    %r = cf.if %p then {
      %inner = cf.if %p then { cf.yield %right } else { cf.yield %right }
      cf.yield %inner
    } else { cf.yield %right }
    cf.return %sum, %r)"));
}

TEST(DependencyGraph, HasAnEdgeForEachResultAndEachCapture) {
  EXPECT_THAT(edges_of(fork_and_join()),
              UnorderedElementsAre("left > sum: value left", "left > sum: value right", "left > r: capture right",
                                   "sum > cf.return: value sum", "r > cf.return: value r"));
}

TEST(DependencyGraph, AWriterWaitsForTheReadersOfItsBuffer) {
  const std::string text = program_text("%x: f32[4]", R"(
    %a = tensor.exp %x
    %b = tensor.sin %a
    %c = tensor.cos %x
    cf.return %b, %c)");
  const Program program = at_stage(text, Stage::Plan, kReference);
  const BufferAssignment plan(program);
  ASSERT_EQ(plan.buffer_of(value_named(program, "c")), plan.buffer_of(value_named(program, "a")));
  EXPECT_THAT(edges_of(program, &plan), Contains("b > c: buffer"));
  EXPECT_THAT(edges_of(program), Not(Contains(HasSubstr("buffer"))));
}

TEST(DependencyGraph, KeepsEffectsInOrder) {
  Engine engine({.backends = kReference});
  engine.context().add(Dialect{.name = "toy", .ops = {{.name = "toy.tick", .traits = Trait::Effect}}});
  const Program program = parse(engine.context(), program_text("%p: bool[]", R"(
    toy.tick
    cf.if %p then { toy.tick cf.yield } else { cf.yield }
    cf.return %p)"));
  EXPECT_THAT(edges_of(program), ElementsAre("toy.tick > cf.if: effect"));
}

TEST(DependencyGraph, SeedsGiveEveryAllowedOrderAndNoOther) {
  const Program program = fork_and_join();
  const DependencyGraph graph(program.body(), nullptr);
  std::set<std::string> orders;
  for (uint64_t seed = 0; seed < 32; ++seed) {
    std::string order;
    for (const size_t node : graph.order(seed)) order += name_of(graph.op(node)) + ";";
    orders.insert(order);
  }
  EXPECT_THAT(orders, UnorderedElementsAre("left;sum;r;cf.return;", "left;r;sum;cf.return;"));
}

TEST(Dot, DrawsRegionsAsClustersAndCapturesDashed) {
  const std::string dot = to_dot(fork_and_join(), nullptr);
  EXPECT_THAT(dot, AllOf(StartsWith("digraph"), HasSubstr("subgraph cluster"), HasSubstr("label=\"cf.if else\""),
                         HasSubstr("style=dashed")));
  EXPECT_EQ(std::ranges::count(dot, '{'), 5);
  EXPECT_EQ(std::ranges::count(dot, '}'), 5);
}

TEST(Dot, OddNamesStayText) {
  const Program program = fork_and_join();
  value_named(program, "sum")->set_name("\"];\n\\N&");
  EXPECT_THAT(to_dot(program, nullptr), HasSubstr(R"(label="tensor.add\n\"]; \\N&amp;"];)"));
}

}  // namespace
}  // namespace pirogue::test
