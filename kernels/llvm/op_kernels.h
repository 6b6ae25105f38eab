#pragma once

#include "kernels/llvm/jit/microkernel.h"
#include "kernels/registry.h"

/// The kernels for ops that neither fuse nor have a choice of algorithms.
namespace pirogue::jit {

// Drivers of generated microkernels.
KernelDef interpolate_kernel();
KernelDef sample_kernel();
KernelDef recurrent_kernel();
// All the microkernels that each may use.
Microkernels interpolate_microkernels(const Site& site);
Microkernels sample_microkernels(const Site& site);
Microkernels recurrent_microkernels(const Site& site);

// Plain C++, since their time is in branches and memory accesses. They cost a cold start nothing.
KernelDef top_k_kernel();
KernelDef suppress_kernel();
KernelDef nonzero_kernel();
KernelDef scan_kernel();
KernelDef scatter_kernel();
KernelDef adaptive_pool_kernel();

/// A kernel that does all its set-up for each set of shapes.
template <Launch (*prepare)(const Operation&, const Signature&)>
KernelDef per_shape(OpName op, const std::vector<DType>& dtypes) {
  return {.op = op, .dtypes = dtypes, .compile = [](const Site& site) -> Kernel {
            return std::bind_front(prepare, std::cref(site.root()));
          }};
}

template <template <class> class Typed>
Launch prepare_typed(const Operation& op, const Signature& s) {
  if (s.input_dtype(0) == DType::F32) return Typed<float>(op, s).launch();
  if (s.input_dtype(0) == DType::F64) return Typed<double>(op, s).launch();
  return s.input_dtype(0) == DType::I32 ? Typed<int32_t>(op, s).launch() : Typed<int64_t>(op, s).launch();
}

/// The same, for a class template over the type of the first operand's elements.
template <template <class> class Typed>
KernelDef typed_kernel(OpName op) {
  return per_shape<prepare_typed<Typed>>(op, {DType::F32, DType::F64, DType::I32, DType::I64});
}

}  // namespace pirogue::jit
