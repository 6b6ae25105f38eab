#include "kernels/llvm/gemm/packing.h"

#include <array>
#include <cstring>

#include "kernels/loop_nest.h"
#include "kernels/partition.h"
#include "support/halves.h"
#include "support/target.h"
#include "support/text.h"

namespace pirogue::jit {
namespace {

constexpr int64_t kQuad = 4, kFloatsPerLine = kCacheLine / sizeof(float);
/// The hardware prefetcher misses strided reads, so rows are prefetched this far ahead.
constexpr int64_t kPrefetchRows = 16;
/// Of copying one element to a new position.
constexpr int64_t kWorkPerElement = 8;

using Quad = float __attribute__((vector_size(kQuad * sizeof(float))));

Quad load_quad(const float* from) {
  Quad quad;
  std::memcpy(&quad, from, sizeof(quad));
  return quad;
}

void store_quad(float* to, Quad quad) { std::memcpy(to, &quad, sizeof(quad)); }

void transpose_4x4(const float* from, int64_t stride, float* to, int64_t to_stride) {
  const Quad a = load_quad(from), b = load_quad(from + stride), c = load_quad(from + 2 * stride),
             d = load_quad(from + 3 * stride);
  const Quad ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5), ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
  const Quad cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5), cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
  store_quad(to, __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5));
  store_quad(to + to_stride, __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7));
  store_quad(to + 2 * to_stride, __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5));
  store_quad(to + 3 * to_stride, __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7));
}

void pack_rows(const Matrix& b, int64_t nr, float* to) {
  const auto [data, k, n, stride] = b;
  const int64_t whole = n / nr * nr;
  for (int64_t row = 0; row < k; ++row) {
    const float *from = data + row * stride, *later = data + std::min(row + kPrefetchRows, k - 1) * stride;
    for (int64_t column = 0; column < whole; column += nr) {
      float* panel_row = to + column * k + row * nr;
      for (int64_t i = 0; i < nr; i += kFloatsPerLine) __builtin_prefetch(later + column + i);
      for (int64_t i = 0; i < nr; i += kQuad) store_quad(panel_row + i, load_quad(from + column + i));
    }
    if (whole < n) std::fill_n(std::copy(from + whole, from + n, to + whole * k + row * nr), whole + nr - n, 0);
  }
}

/// Copies between a filter and `permuted`, which has its axes in the order `perm`.
template <class Element>
void copy_permuted(const Tensor& filter, const Ints& perm, const Tensor& permuted, bool into_filter) {
  const Shape& whole = filter.shape();
  const Shape shape = {whole[0], whole[1], element_count(Shape(whole.begin() + 2, whole.end() - 1)), whole.back()};
  const Ints strides = permuted_strides(shape, perm);
  const int64_t rows = shape[perm[1]], columns = shape[perm[2]], run = shape[perm[3]], count = rows * columns * run;
  parallel_for(shape[perm[0]], grain_for(count * kWorkPerElement), [&](int64_t begin, int64_t end) {
    Element* dense = reinterpret_cast<Element*>(permuted.data()) + begin * count;
    for (int64_t i = begin * rows * columns; i < end * rows * columns; ++i, dense += run) {
      Element* strided = reinterpret_cast<Element*>(filter.data()) + i / columns / rows * strides[0] +
                         i / columns % rows * strides[1] + i % columns * strides[2];
      for (int64_t j = 0; j < run; ++j) {
        Element& element = strided[j * strides[3]];
        into_filter ? element = dense[j] : dense[j] = element;
      }
    }
  });
}

void copy_permuted(const Tensor& filter, const Ints& perm, const Tensor& permuted, bool into_filter) {
  (is_half(filter.dtype()) ? copy_permuted<uint16_t> : copy_permuted<uint32_t>)(filter, perm, permuted, into_filter);
}

/// Where the elements of one panel are in the tensor that is packed.
struct Block {
  int64_t offset, rows, columns, stride;
};

/// Calls `body(block, panel, scratch)` for each panel, which it reads or writes in f32. `scratch` has room for one.
template <class Body>
void for_each_panel(const PanelLayout& layout, const Tensor& packed, bool writes, const Body& body) {
  const int64_t k = layout.k, n = layout.n, nr = layout.nr, panels = divide_up(n, nr);
  if (k == 0) return;
  const int64_t workers = threads_for(packed.size() * kWorkPerElement);
  const Tensor scratch(DType::F32, {workers, 2, k, nr});
  const bool is_narrow = is_half(packed.dtype());
  share_tasks(layout.matrices * panels, workers, [&](int64_t worker, int64_t i) {
    const int64_t first = layout.overlaps ? std::min(i % panels * nr, n - nr) : i % panels * nr;
    const int64_t matrix = i / panels * k * n, count = std::min(nr, n - first);
    float *own = floats_of(scratch) + 2 * worker * k * nr,
          *panel = is_narrow ? own + k * nr : floats_of(packed) + i * k * nr;
    if (is_narrow && !writes) copy_to_floats(packed.dtype(), packed.data(), i * k * nr, k * nr, panel);
    body(layout.is_transposed ? Block{matrix + first * k, count, k, k} : Block{matrix + first, k, count, n}, panel,
         own);
    if (is_narrow && writes) copy_from_floats(panel, k * nr, packed.dtype(), packed.data(), i * k * nr);
  });
}

void unpack(const Tensor& packed, const PanelLayout& layout, const Tensor& original) {
  const DType dtype = original.dtype();
  const Tensor matrices = layout.perm.empty() ? original : Tensor(dtype, original.shape());
  // Overlapping panels would be written by two threads.
  const ThreadLimit limit(layout.overlaps ? 1 : ThreadLimit::current());
  for_each_panel(layout, packed, false, [&](const Block& block, const float* panel, float* scratch) {
    if (layout.is_transposed) transpose({panel, layout.k, block.rows, layout.nr}, scratch, layout.k);
    for (int64_t row = 0; row < block.rows; ++row) {
      const float* from = layout.is_transposed ? scratch + row * layout.k : panel + row * layout.nr;
      copy_from_floats(from, block.columns, dtype, matrices.data(), block.offset + row * block.stride);
    }
  });
  if (!layout.perm.empty()) copy_permuted(original, layout.perm, matrices, true);
}

}  // namespace

void transpose(const Matrix& from, float* to, int64_t to_stride) {
  // So many rows of the result stay in L1 until their cache lines are full.
  constexpr int64_t kStrip = 128;
  const auto [data, rows, columns, stride] = from;
  const int64_t whole_rows = rows / kQuad * kQuad, whole_columns = columns / kQuad * kQuad;
  for (int64_t begin = 0; begin < whole_columns; begin += kStrip) {
    const int64_t end = std::min(begin + kStrip, whole_columns);
    for (int64_t row = 0; row < whole_rows; row += kQuad) {
      for (int64_t ahead = row + kPrefetchRows; ahead < std::min(row + kPrefetchRows + kQuad, rows); ++ahead) {
        for (int64_t i = begin; i < end; i += kFloatsPerLine) __builtin_prefetch(data + ahead * stride + i);
      }
      for (int64_t column = begin; column < end; column += kQuad) {
        transpose_4x4(data + row * stride + column, stride, to + column * to_stride + row, to_stride);
      }
    }
  }
  for (int64_t row = whole_columns == columns ? whole_rows : 0; row < rows; ++row) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column) {
      to[column * to_stride + row] = data[row * stride + column];
    }
  }
}

void pack_panels(const Matrix& stored, bool is_transposed, int64_t nr, float* to) {
  if (!is_transposed) return pack_rows(stored, nr, to);
  const auto [data, n, k, stride] = stored;
  for (int64_t first = 0; first < n; first += nr, to += nr * k) {
    if (n - first < nr) std::fill_n(to, nr * k, 0);
    transpose({data + first * stride, std::min(nr, n - first), k, stride}, to, nr);
  }
}

DType panel_dtype(const Tensor& tensor, const PanelLayout& layout) {
  if (!layout.narrows || tensor.byte_size() < kMinNarrowedBytes) return DType::F32;
  const DType dtype = narrowest_exact_dtype(tensor);
  return dtype == DType::F16 && !cpu_target().converts_f16 ? DType::F32 : dtype;
}

Tensor pack(const Tensor& tensor, const PanelLayout& layout) {
  const DType dtype = tensor.dtype();
  const Tensor matrices = layout.perm.empty() ? tensor : Tensor(dtype, tensor.shape());
  if (!layout.perm.empty()) copy_permuted(tensor, layout.perm, matrices, false);
  Tensor packed(panel_dtype(tensor, layout), {layout.matrices, divide_up(layout.n, layout.nr), layout.k, layout.nr});
  for_each_panel(layout, packed, true, [&](const Block& block, float* panel, float* scratch) {
    const auto [offset, rows, columns, stride] = block;
    // A half type is widened one panel at a time.
    for (int64_t row = 0; is_half(dtype) && row < rows; ++row) {
      copy_to_floats(dtype, matrices.data(), offset + row * stride, columns, scratch + row * columns);
    }
    pack_panels(is_half(dtype) ? Matrix{scratch, rows, columns, columns}
                               : Matrix{floats_of(matrices) + offset, rows, columns, stride},
                layout.is_transposed, layout.nr, panel);
  });
  return packed;
}

Tensor pack_words(const Weight& weight, const PanelLayout& layout) {
  const auto as_words = [](const Tensor& bytes) {
    return Tensor(DType::F32, {bytes.size() / kQuad}, bytes.shared_data());
  };
  return weight.packed(
      {.format = fmt::format("words {} {} {}", layout.k, layout.n, layout.nr),
       .pack = [&](const Tensor& original) { return pack(as_words(original), layout); },
       .unpack = [=](const Tensor& packed, const Tensor& original) { unpack(packed, layout, as_words(original)); }});
}

// Narrowing undoes widening, except that a signalling NaN of a half type comes back quiet.
Tensor pack_weight(const Weight& weight, const PanelLayout& layout) {
  return weight.packed(
      {.format = fmt::format("panels {} {} {} {} {} {} {} {}", bracketed(layout.perm), layout.matrices, layout.k,
                             layout.n, layout.is_transposed, layout.nr, layout.overlaps, layout.narrows),
       .pack = [&](const Tensor& original) { return pack(original, layout); },
       .unpack = [layout](const Tensor& packed, const Tensor& original) { unpack(packed, layout, original); }});
}

}  // namespace pirogue::jit
