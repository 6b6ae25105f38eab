#pragma once

#include "kernels/registry.h"

/// A depthwise convolution and the 1x1 one after it, a few strips at a time, so that what passes between them stays in
/// a core's cache.
namespace pirogue::jit {

/// Adds to a depthwise convolution and its epilogue the 1x1 layer that alone reads them, if there is one whose weights
/// leave room in the cache.
std::vector<Operation*> with_pointwise_layer(std::vector<Operation*> depthwise);

/// For a site that begins with a depthwise convolution: whether it has that second layer.
bool is_separable(const Site& site);
Kernel compile_separable(const Site& site);

}  // namespace pirogue::jit
