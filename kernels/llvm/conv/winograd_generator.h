#pragma once

#include "kernels/llvm/gemm/epilogue.h"
#include "kernels/llvm/jit/jit.h"

/// The transforms of Winograd's F(4x4, 3x3), which makes a patch of 4x4 results from 36 products in the place of 144.
namespace pirogue::jit {

inline constexpr int64_t kPatchSide = 4, kWindowSide = 6, kWindowArea = kWindowSide * kWindowSide;

/// From 6x6 pixels of an image to 36 rows of f32, each of whole vectors.
struct WindowTransform {
  /// Those in the padding point to zeros.
  std::array<const void*, kWindowArea> pixels;
  /// Pixels of which the 3x3 window of each result holds one.
  std::array<const void*, 4> witnesses;
  int64_t channels;
  float* to;
  int64_t to_step;
  /// Above this, an element could overflow a transform.
  float most;
};

/// Each result of a patch is rounded in proportion to the largest of the 6x6 pixels, and not of its own nine. So a
/// patch is *balanced* only if that is finite, at most `most`, and at most so many times each witness.
inline constexpr float kMaxImbalance = 64;
using WindowFunction = bool (*)(const WindowTransform*);

/// From 36 such rows to the pixels of a patch, through an epilogue. Steps are in elements.
struct PatchTransform {
  const float* from;
  int64_t from_step, channels;
  const float* parameters;
  Epilogue::Target target;
  int64_t line_step;
  /// Fewer than 4 at the image's edges.
  int64_t height, width;
};

/// Each generates a function that takes a pointer to its struct. The first tells whether the patch is balanced.
llvm::Function* generate_window_transform(DType dtype, llvm::Module& module);
llvm::Function* generate_patch_transform(const Epilogue& epilogue, llvm::Module& module);

/// One line or column of a filter, as the other two expect it.
std::array<double, kWindowSide> transform_taps(double a, double b, double c);

}  // namespace pirogue::jit
