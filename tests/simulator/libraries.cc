// The runtime's calls that load kernels and launch them.

#include <dlfcn.h>
#include <elf.h>

#include <cstring>

#include "tests/simulator/grid.h"
#include "tests/simulator/streams.h"
#include "tests/simulator/temporary_file.h"

namespace pirogue::simulator {
namespace {

struct Kernel {
  static constexpr cudaError_t kBadHandle = cudaErrorInvalidDeviceFunction;

  std::string name;
  /// Null once the library is unloaded.
  const Entry* entry = nullptr;
};

struct Library {
  static constexpr cudaError_t kBadHandle = cudaErrorInvalidValue;

  void* shared_object = nullptr;
  std::vector<cudaKernel_t> kernels;
};

/// The caller passes no size, but the ELF section table comes last.
std::string_view whole_image(const char* code) {
  require(code && std::strncmp(code, ELFMAG, SELFMAG) == 0, cudaErrorInvalidKernelImage, "the code is not a cubin");
  Elf64_Ehdr header;
  std::memcpy(&header, code, sizeof header);
  return {code, header.e_shoff + size_t{header.e_shnum} * header.e_shentsize};
}

bool is_within(dim3 size, dim3 limit) {
  return size.x > 0 && size.y > 0 && size.z > 0 && size.x <= limit.x && size.y <= limit.y && size.z <= limit.z;
}

}  // namespace

extern "C" {

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption* /*jit_options*/,
                                void** /*jit_values*/, unsigned /*jit_count*/, cudaLibraryOption* /*options*/,
                                void** /*values*/, unsigned /*count*/) {
  return serve([&] {
    const TemporaryFile file(whole_image(static_cast<const char*>(code)));
    void* shared_object = dlopen(file.path(), RTLD_NOW);
    require(shared_object != nullptr, cudaErrorInvalidKernelImage, "{}", shared_object ? "" : dlerror());
    create<Library>(library).shared_object = shared_object;
  });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t handle, const char* name) {
  return serve([&] {
    Library& library = *find<Library>(handle);
    const void* entry = dlsym(library.shared_object, fmt::format("entry_{}", name).c_str());
    require(entry != nullptr, cudaErrorSymbolNotFound, "the library has no kernel {}", name);
    create<Kernel>(kernel) = {name, static_cast<const Entry*>(entry)};
    library.kernels.push_back(*kernel);
  });
}

cudaError_t cudaLibraryUnload(cudaLibrary_t handle) {
  return serve([&] {
    const Library& library = *find<Library>(handle);
    finish_all_streams();
    for (cudaKernel_t kernel : library.kernels) {
      find<Kernel>(kernel)->entry = nullptr;
      destroy<Kernel>(kernel);
    }
    dlclose(library.shared_object);
    destroy<Library>(handle);
  });
}

cudaError_t cudaLaunchKernel(const void* handle, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                             cudaStream_t stream) {
  return serve([&] {
    const std::shared_ptr<Kernel>& kernel = find<Kernel>(handle);
    const unsigned threads = block.x * block.y * block.z;
    require(is_within(grid, {INT32_MAX, 65535, 65535}) && is_within(block, {1024, 1024, 64}) && threads <= 1024,
            cudaErrorInvalidConfiguration, "{} cannot run {}x{}x{} blocks of {}x{}x{} threads", kernel->name, grid.x,
            grid.y, grid.z, block.x, block.y, block.z);
    require(threads <= kernel->entry->max_threads, cudaErrorInvalidValue, "{} threads exceed the launch bounds of {}",
            threads, kernel->name);
    require(shared_bytes <= 48 << 10, cudaErrorInvalidValue, "too much shared memory");
    require(arguments && arguments[0], cudaErrorInvalidValue, "the argument is missing");

    std::vector<std::max_align_t> argument(kernel->entry->argument_bytes / sizeof(std::max_align_t) + 1);
    std::memcpy(argument.data(), arguments[0], kernel->entry->argument_bytes);
    stream_of(stream).submit([=, argument = std::move(argument)] {
      require(kernel->entry != nullptr, cudaErrorLaunchFailure, "{} was unloaded before it ran", kernel->name);
      run_grid(kernel->name, *kernel->entry, argument.data(), {grid.x, grid.y, grid.z}, {block.x, block.y, block.z});
    });
    log_call("launch");
  });
}

}  // extern "C"
}  // namespace pirogue::simulator
