#pragma once

#include <functional>
#include <set>

#include "support/tensor.h"

namespace pirogue {

/// For a call whose tensors stay in the memory of the model's GPU. The `data()` of such a tensor is an address there.
struct DeviceCall {
  /// The inputs that are there.
  std::set<std::string> inputs;
  /// The caller's `cudaStream_t`. The call begins once that has no work left, and its own is done when it returns.
  void* stream = nullptr;
  /// Gives the memory there for an output, or null to have it on the host. Without this function, each output is in
  /// memory of its own, which is freed in the order of `stream`; so that must outlive it.
  std::function<std::shared_ptr<std::byte>(size_t output, size_t bytes)> allocate = nullptr;
};

}  // namespace pirogue
