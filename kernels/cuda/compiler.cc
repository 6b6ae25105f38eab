#include "kernels/cuda/compiler.h"

#include <nvrtc.h>

#include <algorithm>
#include <mutex>

#include "pir/attribute.h"
#include "support/disk_cache.h"
#include "support/shared_library.h"
#include "support/text.h"

namespace pirogue::cuda {
namespace {

void check(nvrtcResult status) {
  if (status != NVRTC_SUCCESS) fail("NVRTC failed: {}", nvrtcGetErrorString(status));
}

// FMA contraction is off, since it would change the program's rounding.
Strings options_for(std::string_view architecture, int capability) {
  return {fmt::format("--gpu-architecture={}_{}", architecture, capability), "--std=c++17", "--fmad=false"};
}

std::string nvrtc_version() {
  int major = 0, minor = 0;
  check(nvrtcVersion(&major, &minor));
  return fmt::format("{}.{}", major, minor);
}

/// NVRTC opens this by name, and does not inherit the RUNPATH by which it was found itself.
void open_builtins() {
  const Path path = library_at(reinterpret_cast<const void*>(&nvrtcVersion))
                        .replace_filename("libnvrtc-builtins.so." + nvrtc_version());
  if (is_file(path)) const SharedLibrary builtins(path);
}

class Compilation {
 public:
  Compilation(const std::string& source, const Strings& options) {
    static std::once_flag once;
    std::call_once(once, open_builtins);
    nvrtcProgram program = nullptr;
    check(nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
    program_.reset(program, [](nvrtcProgram made) { nvrtcDestroyProgram(&made); });
    std::vector<const char*> words;
    for (const std::string& option : options) words.push_back(option.c_str());
    if (const nvrtcResult status = nvrtcCompileProgram(program, static_cast<int>(words.size()), words.data())) {
      fail("NVRTC failed: {}: {}", nvrtcGetErrorString(status),
           get(nvrtcGetProgramLogSize, nvrtcGetProgramLog).c_str());
    }
  }

  /// Includes the terminating null.
  std::string ptx() const { return get(nvrtcGetPTXSize, nvrtcGetPTX); }
  std::string cubin() const { return get(nvrtcGetCUBINSize, nvrtcGetCUBIN); }

 private:
  std::string get(nvrtcResult (*size_of)(nvrtcProgram, size_t*), nvrtcResult (*read)(nvrtcProgram, char*)) const {
    size_t size = 0;
    check(size_of(program_.get(), &size));
    std::string bytes(size, '\0');
    check(read(program_.get(), bytes.data()));
    return bytes;
  }

  std::shared_ptr<std::remove_pointer_t<nvrtcProgram>> program_;
};

/// The newest architecture that NVRTC supports and a GPU of `capability` can run.
int nearest_known(int capability) {
  int count = 0;
  check(nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check(nvrtcGetSupportedArchs(known.data()));
  std::erase_if(known, [&](int each) { return each > capability; });
  if (known.empty()) fail("NVRTC cannot compile for this GPU, whose compute capability is {}", capability / 10.0);
  return std::ranges::max(known);
}

}  // namespace

std::string compile_to_ptx(const std::string& source, int capability) {
  std::string text = Compilation(source, options_for("compute", capability)).ptx();
  text.pop_back();
  return text;
}

std::string compile_to_image(const std::string& source, int capability) {
  const int known = nearest_known(capability);
  const Strings options = options_for(known == capability ? "sm" : "compute", known);
  const std::string key = fmt::format("NVRTC {} {}\n{}", nvrtc_version(), join(options), source);
  return DiskCache(DiskCache::folder_for("cuda")).find_or(key, [&] {
    const Compilation compilation(source, options);
    return known == capability ? compilation.cubin() : compilation.ptx();
  });
}

}  // namespace pirogue::cuda
