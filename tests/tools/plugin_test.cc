#include <gmock/gmock.h>

#include "tests/support/cli.h"
#include "tests/support/legacy_model.h"
#include "tests/support/matchers.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"
#include "tools/api/model.h"

namespace pirogue::test {
namespace {

using testing::HasSubstr;
using testing::Not;

const Path kDemo = Path(PIROGUE_PLUGINS) / "libdemo.so", kFull = Path(PIROGUE_PLUGINS) / "libfull.so";

Model with_plugin(const Path& plugin, std::string_view inputs, std::string_view body, Options options = {}) {
  options.plugins = {plugin};
  return Model::load_bytes(program_text(inputs, body), "", options);
}

class PaddleGap : public testing::Test {
 protected:
  PaddleGap() {
    LegacyModel model;
    model.feed("x", DType::F32, {-1, 2, 2, 2}).apply("gap", {"x"}, "y", {{"unknown_attribute", 7}});
    path = model.fetch("y").save(folder);
  }

  TempFolder folder;
  Path path;
  const NamedTensors inputs = {{"x", counting({1, 2, 2, 2})}};
  const std::vector<Tensor> means = {f32({1, 2, 1, 1}, {2.5, 6.5})};
};

TEST_F(PaddleGap, RunsOnThePluginsKernel) {
  const Model model = Model::load(path, {.plugins = {kDemo, kDemo}});
  EXPECT_THAT(model.run(inputs), AreCloseTo(means));
  EXPECT_THAT(model.plan(), HasSubstr("backend = \"demo\""));
}

TEST_F(PaddleGap, StaysUnknownToAModelWithoutThePlugin) {
  const Model with = Model::load(path, {.plugins = {kDemo}});
  EXPECT_THAT([&] { Model::load(path); }, FailsWith("gap"));
}

TEST_F(PaddleGap, IsExpandedWhereItHasNoKernel) {
  for (const Options& options : {Options{.backends = Strings{"llvm"}, .plugins = {kDemo}},
                                 Options{.precision = DType::BF16, .plugins = {kDemo}}}) {
    EXPECT_THAT(Model::load(path, options).run(inputs), AreCloseTo(means));
  }
}

TEST_F(PaddleGap, IsSavedAndReadAgain) {
  for (const char* name : {"again.pir", "again.pdmodel", "again.json"}) {
    translate(path, folder / name, {.plugins = {kDemo}});
    EXPECT_THAT(Model::load(folder / name, {.plugins = {kDemo}}).run(inputs), AreCloseTo(means)) << name;
  }
}

TEST_F(PaddleGap, RunsFromTheCommandLine) {
  EXPECT_EQ(run_cli(folder, {"bench", path, "--seconds", "0.01"}).status, 1);
  const CliResult result = run_cli(folder, {"bench", path, "--seconds", "0.01", "--plugin", kDemo});
  EXPECT_EQ(result.status, 0) << result.err;
}

TEST(Plugins, AddAnOpWithARegionAndAPass) {
  const Model model = Model::load(Path(PIROGUE_SOURCE_DIR) / "examples/plugin/halve.pir", {.plugins = {kDemo}});
  EXPECT_THAT(model.run({{"x", counting({1, 2, 1, 3})}}), AreCloseTo({f32({1, 2, 1, 1}, {0.25, 0.625})}));
  EXPECT_THAT(model.ir(), HasSubstr("demo.gap"));
}

TEST(Plugins, HaveTheirOpsChecked) {
  EXPECT_THAT([] { with_plugin(kDemo, "%x: f32[3]", "%y = demo.gap %x\n cf.return %y"); }, FailsWith("rank 4"));
}

TEST(Plugins, AddAType) {
  const Model model = with_plugin(kFull, "%x: f32[N]", R"(
    %box = full.box %x : !full.box<f32[N]>
    %y = full.unbox %box
    cf.return %y)");
  EXPECT_THAT(model.run({{"x", counting({2})}}), AreCloseTo({counting({2})}));
}

TEST(Plugins, NeedOnlyAFormulaForEveryBackEnd) {
  for (const Strings& backends : {kReference, kCpuBackends}) {
    const Model model = with_plugin(kFull, "%x: f32[N]", "%y = full.cube %x\n %z = tensor.neg %y\n cf.return %z",
                                    {.backends = backends});
    EXPECT_THAT(model.run({{"x", counting({3})}}), AreCloseTo({f32({3}, {-1, -8, -27})}));
  }
}

TEST(Plugins, OfHigherPriorityAreNotFusedAway) {
  const std::string chain =
      "%s = tensor.neg %h\n %p = tensor.mul %s, %x\n %t = tensor.add %p, %x\n %y = fusing.softsign %t\n";
  const std::string alone = "%h = tensor.abs %x\n" + chain + "cf.return %y";
  const std::string in_loop = R"(
    %go = tensor.equal %p0, %p0
    %r = cf.while %go, %x do(%h: f32[2]) {)" +
                              chain + "%stop = tensor.not %p0\n cf.yield %stop, %y }\n cf.return %r";
  for (const std::string& body : {alone, in_loop}) {
    const Model model = with_plugin(Path(PIROGUE_PLUGINS) / "libfusing.so", "%x: f32[2], %p0: bool[]", body);
    EXPECT_THAT(model.plan(), HasSubstr(R"(backend = "fusing", op = "tensor.mul")"));
    EXPECT_THAT(model.plan(), Not(testing::ContainsRegex("cf.while[^\n]*backend")));
    EXPECT_THAT(model.run({{"x", f32({2}, {1, 2})}, {"p0", Tensor::of_ints(DType::Bool, {}, {1})}}),
                AreCloseTo({f32({2}, {0, -2.0 / 3})}));
  }
}

TEST(Plugins, HaveOpsWithAReferenceKernelFolded) {
  const Model model = with_plugin(kFull, "", constant_line("x", counting({2})) + "%y = full.reverse %x\n cf.return %y");
  EXPECT_THAT(model.ir(), Not(HasSubstr("full.reverse")));
  EXPECT_THAT(model.run({}), AreCloseTo({f32({2}, {2, 1})}));
}

TEST(Plugins, AddADevice) {
  constexpr std::string_view kBody = "%y = full.reverse %x\n %z = tensor.sub %y, %x\n cf.return %z";
  for (const std::string device : {"far", "cpu"}) {
    const Model model = with_plugin(kFull, "%x: f32[N]", kBody, {.device = device});
    EXPECT_THAT(model.run({{"x", counting({3})}}), AreCloseTo({f32({3}, {2, 0, -2})}));
    EXPECT_EQ(model.plan().find("device = \"far\"") != std::string::npos, device == "far");
  }
}

TEST(Plugins, AreRefusedWithAReason) {
  const TempFolder folder;
  const auto loading = [](const Path& plugin) { return [plugin] { with_plugin(plugin, "", "cf.return"); }; };
  EXPECT_THAT(loading(Path(PIROGUE_PLUGINS) / "libstale.so"), FailsWith("was built for Pirogue 0.0.1+0123abcd"));
  EXPECT_THAT(loading(folder / "absent.so"), FailsWith("absent.so"));
  EXPECT_THAT(loading(folder.write("text.so", "hello")), FailsWith("text.so: this is not a shared library"));
  EXPECT_THAT(loading("/bin/sh"), FailsWith("this is not a plug-in"));
  const FileBytes whole(kDemo);
  for (const size_t length : {size_t{10}, size_t{5000}, whole.view().size() - 1}) {
    EXPECT_THAT(loading(folder.write("cut.so", whole.view().substr(0, length))), FailsWith("cut.so"));
  }
}

}  // namespace
}  // namespace pirogue::test
