#include "tests/support/cli.h"

#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "support/target.h"
#include "tests/support/legacy_model.h"
#include "tests/support/matchers.h"
#include "tests/support/tensors.h"
#include "translator/arrays/npy.h"
#include "translator/arrays/npz.h"

namespace pirogue::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

using nlohmann::json;

class Cli : public testing::Test {
 protected:
  Cli() {
    model.feed("x", DType::F32, {-1, 2}).weight("w", counting({2, 9}));
    model.apply("matmul_v2", {"x", "w"}, "product").apply("reduce_max", {"product"}, "y", {{"dim", Ints{1}}});
    model.fetch("y").save(folder);
    folder.write("x.npy", arrays::format_npy(counting({2, 2})));
    arrays::write_npz(folder / "one.npz", {{"x", counting({1, 2})}});
    arrays::write_npz(folder / "bad.npz", {{"x", counting({1, 3})}});
  }

  std::string output_of(const Strings& arguments) const { return output_of_cli(folder, arguments); }

  void expect_failure(const Strings& arguments, int status, const std::string& message) const {
    const CliResult result = run_cli(folder, arguments);
    EXPECT_EQ(result.status, status) << message;
    EXPECT_THAT(result.err, HasSubstr(message));
    EXPECT_EQ(result.out, "");
  }

  TempFolder folder;
  LegacyModel model;
};

TEST_F(Cli, RunPrintsASummary) {
  EXPECT_EQ(output_of({"run", "model", "x=x.npy"}), "y: f32[2] [45, 99]\n");
  EXPECT_THAT(output_of({"run", "model", "one.npz", "--fetch", "product"}), StartsWith("product: f32[1, 9] min 21"));
}

TEST_F(Cli, RunSavesEachCall) {
  EXPECT_EQ(output_of({"run", "model", "one.npz", "x=x.npy", "-o", "out/"}), "");
  EXPECT_THAT(arrays::read_npz(folder / "out/0.npz"), ElementsAre(testing::Pair("y", IsCloseTo(f32({1}, {45})))));
  EXPECT_THAT(arrays::read_npz(folder / "out/1.npz"), ElementsAre(testing::Pair("y", IsCloseTo(f32({2}, {45, 99})))));
}

TEST_F(Cli, WhatTranslateWritesRunsAtEveryStage) {
  for (const char* stage : {"paddle", "tensor", "kernel", "plan"}) {
    output_of({"translate", "model", "--stage", stage, "-o", "copy.pir"});
    EXPECT_EQ(output_of({"run", "copy.pir", "one.npz", "--backends", "reference"}), "y: f32[1] [45]\n") << stage;
  }
}

TEST_F(Cli, OptPrintsStagesPassesAndGraphs) {
  EXPECT_THAT(output_of({"opt", "model"}), HasSubstr("paddle.matmul_v2"));
  EXPECT_THAT(output_of({"opt", "model", "--passes", "lower-paddle,dce"}), HasSubstr("tensor.matmul"));
  EXPECT_THAT(output_of({"opt", "model", "--stage", "kernel"}), HasSubstr("backend = \"llvm\""));
  EXPECT_THAT(output_of({"opt", "model", "--stage", "plan", "--dot"}),
              AllOf(StartsWith("digraph"), HasSubstr("llvm f32 matmul")));
}

TEST_F(Cli, OptEmitsCodeForEachFusion) {
  folder.write("kernels.cc", output_of({"opt", "model", "--precision", "bf16", "--emit", "cpp"}));
  EXPECT_THAT(folder.read("kernels.cc"), HasSubstr("extern \"C\" void kernel_1("));
  const CliResult compiled = run_program(folder, {PIROGUE_CXX, "-std=c++20", "-c", "kernels.cc"});
  EXPECT_EQ(compiled.status, 0) << compiled.err;
  EXPECT_THAT(output_of({"opt", "model", "--emit", "expr"}), HasSubstr("expr.maximum"));
  EXPECT_THAT(output_of({"opt", "model", "--emit", "llvm"}), HasSubstr("@kernel_0("));
  EXPECT_THAT(output_of({"opt", "model", "--emit", "asm"}), HasSubstr("kernel_0:"));
  expect_failure({"opt", "model", "--emit", "cobol"}, 2, "asm, cpp, expr, llvm");
}

TEST_F(Cli, RunsInHalfPrecisionWithTheSameInterface) {
  EXPECT_EQ(output_of({"run", "model", "x=x.npy", "--precision", "f16"}), "y: f32[2] [45, 99]\n");
  EXPECT_THAT(output_of({"opt", "model", "--precision", "f16", "--stage", "kernel"}), HasSubstr("f16[2, 9]"));
}

TEST_F(Cli, InspectDescribesEvenAModelThatCannotRun) {
  model.apply("made_up", {"y"}, "z");
  model.save(folder);
  const json summary = json::parse(output_of({"inspect", "model", "--json"}));
  EXPECT_EQ(summary.at("inputs").dump(), R"([{"dtype":"f32","name":"x","shape":[-1,2]}])");
  EXPECT_EQ(summary.at("weight_bytes").dump(), "72");
  EXPECT_EQ(summary.at("op_counts").at("matmul_v2").dump(), "1");
  EXPECT_EQ(summary.at("unsupported_ops").dump(), R"(["made_up"])");
  expect_failure({"run", "model", "absent.npz"}, 1, "unsupported ops: made_up");
}

TEST_F(Cli, BenchReportsFiguresAProfileAndATrace) {
  const json figures =
      json::parse(output_of({"bench", "model", "--seconds", "0", "--json", "--profile", "--trace", "t"}));
  for (const char* key : {"load_ms", "first_ms", "call_ms", "calls", "peak_rss_mb"}) {
    EXPECT_TRUE(figures.at(key).is_number()) << key;
  }
  const json product = figures.at("profile").at(0);
  EXPECT_EQ(product.value("kernel", ""), "llvm f32 matmul");
  // One row by 2x9 weights is 36 operations, on 29 floats.
  EXPECT_NEAR(product.value("gflops", 0.0) * product.value("ms", 0.0) * 1e6, 36, 1e-3);
  EXPECT_NEAR(product.value("gbps", 0.0) * product.value("ms", 0.0) * 1e6, 29 * 4, 1e-3);
  const json event = json::parse(folder.read("t")).at("traceEvents").at(0);
  EXPECT_EQ(event.value("name", ""), "llvm f32 matmul");
  EXPECT_EQ(event.value("ph", ""), "X");
}

TEST_F(Cli, AProfileOpensWithTheTotalsByKernel) {
  folder.write("loop.pir", R"(pir 1 program(%x: f32[256, 256], %limit: f32[]) -> ("y") {
    %yes = tensor.constant {value = dense<bool[], [1]>}
    %y = cf.while %yes, %x do(%old: f32[256, 256]) {
      %square = tensor.matmul %old, %old
      %new = tensor.matmul %square, %old
      %sum = tensor.reduce %new {kind = "sum"}
      %again = tensor.less %sum, %limit
      cf.yield %again, %new
    }
    cf.return %y
  })");
  EXPECT_THAT(output_of({"bench", "loop.pir", "--seconds", "0", "--profile"}),
              testing::ContainsRegex("^ +ms +runs +% +totals by kernel\n"));
  const json figures = json::parse(output_of({"bench", "loop.pir", "--seconds", "0", "--profile", "--json"}));
  std::map<std::string, std::pair<double, double>> sums;
  for (const json& row : figures.at("profile")) {
    sums[row.at("kernel")].first += row.value("ms", 0.0);
    sums[row.at("kernel")].second += row.value("runs", 0.0);
  }
  ASSERT_EQ(figures.at("kernels").size(), sums.size());
  EXPECT_EQ(sums.at("llvm f32 matmul").second, 2);
  double previous = INFINITY;
  for (const json& total : figures.at("kernels")) {
    const std::string kernel = total.at("kernel");
    const double ms = total.at("ms");
    EXPECT_LE(ms, std::exchange(previous, ms));
    if (kernel.starts_with("cf.while")) {
      EXPECT_LT(ms, sums.at(kernel).first - sums.at("llvm f32 matmul").first) << "its body is counted twice";
    } else {
      EXPECT_NEAR(ms, sums.at(kernel).first, 1e-9) << kernel;
    }
  }
}

TEST_F(Cli, GeneratedCodeIsKeptOnDiskAndMadeAgainIfDamaged) {
  const bool is_arm = host_target().architecture == Architecture::Aarch64;
  const auto entries_after_a_run = [&](const std::string& isa) {
    const Strings command = {
        "/usr/bin/env", "PIROGUE_CACHE_DIR=kept", "PIROGUE_MAX_ISA=" + isa, PIROGUE_CLI, "run", "model", "x=x.npy"};
    EXPECT_EQ(run_program(folder, command).out, "y: f32[2] [45, 99]\n");
    std::map<std::string, std::string> entries;
    for (const auto& entry : std::filesystem::directory_iterator(folder / "kept/llvm")) {
      const std::string name = "kept/llvm/" + entry.path().filename().string();
      entries[name] = folder.read(name);
    }
    return entries;
  };
  const auto first = entries_after_a_run("baseline");
  // A GEMM, its epilogue and a fusion. For NEON and AVX2, the first two were built with Pirogue.
  ASSERT_EQ(first.size(), is_arm ? 1 : 3);
  for (const auto& [name, bytes] : first) folder.write(name, bytes.substr(0, bytes.size() - 100));
  EXPECT_EQ(entries_after_a_run("baseline"), first);
  const bool has_more = is_arm ? host_target().has_dot_product : cpu_isa() != Isa::Baseline || is_isa_limited();
  EXPECT_EQ(entries_after_a_run(is_arm ? "dotprod" : "avx2").size(), first.size() + has_more);
}

TEST_F(Cli, TranslatePinsAShapeAndCutsTheGraph) {
  output_of({"translate", "model", "--shape", "x=1x2", "--fetch", "product", "-o", "cut.json"});
  const json summary = json::parse(output_of({"inspect", "cut.json", "--json"}));
  EXPECT_EQ(summary.at("inputs").dump(), R"([{"dtype":"f32","name":"x","shape":[1,2]}])");
  EXPECT_EQ(summary.at("outputs").dump(), R"([{"dtype":"f32","name":"product","shape":[1,9]}])");
  expect_failure({"opt", "model", "--shape", "x=1x"}, 2, "--shape takes");
  expect_failure({"opt", "model", "--shape", "image=1x2"}, 1, "image");
  expect_failure({"opt", "model", "--shape", "x=1x3"}, 1, "matmul_v2");
}

TEST_F(Cli, APassCanBeDisabled) {
  model.apply("relu", {"w"}, "folded").apply("elementwise_add", {"folded", "product"}, "z");
  model.fetch("z", 1).save(folder);
  EXPECT_THAT(output_of({"opt", "model", "--stage", "tensor"}), testing::Not(HasSubstr("tensor.relu")));
  EXPECT_THAT(output_of({"opt", "model", "--stage", "tensor", "--disable-pass", "fold-constants"}),
              HasSubstr("tensor.relu"));
  expect_failure({"opt", "model", "--disable-pass", "bogus"}, 2, "there is no pass bogus");
}

TEST_F(Cli, CompareAgreesAcrossSettingsAndFormats) {
  output_of({"translate", "model", "-o", "copy.json"});
  EXPECT_EQ(output_of({"compare", "model.pdmodel", "one.npz"}), "output y: agrees\n");
  EXPECT_EQ(output_of({"compare", "model.pdmodel", "one.npz", "--backends", "llvm"}), "output y: agrees\n");
  EXPECT_EQ(output_of({"compare", "model.pdmodel", "copy.json", "x=x.npy"}), "output y: agrees\n");
}

TEST_F(Cli, CompareNamesTheFirstOpThatDiffers) {
  output_of({"translate", "model", "-o", "before.json"});
  output_of({"translate", "model", "-o", "before.pdmodel"});
  Floats changed = counting({18}).floats();
  changed.back() += 1;
  folder.write("model.pdiparams", saved_tensor(f32({2, 9}, changed)));
  for (const char* other : {"before.pdmodel", "before.json"}) {
    const CliResult result = run_cli(folder, {"compare", "model.pdmodel", other, "one.npz"});
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.out, HasSubstr("first op that differs: paddle.matmul_v2 -> product: 1 of 9 elements differ; the "
                                      "largest error is 2, at [0, 8]"));
  }
  EXPECT_EQ(output_of({"compare", "model.pdmodel", "before.json", "one.npz", "--atol", "2"}), "output y: agrees\n");
}

TEST_F(Cli, TheManualsPageOfOpsIsWhatOpsPrints) {
  EXPECT_EQ(output_of({"ops"}), FileBytes(Path(PIROGUE_SOURCE_DIR) / "docs/ops.md").view())
      << "run: build/bin/pirogue ops >docs/ops.md";
}

TEST_F(Cli, ABadModelOrInputGivesStatusOne) {
  expect_failure({"run", "absent"}, 1, "absent: no such file");
  expect_failure({"run", "x.npy"}, 1, "not a model");
  expect_failure({"run", "model", "image=x.npy"}, 1, "there is no input \"image\"");
  expect_failure({"run", "model", "x=absent.npy"}, 1, "cannot read absent.npy");
}

TEST_F(Cli, WrongUsageGivesStatusTwo) {
  expect_failure({}, 2, "subcommand");
  expect_failure({"run", "model", "--bogus"}, 2, "--bogus");
  expect_failure({"run", "model", "x.npy"}, 2, "NAME=x.npy");
  expect_failure({"run", "model", "one.npz", "one.npz", "-o", "out.npz"}, 2, "for one call");
  expect_failure({"opt", "model", "--passes", "bogus"}, 2, "there is no pass bogus");
  EXPECT_THAT(output_of({"--help"}), HasSubstr("Exit status"));
}

TEST_F(Cli, AFailureLeavesOutputsAsTheyWere) {
  folder.write("out.npz", "earlier");
  folder.write("copy.safetensors", "someone else's");
  const Strings before = folder.files();
  expect_failure({"run", "model", "bad.npz", "-o", "out.npz"}, 1, "bad.npz: paddle.matmul_v2 -> product");
  expect_failure({"translate", "model", "-o", "copy.pir"}, 1, "copy.safetensors");
  EXPECT_EQ(folder.files(), before);
  EXPECT_EQ(folder.read("out.npz"), "earlier");
}

}  // namespace
}  // namespace pirogue::test
