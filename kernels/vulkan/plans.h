#pragma once

#include "kernels/kernel.h"

/// The parameters of the shaders in `shaders/`, for one signature. Each function may throw `Declined`.
namespace pirogue::vulkan {

struct Plan {
  Ints parameters;
  int64_t groups;
  /// The iterations of all of one thread's loops.
  int64_t trips;
  /// Sets the parameters that depend on a call's data.
  std::function<void(const Call&, std::vector<int32_t>&)> complete;
};

Plan plan_matmul(const Operation& op, const Signature& s);
/// Transposed or not.
Plan plan_convolution(const Operation& op, const Signature& s);
Plan plan_depthwise(const Operation& op, const Signature& s);
Plan plan_pool(const Operation& op, const Signature& s);
Plan plan_resize(const Operation& op, const Signature& s);
Plan plan_interpolation(const Operation& op, const Signature& s);
Plan plan_arg_reduce(const Operation& op, const Signature& s);

}  // namespace pirogue::vulkan
