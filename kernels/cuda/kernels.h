#pragma once

#include "kernels/cuda/queue.h"
#include "kernels/registry.h"

namespace pirogue::cuda {

using Kernels = std::vector<KernelDef>;

inline const std::vector<DType> kEveryDType = {kAllDTypes.begin(), kAllDTypes.end()};
inline const std::vector<DType> kFloats = {DType::F16, DType::BF16, DType::F32, DType::F64};

Kernels convolution_kernels(const KernelOptions& options);
Kernels matmul_kernels(const KernelOptions& options);

Kernels fusion_kernels();
Kernels movement_kernels();
Kernels update_slice_kernels();
Kernels indexing_kernels();
Kernels resizing_kernels();
Kernels pooling_kernels();

/// The generated kernel for any fusion.
Kernel compile_fusion(const Site& site);
/// One file with a kernel for each fusion of a program.
std::string emit_cuda(const Program& program);
/// The PTX of those kernels, for `sm_90`.
std::string emit_ptx(const Program& program);

/// A single-op kernel that does all its set-up per shape.
template <Launch (*prepare)(const Operation&, const Signature&, Queue&)>
Kernel per_shape(const Site& site) {
  return [&op = site.root()](const Signature& signature) { return prepare(op, signature, Queue::of(signature)); };
}

}  // namespace pirogue::cuda
