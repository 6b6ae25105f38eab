#pragma once

#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>

/// Shared by all simulated calls: the lock, errors, handles and the log.
/// State is leaked, since other libraries' destructors still make calls at exit.
namespace pirogue::simulator {

template <class Status>
struct Refusal {
  Status status;
  std::string reason;
};

template <class Status, class... Arguments>
void require(bool condition, Status status, fmt::format_string<Arguments...> reason, Arguments&&... arguments) {
  if (!condition) throw Refusal<Status>{status, fmt::format(reason, std::forward<Arguments>(arguments)...)};
}

inline std::mutex the_lock;
/// Set by a fault in device work. As on a GPU, every later call fails with it.
inline cudaError_t sticky_error = cudaSuccess;
inline thread_local cudaError_t last_error = cudaSuccess;
inline thread_local char last_reason[512];

void report(const char* function, const std::string& reason);

/// Runs the body of a library's function under the lock, and turns a refusal into its status.
template <class Status, class Body>
Status serve(Status if_runtime_refuses, const Body& body, const char* function = __builtin_FUNCTION()) {
  const std::lock_guard lock(the_lock);
  try {
    body();
    return Status{};
  } catch (const Refusal<Status>& refusal) {
    report(function, refusal.reason);
    return refusal.status;
  } catch (const Refusal<cudaError_t>& refusal) {
    report(function, refusal.reason);
    return if_runtime_refuses;
  }
}

/// The same for a function of the runtime.
template <class Body>
cudaError_t serve(const Body& body, const char* function = __builtin_FUNCTION()) {
  const std::lock_guard lock(the_lock);
  if (sticky_error != cudaSuccess) return last_error = sticky_error;
  try {
    body();
    return cudaSuccess;
  } catch (const Refusal<cudaError_t>& refusal) {
    report(function, refusal.reason);
    return last_error = refusal.status;
  }
}

/// The objects of one kind, by their handles. `T::kBadHandle` is the status for any other handle.
template <class T>
auto& live() {
  static auto& objects = *new std::map<const void*, std::shared_ptr<T>>;
  return objects;
}

template <class T, class Handle>
T& create(Handle* handle) {
  const auto object = std::make_shared<T>();
  *handle = reinterpret_cast<Handle>(object.get());
  return *(live<T>()[*handle] = object);
}

template <class T>
const std::shared_ptr<T>& find(const void* handle) {
  require(live<T>().contains(handle), T::kBadHandle, "the handle {} was destroyed or never made", handle);
  return live<T>()[handle];
}

template <class T>
void destroy(const void* handle) {
  find<T>(handle);
  live<T>().erase(handle);
}

/// Appends a line to the file that PIROGUE_SIMULATOR_LOG names, if any.
void log_call(const std::string& line);

/// From one of NVIDIA's libraries, which the program has loaded. RTLD_NEXT would miss those that a plugin brought.
void* real_symbol(const std::string& library, const char* name);

}  // namespace pirogue::simulator
