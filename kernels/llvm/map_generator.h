#pragma once

#include "kernels/llvm/jit.h"
#include "pir/operation.h"

namespace pirogue::jit {

/// How a generated map walks one input. A step of 0 repeats one element along the row.
struct MapInput {
  const void* data;
  int64_t row_bytes;
  int64_t column_step;
};

/// Computes `rows` dense rows of the result.
using MapFunction = void (*)(const MapInput* inputs, void* result, int64_t rows, int64_t columns);

/// Generates a `MapFunction` for a formula. It takes every size and every broadcast at run time.
llvm::Function* generate_map(const Block& formula, llvm::Module& module);

}  // namespace pirogue::jit
