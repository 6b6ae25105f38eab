// The architecture, as far as #include lines show it.

#include <gmock/gmock.h>

#include <algorithm>
#include <fstream>
#include <map>

#include "pir/attribute.h"
#include "support/files.h"

namespace pirogue::test {
namespace {

using testing::IsEmpty;

/// What each folder may include beside its own files. The executor sees the top of `kernels`, and no back end.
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

/// The start of a vendor's header, and of the files that may include it.
const std::map<std::string, std::string> kVendorHomes = {
    {"cuda_", "kernels/cuda/"},      {"cudnn", "kernels/cuda/"},     {"cublas", "kernels/cuda/"},
    {"nvrtc", "kernels/cuda/"},      {"oneapi/", "kernels/onednn/"}, {"dnnl", "kernels/onednn/"},
    {"llvm/", "kernels/llvm/"},      {"llvm-c/", "kernels/llvm/"},   {"boost/", "executor/"},
    {"mpi.h", "kernels/mpi/"},       {"nccl", "kernels/mpi/nccl/"},  {"vulkan/", "kernels/vulkan/"},
    {"shaderc/", "kernels/vulkan/"},
};

struct Include {
  std::string file, header;
  bool is_quoted;
};

std::string top_folder(const std::string& path) { return path.substr(0, path.find('/')); }

void read_includes(const Path& file, std::vector<Include>& includes) {
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) {
    if (!line.starts_with("#include")) continue;
    const size_t open = line.find_first_of("<\""), close = line.find_first_of(">\"", open + 1);
    includes.push_back(
        {file.lexically_relative(PIROGUE_SOURCE_DIR), line.substr(open + 1, close - open - 1), line[open] == '"'});
  }
}

Strings includes_where(bool (*matches)(const Include&)) {
  std::vector<Include> includes;
  for (const auto& [folder, allowed] : kMayInclude) {
    for (const Path& file : std::filesystem::recursive_directory_iterator(Path(PIROGUE_SOURCE_DIR) / folder)) {
      if (file.extension() == ".h" || file.extension() == ".cc") read_includes(file, includes);
    }
  }
  Strings found;
  for (const Include& include : includes) {
    if (matches(include)) found.push_back(include.file + " includes " + include.header);
  }
  return found;
}

bool goes_upwards(const Include& include) {
  const std::string from = top_folder(include.file), to = top_folder(include.header);
  return kMayInclude.contains(to) && to != from && std::ranges::count(kMayInclude.at(from), to) == 0;
}

bool hides_its_folder(const Include& include) {
  // The build writes these.
  return include.is_quoted && !include.header.ends_with(".inc") &&
         (!kMayInclude.contains(top_folder(include.header)) || include.header.find("..") != std::string::npos);
}

bool reaches_into_a_back_end(const Include& include) {
  std::string folder = Path(include.header).parent_path().string() + "/";
  if (folder.ends_with("/device/")) folder = Path(include.header).parent_path().parent_path().string() + "/";
  // What turns a fusion into loops is no back end, and serves them all.
  if (folder == "kernels/fused/" && include.file.starts_with("kernels/")) return false;
  const bool is_layer = include.file.starts_with("kernels/") || include.file.starts_with("executor/");
  return is_layer && folder.starts_with("kernels/") && folder != "kernels/" && !include.file.starts_with(folder);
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

bool puts_boost_in_a_header(const Include& include) {
  return include.header.starts_with("boost/") && include.file.ends_with(".h");
}

TEST(Includes, AreFoundAndJudged) {
  EXPECT_THAT(includes_where([](const Include& include) { return include.header == "pir/dim.h"; }),
              testing::Contains("pir/dim.cc includes pir/dim.h"));
  EXPECT_TRUE(goes_upwards({"pir/dim.cc", "dialects/cf/cf.h", true}));
  EXPECT_TRUE(reaches_into_a_back_end({"executor/analysis/dot.cc", "kernels/llvm/jit/jit.h", true}));
  EXPECT_TRUE(leaks_a_vendor({"kernels/kernel.h", "llvm/IR/Module.h", false}));
}

TEST(Includes, PointDownTheLayers) { EXPECT_THAT(includes_where(goes_upwards), IsEmpty()); }
TEST(Includes, AreSpeltFromTheRoot) { EXPECT_THAT(includes_where(hides_its_folder), IsEmpty()); }
TEST(Includes, LeaveEachBackEndToItself) { EXPECT_THAT(includes_where(reaches_into_a_back_end), IsEmpty()); }
TEST(Includes, KeepVendorsInTheirFolders) { EXPECT_THAT(includes_where(leaks_a_vendor), IsEmpty()); }
TEST(Includes, KeepBoostOutOfHeaders) { EXPECT_THAT(includes_where(puts_boost_in_a_header), IsEmpty()); }

}  // namespace
}  // namespace pirogue::test
