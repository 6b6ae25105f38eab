// The architecture, as far as the source text shows it.

#include <gmock/gmock.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>

#include "pir/attribute.h"
#include "support/files.h"
#include "tests/support/engines.h"

namespace pirogue::test {
namespace {

using testing::IsEmpty;

/// What each top-level folder may include beside its own files.
const std::map<std::string, Strings> kMayInclude = {
    {"support", {}},
    {"pir", {"support"}},
    {"dialects", {"support", "pir"}},
    {"translator", {"support", "pir", "dialects"}},
    {"kernels", {"support", "pir", "dialects"}},
    {"executor", {"support", "pir", "dialects", "kernels"}},
    {"tools", {"support", "pir", "dialects", "translator", "kernels", "executor"}},
    {"tests", {"support", "pir", "dialects", "translator", "kernels", "executor", "tools"}},
};

/// Each may include those before it.
const Strings kDialects = {"expr", "cf", "tensor", "autodiff", "kernel", "paddle"};

/// A subfolder, and one that it may not include although its layer may.
const std::vector<std::pair<std::string, std::string>> kMayNotInclude = {
    {"executor/analysis/", "executor/passes/"},
    {"translator/onnx/read/", "dialects/paddle/"},
};

/// All that `executor/runtime/` may include of ours.
const Strings kRuntimeMayInclude = {"executor/runtime/", "support/", "kernels/launch.h", "kernels/device.h"};

/// The start of a vendor's header, and of the files that may include it.
const std::map<std::string, std::string> kVendorHomes = {
    {"cuda_", "kernels/cuda/"},     {"cudnn", "kernels/cuda/"},       {"cublas", "kernels/cuda/"},
    {"nvrtc", "kernels/cuda/"},     {"oneapi/", "kernels/onednn/"},   {"dnnl", "kernels/onednn/"},
    {"llvm/", "kernels/llvm/jit/"}, {"llvm-c/", "kernels/llvm/jit/"}, {"mpi.h", "kernels/mpi/"},
    {"nccl", "kernels/mpi/nccl/"},  {"vulkan/", "kernels/vulkan/"},   {"shaderc/", "kernels/vulkan/"},
};

/// The starts of the headers of an operating system or an instruction set.
const Strings kSystemHeaders = {"sys/",    "linux/", "unistd.h", "fcntl.h", "dlfcn.h", "link.h",  "elf.h", "pthread.h",
                                "sched.h", "omp.h",  "malloc.h", "spawn.h", "poll.h",  "cpuid.h", "arm_"};

struct Line {
  std::string file, text;
};

struct Include {
  std::string file, header;
  bool is_quoted;
};

std::string top_folder(const std::string& path) { return path.substr(0, path.find('/')); }

bool starts_with_any(const std::string& text, const Strings& starts) {
  return std::ranges::any_of(starts, [&](const std::string& start) { return text.starts_with(start); });
}

std::vector<Line> source_lines() {
  std::vector<Line> lines;
  for (const auto& [folder, allowed] : kMayInclude) {
    for (const Path& file : std::filesystem::recursive_directory_iterator(Path(PIROGUE_SOURCE_DIR) / folder)) {
      if (file.extension() != ".h" && file.extension() != ".cc") continue;
      const std::string name = file.lexically_relative(PIROGUE_SOURCE_DIR);
      std::ifstream in(file);
      for (std::string text; std::getline(in, text);) lines.push_back({name, text});
    }
  }
  return lines;
}

Strings includes_where(bool (*matches)(const Include&)) {
  Strings found;
  for (const auto& [file, text] : source_lines()) {
    if (!text.starts_with("#include")) continue;
    const size_t open = text.find_first_of("<\""), close = text.find_first_of(">\"", open + 1);
    const Include include = {file, text.substr(open + 1, close - open - 1), text[open] == '"'};
    if (matches(include)) found.push_back(file + " includes " + include.header);
  }
  return found;
}

bool goes_upwards(const Include& include) {
  const std::string from = top_folder(include.file), to = top_folder(include.header);
  return kMayInclude.contains(to) && to != from && std::ranges::count(kMayInclude.at(from), to) == 0;
}

/// Its index in `kDialects`. The files that all dialects share come first, and a dialect that is not listed last.
int64_t dialect_level(const std::string& path) {
  const std::string inner = path.substr(path.find('/') + 1);
  return inner.find('/') == std::string::npos ? -1
                                              : std::ranges::find(kDialects, top_folder(inner)) - kDialects.begin();
}

bool reaches_a_later_dialect(const Include& include) {
  return include.file.starts_with("dialects/") && include.header.starts_with("dialects/") &&
         dialect_level(include.header) > dialect_level(include.file);
}

bool crosses_subfolders(const Include& include) {
  return std::ranges::any_of(kMayNotInclude, [&](const auto& pair) {
    return include.file.starts_with(pair.first) && include.header.starts_with(pair.second);
  });
}

bool ties_the_runtime_to_the_compiler(const Include& include) {
  return include.file.starts_with("executor/runtime/") && include.is_quoted &&
         !starts_with_any(include.header, kRuntimeMayInclude);
}

bool leaks_the_system(const Include& include) {
  return !starts_with_any(include.file, {"support/", "tests/"}) &&
         (starts_with_any(include.header, kSystemHeaders) || include.header.ends_with("intrin.h"));
}

bool hides_its_folder(const Include& include) {
  // The build writes these.
  return include.is_quoted && !include.header.ends_with(".inc") &&
         (!kMayInclude.contains(top_folder(include.header)) || include.header.find("..") != std::string::npos);
}

bool reaches_into_a_back_end(const Include& include) {
  if (!include.header.starts_with("kernels/") || !starts_with_any(include.file, {"kernels/", "executor/"})) {
    return false;
  }
  // Empty for a header at the top of `kernels`.
  const std::string back_end = include.header.substr(0, include.header.find('/', include.header.find('/') + 1) + 1);
  // What turns a fusion into loops is no back end, and serves them all.
  return !include.file.starts_with(back_end == "kernels/fused/" ? "kernels/" : back_end);
}

bool leaks_a_vendor(const Include& include) {
  // These stand in for NVIDIA's libraries.
  if (include.file.starts_with("tests/simulator/") || include.file.starts_with("tests/nccl/")) return false;
  // NCCL works on CUDA's memory and streams.
  if (include.file.starts_with("kernels/mpi/nccl/") && include.header == "cuda_runtime_api.h") return false;
  return std::ranges::any_of(kVendorHomes, [&](const auto& home) {
    return include.header.starts_with(home.first) && !include.file.starts_with(home.second);
  });
}

/// The installed headers include only each other, so a back end that passes this compiles against them alone.
bool gives_a_back_end_a_private_header(const Include& include) {
  const std::string own = include.file.substr(0, include.file.find('/', std::strlen("kernels/")) + 1);
  const bool is_loadable = own.starts_with("kernels/") && own != "kernels/fused/" && own != "kernels/reference/";
  return is_loadable && include.is_quoted && !include.header.starts_with(own) && !include.header.ends_with(".inc") &&
         !is_file(Path(PIROGUE_INCLUDE_DIR) / "pirogue" / include.header);
}

/// Whether a line of the product has the whole name of a built-in op as a string, or builds one by its short name.
bool spells_an_op(const Line& line) {
  if (line.file.starts_with("tests/") || (line.file.starts_with("dialects/") && line.file.ends_with("/ops.h"))) {
    return false;
  }
  const std::string code = line.text.substr(0, line.text.find("// "));
  for (size_t open = code.find('"'); open != std::string::npos; open = code.find('"', open + 1)) {
    const std::string before = code.substr(0, open), text = code.substr(open + 1, code.find('"', open + 1) - open - 1);
    const bool builds = before.ends_with("apply(") || before.ends_with("build(");
    if (context().find_op(text) || (builds && context().find_op("tensor." + text))) return true;
  }
  return false;
}

TEST(Includes, AreFoundAndJudged) {
  EXPECT_THAT(includes_where([](const Include& include) { return include.header == "pir/dim.h"; }),
              testing::Contains("pir/dim.cc includes pir/dim.h"));
  EXPECT_TRUE(goes_upwards({"pir/dim.cc", "dialects/cf/cf.h", true}));
  EXPECT_TRUE(goes_upwards({"support/weight.h", "pir/type.h", true}));
  EXPECT_TRUE(reaches_a_later_dialect({"dialects/cf/transforms/expose.cc", "dialects/tensor/ops.h", true}));
  EXPECT_TRUE(reaches_a_later_dialect({"dialects/attributes.h", "dialects/expr/ops.h", true}));
  EXPECT_TRUE(crosses_subfolders({"executor/analysis/dot.cc", "executor/passes/pipeline.h", true}));
  EXPECT_TRUE(ties_the_runtime_to_the_compiler({"executor/runtime/frame.cc", "pir/operation.h", true}));
  EXPECT_TRUE(leaks_the_system({"kernels/kernel.h", "immintrin.h", false}));
  EXPECT_TRUE(reaches_into_a_back_end({"executor/analysis/dot.cc", "kernels/llvm/jit/jit.h", true}));
  EXPECT_TRUE(reaches_into_a_back_end({"kernels/onednn/conv.cc", "kernels/llvm/gemm/packing.h", true}));
  EXPECT_TRUE(leaks_a_vendor({"kernels/llvm/gemm/packing.h", "llvm/IR/Module.h", false}));
}

TEST(Includes, PointDownTheLayers) { EXPECT_THAT(includes_where(goes_upwards), IsEmpty()); }
TEST(Includes, PointDownTheDialects) { EXPECT_THAT(includes_where(reaches_a_later_dialect), IsEmpty()); }
TEST(Includes, KeepSubfoldersApart) { EXPECT_THAT(includes_where(crosses_subfolders), IsEmpty()); }
TEST(Includes, KeepTheCompilerOutOfTheRuntime) {
  EXPECT_THAT(includes_where(ties_the_runtime_to_the_compiler), IsEmpty());
}
TEST(Includes, KeepTheSystemInSupport) { EXPECT_THAT(includes_where(leaks_the_system), IsEmpty()); }
TEST(Includes, AreSpeltFromTheRoot) { EXPECT_THAT(includes_where(hides_its_folder), IsEmpty()); }
TEST(Includes, LeaveEachBackEndToItself) { EXPECT_THAT(includes_where(reaches_into_a_back_end), IsEmpty()); }
TEST(Includes, KeepVendorsInTheirFolders) { EXPECT_THAT(includes_where(leaks_a_vendor), IsEmpty()); }
TEST(Includes, GiveTheBackEndsOnlyInstalledHeaders) {
  EXPECT_TRUE(gives_a_back_end_a_private_header({"kernels/llvm/backend.cc", "pir/scanner.h", true}));
  EXPECT_THAT(includes_where(gives_a_back_end_a_private_header), IsEmpty());
}

TEST(OpNames, AreStringsOnlyInTheOpsHeaders) {
  EXPECT_TRUE(spells_an_op({"executor/passes/a.cc", R"(if (op.is("tensor.mul")) return;)"}));
  EXPECT_TRUE(spells_an_op({"translator/a.cc", R"(return x.apply("erf");)"}));
  EXPECT_FALSE(spells_an_op({"translator/a.cc", R"(fail("a region must end in cf.yield");)"}));
  Strings found;
  for (const Line& line : source_lines()) {
    if (spells_an_op(line)) found.push_back(line.file + ": " + line.text);
  }
  EXPECT_THAT(found, IsEmpty());
}

}  // namespace
}  // namespace pirogue::test
