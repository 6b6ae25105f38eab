// A look-up in a table that is stored as panels: those of the matmul that it is tied to, or else panels of one row.

#include "dialects/tensor/slice_range.h"
#include "dialects/tensor/transforms/tie_embeddings.h"
#include "kernels/llvm/algorithms.h"
#include "kernels/llvm/gemm/gemm.h"
#include "support/halves.h"

namespace pirogue::jit {
namespace {

/// Of reading one element from a cache line of its own.
constexpr int64_t kWorkPerStridedElement = 64;

/// A table that cannot be narrowed is used as it is.
Tensor narrow_rows(const Tensor& table) {
  const DType dtype = panel_dtype(table, {.narrows = true});
  const Shape shape = {1, table.shape()[0], table.shape()[1], 1};
  if (dtype == DType::F32) return table.reshaped(shape);
  Tensor rows(dtype, shape);
  narrow_floats(dtype, floats_of(table), table.size(), rows.data());
  return rows;
}

void widen_rows(const Tensor& rows, const Tensor& table) {
  copy_to_floats(rows.dtype(), rows.data(), 0, table.size(), floats_of(table));
}

void copy_row(const Tensor& panels, int64_t row, float* to) {
  const int64_t width = panels.shape()[2], nr = panels.shape()[3], first = row / nr * width * nr + row % nr;
  if (nr == 1) return copy_to_floats(panels.dtype(), panels.data(), first, width, to);
  if (!is_half(panels.dtype())) {
    for (int64_t i = 0; i < width; ++i) to[i] = floats_of(panels)[first + i * nr];
    return;
  }
  std::array<uint16_t, kCacheLine> halves;
  for_each_piece({0, width}, std::ssize(halves), [&](int64_t, Range piece) {
    for (int64_t i = 0; i < piece.size(); ++i) {
      halves[i] = reinterpret_cast<const uint16_t*>(panels.data())[first + (piece.begin + i) * nr];
    }
    copy_to_floats(panels.dtype(), halves.data(), 0, piece.size(), to + piece.begin);
  });
}

Kernel compile(const Site& site) {
  const Operation& gather = site.root();
  const Weight& table = *gather.operand(0)->constant();
  const Operation* matmul = tensor::tied_matmul(gather.operand(0));
  const Tensor panels = matmul ? pack_weight(table, panel_layout_of(*matmul))
                               : table.packed({.format = "narrow rows", .pack = narrow_rows, .unpack = widen_rows});
  const int64_t rows = table.shape()[0], width = table.shape()[1], work = width * (matmul ? kWorkPerStridedElement : 1);
  return [=, wraps = gather.attr(kNegativeWrapsAttr)](const Signature& s) -> Launch {
    const int64_t count = element_count(s.input_shape(1));
    const auto run = [=, dtype = s.input_dtype(1)](const Call& call) {
      auto* indices = static_cast<int64_t*>(call.scratch);
      load_elements(dtype, call.inputs[1], count, indices);
      for (int64_t& index : std::span(indices, count)) index = tensor::checked_index(index, rows, wraps);
      parallel_for(count, grain_for(work), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          copy_row(panels, indices[i], static_cast<float*>(call.outputs[0]) + i * width);
        }
      });
    };
    return {
        .run = run, .scratch_bytes = count * sizeof(int64_t), .weight_bytes = count * width * size_of(panels.dtype())};
  };
}

}  // namespace

const Algorithm kEmbedding = {
    .compile = compile, .microkernels = [](const Site&) { return Microkernels(); }, .packed_operands = {0}};

}  // namespace pirogue::jit
