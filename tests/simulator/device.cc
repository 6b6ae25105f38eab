// Device queries: the simulator reports one H100.

#include <utility>

#include "tests/simulator/calls.h"

namespace pirogue::simulator {
namespace {

void require_device(int device) { require(device == 0, cudaErrorInvalidDevice, "there is no device {}", device); }

int value_of(cudaDeviceAttr attribute) {
  const std::map<cudaDeviceAttr, int> values = {{cudaDevAttrComputeCapabilityMajor, 9},
                                                {cudaDevAttrComputeCapabilityMinor, 0},
                                                {cudaDevAttrMultiProcessorCount, 132},
                                                {cudaDevAttrMemoryPoolsSupported, 1}};
  require(values.contains(attribute), cudaErrorInvalidValue, "attribute {} is not simulated", int{attribute});
  return values.at(attribute);
}

}  // namespace

extern "C" {

cudaError_t cudaDriverGetVersion(int* version) {
  return serve([&] { *version = CUDART_VERSION; });
}

cudaError_t cudaGetDeviceCount(int* count) {
  return serve([&] { *count = 1; });
}

cudaError_t cudaGetDevice(int* device) {
  return serve([&] { *device = 0; });
}

cudaError_t cudaSetDevice(int device) {
  return serve([&] { require_device(device); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return serve([&] {
    require_device(device);
    *value = value_of(attribute);
  });
}

cudaError_t cudaGetLastError() {
  serve([] {});  // Brings a sticky error back.
  return std::exchange(last_error, cudaSuccess);
}

}  // extern "C"
}  // namespace pirogue::simulator
