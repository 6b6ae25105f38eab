// What runs where, and what is copied. None of it needs a GPU.

#include <gmock/gmock.h>

#include "dialects/kernel/kernel.h"
#include "dialects/kernel/residence.h"
#include "support/text.h"
#include "tests/support/layers.h"
#include "tests/support/op_case.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::ElementsAre;

/// A block's kernels, transfers and control flow. What the device steers is marked with `!`.
std::string outline(const Block& block) {
  Strings steps;
  for (const Operation& op : block) {
    if (op.is("kernel.call")) {
      const std::string choice = kernel::describe_choice(op);
      steps.push_back(op.attr("backend").as_string() + choice.substr(choice.find(' ', choice.find(' ') + 1)));
    } else if (op.is("kernel.to_device") || op.is("kernel.to_host")) {
      steps.push_back(fmt::format("{} {}", op.def().short_name(), op.operand(0)->name()));
    } else if (op.has(Trait::Branch | Trait::Loop)) {
      const auto inside = [](const auto& region) { return "{" + outline(*region) + "}"; };
      steps.push_back(fmt::format("{}{} {}", op.def().short_name(), kernel::runs_on_device(op) ? "!" : "",
                                  join(op.regions(), inside)));
    }
  }
  return join(steps);
}

std::string outline(const std::string& inputs, const std::string& body, const Strings& backends = kGpuBackends) {
  const std::string constants = constant_line("zero", i64({}, {0})) + constant_line("one", i64({}, {1})) +
                                constant_line("w", random_tensor({8, 8}, 1));
  return outline(at_stage(program_text(inputs, constants + body), Stage::Plan, backends).body());
}

/// A loop of %n trips, whose `body` takes %h to %next.
std::string loop(const std::string& body) {
  return R"(%starts = tensor.less %zero, %n
    %trips, %last = cf.while %starts, %zero, %x do(%i: i64[], %h: f32[N, 8]) {
      )" +
         body + R"(
      %j = tensor.add %i, %one
      %again = tensor.less %j, %n
      cf.yield %again, %j, %next
    }
    cf.return %last)";
}

constexpr const char* kLoopInputs = "%n: i64[], %x: f32[N, 8], %y: f32[N, 8]";

TEST(Placement, ChoosesALibraryInEachFloatType) {
  for (const DType dtype : {DType::F32, DType::F16, DType::BF16}) {
    const std::string text =
        program_text(in_dtype("%x: f32[N, H, W, 8], %filter: f32[8, 8, 3, 3], %w: f32[8, 8]", dtype), R"(
      %a = tensor.conv %x, %filter {strides = [1, 1], layout = "nhwc"}
      %b = tensor.matmul %a, %w
      %c = tensor.relu %b
      %d = tensor.exp %c
      cf.return %d)");
    EXPECT_THAT(kernel_choices(at_stage(text, Stage::Kernel, kGpuBackends)),
                ElementsAre(in_dtype("cudnn f32 conv", dtype), in_dtype("cublaslt f32 matmul", dtype),
                            in_dtype("cuda f32 relu + exp", dtype)));
  }
}

TEST(Placement, CopiesInputsAndOutputsOnceAndWeightsNever) {
  EXPECT_EQ(outline("%x: f32[N, 8]", "%a = tensor.matmul %x, %w\n%b = tensor.mul %a, %x\ncf.return %b, %b, %x, %w"),
            "to_device x, cublaslt matmul, cuda mul, to_host b");
}

TEST(Placement, KeepsShapesOnTheHostWithoutFetchingWhatTheyMeasure) {
  EXPECT_EQ(outline("%x: f32[*], %k: i64[]", R"(
    %a = tensor.exp %x
    %shape = tensor.shape %a
    %larger = tensor.mul %shape, %k
    %b = tensor.broadcast %a, %larger
    cf.return %b)"),
            "to_device x, cuda exp, reference shape, reference mul, cuda broadcast, to_host b");
}

TEST(Placement, FetchesSizesThatComeFromData) {
  EXPECT_EQ(outline("%x: f32[N], %counts: i64[N]", R"(
    %shape = tensor.reduce %counts {kind = "max"}
    %b = tensor.broadcast %x, %shape
    cf.return %b)"),
            "to_device counts, cuda reduce, to_device x, to_host shape, cuda broadcast, to_host b");
}

TEST(Placement, GoesToTheHostForAnOpWithNoKernel) {
  const std::string body = "%a = tensor.exp %x\n%b = tensor.inverse %a\n%c = tensor.neg %b\ncf.return %c";
  EXPECT_EQ(outline("%x: f32[N, N]", body),
            "to_device x, cuda exp, to_host a, reference inverse, to_device b, cuda neg, to_host c");
  EXPECT_EQ(outline("%x: f32[N, N]", body, {"cublaslt"}), "reference exp, reference inverse, reference neg");
}

TEST(Placement, GivesALoopToTheDeviceWithItsCounter) {
  EXPECT_EQ(outline(kLoopInputs, loop("%a = tensor.matmul %h, %w\n%next = tensor.mul %a, %y")),
            "reference less, to_device starts, to_device x, to_device y, to_device n, "
            "while! {cublaslt matmul, cuda mul, cuda add + less}, to_host last");
}

TEST(Placement, SteersFromTheHostALoopWhoseCounterGivesSizes) {
  EXPECT_EQ(outline(kLoopInputs, loop(R"(
      %at = tensor.unsqueeze %i {axes = [0]}
      %end = tensor.add %at, %one
      %row = tensor.slice %y, %at, %end {axes = [0], steps = [1]}
      %next = tensor.add %h, %row)")),
            "reference less, to_device x, to_device y, "
            "while {reference add, cuda slice, cuda add, reference add, reference less}, to_host last");
}

TEST(Placement, CopiesOnEachTripOnlyWhatThatTripMakes) {
  EXPECT_EQ(
      outline(
          kLoopInputs,
          loop("%a = tensor.mul %h, %y\n%b = tensor.scan %a {kind = \"sum\", axis = 0}\n%next = tensor.mul %b, %y")),
      "reference less, to_device x, to_device y, "
      "while {cuda mul, to_host a, reference scan, to_device b, cuda mul, reference add, reference less}, to_host "
      "last");
}

TEST(Placement, LeavesALoopOfScalarsToTheHostsOwnBackEnds) {
  const std::string body = R"(%starts = tensor.less %zero, %n
    %last = cf.while %starts, %one do(%i: i64[]) {
      %j = tensor.add %i, %i
      %again = tensor.less %j, %n
      cf.yield %again, %j
    }
    %b = tensor.gather %x, %last
    cf.return %b)";
  EXPECT_EQ(outline(kLoopInputs, body, {"cuda", "llvm"}),
            "llvm less, while {llvm add + less}, to_device x, to_device last, cuda gather, to_host b");
}

TEST(Placement, GivesABranchToTheDeviceOnlyIfItsConditionIsThere) {
  const std::string branch = R"(
    %r = cf.if %p then {
      %a = tensor.exp %x
      cf.yield %a
    } else { cf.yield %x }
    cf.return %r)";
  EXPECT_EQ(outline("%x: f32[N], %p: bool[]", branch), "if {to_device x, cuda exp}, {to_device x}, to_host r");
  EXPECT_EQ(outline("%x: f32[N], %flags: bool[N]", "%p = tensor.reduce %flags {kind = \"max\"}" + branch),
            "to_device flags, cuda reduce, to_device x, if! {cuda exp}, {}, to_host r");
}

TEST(Placement, KeepsAListWhereItsItemsAreMade) {
  EXPECT_EQ(outline("%x: f32[N], %i: i64[]", R"(
    %empty = cf.list_new
    %begun = cf.list_write %empty, %zero, %x
    %a = tensor.exp %x
    %list = cf.list_write %begun, %i, %a
    %joined, %sizes = cf.list_concat %list
    cf.return %joined, %sizes)"),
            "to_device x, cuda exp, to_host joined");
}

TEST(Placement, PrintsParsesAndIsUndoneForAnotherDevice) {
  const std::string text =
      program_text(kLoopInputs, constant_line("zero", i64({}, {0})) + constant_line("one", i64({}, {1})) +
                                    loop("%next = tensor.mul %h, %y"));
  const std::string planned = text_of(at_stage(text, Stage::Plan, kGpuBackends));
  EXPECT_EQ(text_of(parse_text(planned)), planned);
  EXPECT_EQ(outline(at_stage(planned, Stage::Plan, kReference).body()),
            outline(at_stage(text, Stage::Plan, kReference).body()));
}

}  // namespace
}  // namespace pirogue::test
