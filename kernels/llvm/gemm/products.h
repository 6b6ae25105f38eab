#pragma once

#include "kernels/llvm/gemm/gemm.h"
#include "kernels/registry.h"

/// Register-tiled kernels for convolutions and matmuls. They take their sizes at run time, where oneDNN spends as long
/// on preparing a small layer for a new shape as on computing it.
namespace pirogue::jit {

KernelDef convolution_kernel();
KernelDef transposed_convolution_kernel();
KernelDef matmul_kernel();
KernelDef attention_kernel();

/// The kernel of a class that is made from a site, and has `prepare`.
template <class Layer>
Kernel compile_layer(const Site& site) {
  return [layer = std::make_shared<Layer>(site)](const Signature& signature) { return layer->prepare(signature); };
}

/// Whether a convolution is by a constant 2-D filter, without groups.
bool is_dense_2d(const Operation& conv);

/// Whether they are the better choice for a layer by these weights, if it has any that are constant. oneDNN is where
/// the CPU multiplies their type faster than f32, and where one panel of them would not stay in the second cache.
bool suits_generated_product(const Value* weights, int64_t depth);

/// Multiplies input 0, as a dense matrix of `rows`, by a packed one.
Launch multiply_dense(const Gemm& gemm, const Epilogue& epilogue, const Tensor& packed, int64_t rows);

}  // namespace pirogue::jit
