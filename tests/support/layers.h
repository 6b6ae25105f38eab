#pragma once

#include "tests/support/oracle.h"

/// The convolutions, matmuls and poolings that every back end with such kernels is held to.
namespace pirogue::test {

inline constexpr Tolerance kReorderedSums = {1e-4, 2e-5};
/// The same for sums of a few dozen terms in any float type.
Tolerance sums_in(DType dtype);

/// Odd sizes for N, H and W, one set within a vector and one across several.
std::vector<NamedTensors> two_shapes(const std::string& text);
/// `calls`, and the last of them again with a NaN, an infinity and a run of -infinity in its first input.
std::vector<NamedTensors> with_extremes(std::vector<NamedTensors> calls);
/// `conv` for `tensor.conv {...}`.
std::string short_name_in(const std::string& op);
/// `text`, with `dtype` wherever it has f32.
std::string in_dtype(std::string text, DType dtype);

struct Layer {
  std::string name, op, input;
  Shape weights;
};
std::vector<Layer> layers();

void check_with_constant_weights(const Layer& layer, const std::string& backend, DType dtype = DType::F32);
void check_with_weights_that_change(const Layer& layer, const std::string& backend);

/// Ops that take %y to %out, and what they add to the kernel's name.
struct EpilogueCase {
  std::string name, ops, fused;
};

struct SingleOp {
  std::string name, op;
  Strings operands = {"f32[N, 19, H, W]"};
};
std::vector<SingleOp> poolings();

}  // namespace pirogue::test
