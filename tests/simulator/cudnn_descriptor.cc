// cuDNN's handles and descriptors. Problem descriptors are mirrored to the real library, which validates them.

#include "tests/simulator/cudnn_descriptor.h"

#include <algorithm>

#include "tests/simulator/streams.h"

#define REAL(function) \
  reinterpret_cast<decltype(&::function)>(real_symbol(fmt::format("libcudnn.so.{}", CUDNN_MAJOR), #function))

namespace pirogue::simulator {
namespace {

constexpr cudnnStatus_t kBad = CUDNN_STATUS_BAD_PARAM, kRuntimeFailed = CUDNN_STATUS_EXECUTION_FAILED_CUDART;

struct Setting {
  cudnnBackendDescriptorType_t owner;
  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type;
  /// The kind of descriptor that it takes, if it takes one.
  cudnnBackendDescriptorType_t child;
};

/// The settable attributes of descriptors that need a GPU, and so have no real counterpart.
constexpr Setting kSettings[] = {
    {CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE},
    {CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR,
     CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR},
    {CUDNN_BACKEND_ENGINE_DESCRIPTOR, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64},
    {CUDNN_BACKEND_ENGINE_DESCRIPTOR, CUDNN_ATTR_ENGINE_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR,
     CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR},
    {CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR,
     CUDNN_BACKEND_ENGINE_DESCRIPTOR},
    {CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE},
    {CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR,
     CUDNN_BACKEND_ENGINECFG_DESCRIPTOR},
};

void require_real_success(cudnnStatus_t status) {
  char reason[sizeof last_reason] = "";
  if (status != CUDNN_STATUS_SUCCESS) REAL(cudnnGetLastErrorString)(reason, sizeof reason);
  require(status == CUDNN_STATUS_SUCCESS, status, "the real cuDNN refuses with status {}: {}", int{status}, reason);
}

size_t size_of(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN || type == CUDNN_TYPE_CHAR) return 1;
  const bool is_pointer =
      type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  return is_pointer || type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE ? 8 : 4;
}

void check_setting(const Descriptor& owner, Descriptor::Name name, const Descriptor::Attribute& attribute,
                   int64_t count) {
  const auto allows = [&](const Setting& setting) {
    return setting.owner == owner.kind && setting.name == name && setting.type == attribute.type && count == 1 &&
           (attribute.descriptors.empty() || attribute.descriptors[0]->kind == setting.child);
  };
  require(std::ranges::any_of(kSettings, allows), kBad, "attribute {} does not take this, or is not simulated",
          int{name});
}

/// cuDNN returns a descriptor by filling in one that the caller created.
void copy_into(cudnnBackendDescriptor_t handle, const Descriptor& from) {
  Descriptor& to = *find<Descriptor>(handle);
  require(to.kind == from.kind, kBad, "the descriptor to fill in is of the wrong kind");
  to = from;
}

}  // namespace

extern "C" {

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return serve(kRuntimeFailed, [&] { require_no_capture(), create<CudnnHandle>(handle); });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return serve(kRuntimeFailed, [&] { require_no_capture(), destroy<CudnnHandle>(handle); });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return serve(CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH, [&] {
    if (stream) find<Stream>(stream);
    find<CudnnHandle>(handle)->stream = stream;
  });
}

void cudnnGetLastErrorString(char* message, size_t size) {
  std::snprintf(message, size, "%s", last_reason);
  last_reason[0] = 0;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind, cudnnBackendDescriptor_t* handle) {
  return serve(kRuntimeFailed, [&] {
    std::shared_ptr<void> mirror;
    if (std::ranges::count(kSettings, kind, &Setting::owner) == 0) {
      cudnnBackendDescriptor_t real = nullptr;
      require_real_success(REAL(cudnnBackendCreateDescriptor)(kind, &real));
      mirror = {real, REAL(cudnnBackendDestroyDescriptor)};
    }
    create<Descriptor>(handle) = {.kind = kind, .mirror = mirror};
  });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  return serve(kRuntimeFailed, [&] { destroy<Descriptor>(handle); });
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  return serve(kRuntimeFailed, [&] {
    Descriptor& descriptor = *find<Descriptor>(handle);
    require(!descriptor.is_final, CUDNN_STATUS_NOT_INITIALIZED, "the descriptor is final");
    require(values && count > 0, kBad, "attribute {} is given no value", int{name});
    Descriptor::Attribute attribute{type, {static_cast<const char*>(values), count * size_of(type)}};
    std::vector<void*> mirrors;
    for (int64_t i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < count; ++i) {
      const auto& child = attribute.descriptors.emplace_back(find<Descriptor>(static_cast<void* const*>(values)[i]));
      require(child->is_final, CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED, "attribute {} is not final", int{name});
      mirrors.push_back(child->mirror.get());
    }
    if (type == CUDNN_TYPE_HANDLE) find<CudnnHandle>(*static_cast<const cudnnHandle_t*>(values));

    if (!descriptor.mirror) {
      check_setting(descriptor, name, attribute, count);
    } else if (name != CUDNN_ATTR_OPERATIONGRAPH_HANDLE || type != CUDNN_TYPE_HANDLE) {
      const void* real_values = mirrors.empty() ? values : static_cast<const void*>(mirrors.data());
      require_real_success(REAL(cudnnBackendSetAttribute)(descriptor.mirror.get(), name, type, count, real_values));
    }
    descriptor.attributes[name] = std::move(attribute);
  });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  return serve(kRuntimeFailed, [&] {
    Descriptor& descriptor = *find<Descriptor>(handle);
    descriptor.mirror ? require_real_success(REAL(cudnnBackendFinalize)(descriptor.mirror.get()))
                      : finalize_engine_descriptor(descriptor);
    descriptor.is_final = true;
  });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t requested, int64_t* count,
                                       void* values) {
  return serve(kRuntimeFailed, [&] {
    const Descriptor& descriptor = *find<Descriptor>(handle);
    require(descriptor.is_final, CUDNN_STATUS_NOT_INITIALIZED, "the descriptor is not final");
    const Descriptor::Attribute& attribute = descriptor.at(name);
    require(type == attribute.type, CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE, "attribute {} has another type", int{name});
    require(requested == 0 || (requested > 0 && values), kBad, "there is nowhere to put the values");
    const bool holds_descriptors = type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
    const int64_t held = holds_descriptors ? attribute.descriptors.size() : attribute.bytes.size() / size_of(type);
    const int64_t given = std::min(held, requested);
    if (count) *count = requested == 0 ? held : given;
    if (holds_descriptors) {
      for (int64_t i = 0; i < given; ++i) copy_into(static_cast<void**>(values)[i], *attribute.descriptors[i]);
    } else {
      attribute.bytes.copy(static_cast<char*>(values), given * size_of(type));
    }
  });
}

}  // extern "C"
}  // namespace pirogue::simulator
