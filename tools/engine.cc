#include "tools/engine.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "dialects/autodiff/autodiff.h"
#include "dialects/cf/cf.h"
#include "dialects/expr/expr.h"
#include "dialects/kernel/kernel.h"
#include "dialects/paddle/paddle.h"
#include "dialects/tensor/tensor.h"
#include "executor/passes/pipeline.h"
#include "kernels/fused/cpp_source.h"
#include "kernels/ranks.h"
#include "kernels/reference/reference.h"
#include "pir/pass_manager.h"
#include "support/fork.h"
#include "support/host_openmp.h"
#include "support/shared_library.h"
#include "support/text.h"
#include "tools/plugin_loader.h"

namespace pirogue {
namespace {

namespace fs = std::filesystem;

/// The libraries `NAME.so` in a folder beside the one that holds this code.
std::map<std::string, fs::path> libraries_in(const fs::path& folder) {
  const fs::path library = library_at(reinterpret_cast<void*>(&libraries_in));
  std::map<std::string, fs::path> backends;
  std::error_code ignored;
  for (const fs::path& path : fs::directory_iterator(library.parent_path() / folder, ignored)) {
    if (path.extension() == ".so") backends[path.stem()] = path;
  }
  return backends;
}

std::string device_name(const KernelRegistry& registry, const std::string& backend) {
  return registry.is_on_device(backend) ? registry.device_of(backend)->name() : "cpu";
}

/// Reads `vulkan` or `vulkan:1`.
std::pair<std::string, size_t> kind_and_index(const std::string& device) {
  const size_t colon = device.find(':');
  if (colon == std::string::npos) return {device, 0};
  size_t index = 0;
  const auto [end, error] = std::from_chars(device.data() + colon + 1, device.data() + device.size(), index);
  if (error != std::errc() || *end != 0) fail("a device is named as in vulkan or vulkan:1; found {}", quote(device));
  return {device.substr(0, colon), index};
}

fs::path mpi_part() {
  const auto parts = libraries_in("pirogue/parts");
  if (!parts.contains("mpi")) {
    fail("this build has no data-parallel training: build Pirogue from source where Open MPI is installed");
  }
  return parts.at("mpi");
}

// Without NCCL, as on any other device, gradients are exchanged through the host.
void load_data_parallel(Context& context, KernelRegistry& registry) {
  load_plugin(mpi_part(), context, registry);
  const auto parts = libraries_in("pirogue/parts");
  if (registry.device() && registry.device()->name() == "cuda" && parts.contains("nccl")) {
    load_plugin(parts.at("nccl"), context, registry);
  }
}

}  // namespace

Strings device_kinds(const std::vector<fs::path>& plugins) {
  const Engine engine({.backends = Strings{}, .plugins = plugins});
  std::set<std::string> kinds(engine.devices_seen_.begin(), engine.devices_seen_.end());
  for (const auto& [name, path] : libraries_in("pirogue/devices")) kinds.insert(name);
  return {kinds.begin(), kinds.end()};
}

Ranks& join_ranks() {
  const fs::path path = mpi_part();
  const SharedLibrary part =
      with_location("the part for data-parallel training cannot be loaded", [&] { return SharedLibrary(path); });
  const auto entry = part.find<decltype(&pirogue_ranks)>("pirogue_ranks");
  if (!entry) fail("{} does not define pirogue_ranks", path.string());
  return *entry();
}

Engine::Engine(const EngineOptions& options) : registry_(options.kernels) {
  const ForkGuard guard;
  find_host_openmp();
  add_generic_passes(context_);
  for (const auto dialect :
       {autodiff::dialect, cf::dialect, expr::dialect, tensor::dialect, paddle::dialect, kernel::dialect}) {
    context_.add(dialect());
  }
  add_executor_passes(context_, registry_);
  Backend fallback = reference::backend();
  fallback.emitters = {{"cpp", fused::emit_cpp}, {"expr", fused::emit_loops}};
  registry_.add(std::move(fallback));

  const auto [device, index] = kind_and_index(options.device);
  if (device == "cpu" && index > 0) fail("there is no device cpu:{}; there is only cpu:0", index);
  Strings installed;
  for (const auto& [name, path] : libraries_in("pirogue")) {
    installed.push_back(name);
    if (options.backends ? std::ranges::count(*options.backends, name) > 0 : device == "cpu") {
      load_plugin(path, context_, registry_);
    }
  }
  std::set<fs::path> loaded;
  for (const fs::path& plugin : options.plugins) {
    std::error_code ignored;
    if (loaded.insert(fs::weakly_canonical(plugin, ignored)).second) load_plugin(plugin, context_, registry_);
  }
  if (device != "cpu") load_device(device);
  reference::add_formula_kernels(context_, registry_);
  keep_backends(options, device, installed);
  if (registry_.device()) registry_.device()->select(index);
  if (options.data_parallel) load_data_parallel(context_, registry_);
}

// One library holds all the back ends of a device.
void Engine::load_device(const std::string& name) {
  const auto is_for_it = [&](const std::string& backend) { return device_name(registry_, backend) == name; };
  if (std::ranges::any_of(registry_.backends(), is_for_it)) return;
  const auto devices = libraries_in("pirogue/devices");
  if (!devices.contains(name)) fail("this build has no back end for the device {}", name);
  load_plugin(devices.at(name), context_, registry_);
}

void Engine::keep_backends(const EngineOptions& options, const std::string& device, const Strings& installed) {
  std::set<std::string> known(installed.begin(), installed.end());
  for (const std::string& name : Strings(registry_.backends())) {
    const bool is_usable = !registry_.is_on_device(name) || device_name(registry_, name) == device;
    const bool is_wanted = !options.backends || std::ranges::count(*options.backends, name) > 0;
    if (is_usable) known.insert(name);
    if (registry_.is_on_device(name)) devices_seen_.push_back(device_name(registry_, name));
    if (!(is_usable && is_wanted) && name != registry_.fallback()) registry_.remove(name);
  }
  for (const std::string& name : options.backends.value_or(Strings{})) {
    if (!known.contains(name)) fail("there is no back end {}; there are {}", quote(name), join(known));
  }
}

}  // namespace pirogue
