#include "kernels/cuda/function.h"

#include <mutex>
#include <unordered_map>

#include "kernels/cuda/arguments.h"
#include "kernels/cuda/compiler.h"
#include "kernels/cuda/source.h"
#include "support/shared_by_key.h"

namespace pirogue::cuda {
namespace {

class Function : public Task {
 public:
  Function(const std::string& source, const std::string& name)
      : image_(compile_to_image(prelude() + source, compute_capability())) {
    cudaLibrary_t library = nullptr;
    check(cudaLibraryLoadData(&library, image_.data(), nullptr, nullptr, 0, nullptr, nullptr, 0), "load a kernel");
    library_.reset(library);
    check(cudaLibraryGetKernel(&kernel_, library, name.c_str()), "load a kernel");
  }

  void launch(cudaStream_t stream, const Words& words) const override {
    const auto grid = from_words<Grid>(words);
    void* arguments = const_cast<int64_t*>(words.data() + sizeof grid / sizeof(int64_t));
    check(cudaLaunchKernel(kernel_, dim3(grid.x, grid.y), dim3(kBlockThreads), &arguments, 0, stream),
          "start a kernel");
  }

 private:
  std::string image_;
  Owned<cudaLibrary_t, cudaLibraryUnload> library_;
  cudaKernel_t kernel_ = nullptr;
};

struct Functions {
  SharedByKey<Task> by_source;
  std::mutex mutex;
  /// Never evicted: the number of template instances is bounded.
  std::unordered_map<std::string, std::shared_ptr<const Task>> by_instance;
};

// Leaked: the driver may shut down before static destructors run.
Functions& functions() {
  static auto* all = new Functions;
  return *all;
}

}  // namespace

Grid grid_for(int64_t threads) {
  const int64_t blocks = (threads + kBlockThreads - 1) / kBlockThreads;
  if (blocks > INT32_MAX) fail("{} elements are too many for one kernel", threads);
  return {blocks};
}

std::shared_ptr<const Task> generated_function(const std::string& source, const std::string& name) {
  return functions().by_source.find_or(source, [&] { return std::make_shared<const Function>(source, name); });
}

std::shared_ptr<const Task> device_function(std::string_view file, const std::string& instance, std::string_view type) {
  auto& [by_source, mutex, by_instance] = functions();
  std::unique_lock lock(mutex);
  if (const auto known = by_instance.find(instance); known != by_instance.end()) return known->second;
  lock.unlock();
  const std::string name = "run_" + instance.substr(0, instance.find('<'));
  auto made = std::make_shared<const Function>(
      fmt::format("\n{}\n{} {{ {}(arguments); }}\n", device_source(file), kernel_head(name, type), instance), name);
  lock.lock();
  return by_instance.try_emplace(instance, std::move(made)).first->second;
}

}  // namespace pirogue::cuda
