#pragma once

#include <cudnn.h>

#include <vector>

#include "tests/simulator/calls.h"

namespace pirogue::simulator {

struct CudnnHandle {
  static constexpr cudnnStatus_t kBadHandle = CUDNN_STATUS_BAD_PARAM;

  cudaStream_t stream = nullptr;
};

/// Any of cuDNN's back-end descriptors.
struct Descriptor {
  static constexpr cudnnStatus_t kBadHandle = CUDNN_STATUS_BAD_PARAM;
  using Name = cudnnBackendAttributeName_t;
  using Shared = std::shared_ptr<const Descriptor>;

  struct Attribute {
    cudnnBackendAttributeType_t type;
    std::string bytes;
    std::vector<Shared> descriptors;
  };

  bool has(Name name) const { return attributes.contains(name); }

  const Attribute& at(Name name) const {
    require(has(name), CUDNN_STATUS_BAD_PARAM, "attribute {} is not set", int{name});
    return attributes.at(name);
  }

  template <class T>
  std::vector<T> list(Name name) const {
    const T* first = reinterpret_cast<const T*>(at(name).bytes.data());
    const size_t count = at(name).bytes.size() / sizeof(T);
    return {first, first + count};
  }

  template <class T>
  T value(Name name) const {
    return list<T>(name).at(0);
  }

  /// For what may be given as a float or as a double, or not at all.
  float number(Name name, float otherwise) const {
    if (!has(name)) return otherwise;
    return at(name).type == CUDNN_TYPE_DOUBLE ? value<double>(name) : value<float>(name);
  }

  const Descriptor& child(Name name) const { return *at(name).descriptors.at(0); }

  template <class T>
  void put(Name name, cudnnBackendAttributeType_t type, const std::vector<T>& values) {
    attributes[name] = {type, {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)}};
  }

  void put(Name name, std::vector<Shared> descriptors) {
    attributes[name] = {CUDNN_TYPE_BACKEND_DESCRIPTOR, {}, std::move(descriptors)};
  }

  cudnnBackendDescriptorType_t kind;
  bool is_final = false;
  std::map<Name, Attribute> attributes;
  /// The real library's counterpart, for the kinds that it can validate without a GPU.
  std::shared_ptr<void> mirror;
};

/// Validates a descriptor that has no real counterpart, and sets its read-only attributes.
void finalize_engine_descriptor(Descriptor& descriptor);

}  // namespace pirogue::simulator
