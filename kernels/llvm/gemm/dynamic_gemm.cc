// A task is a block of rows by a group of panels. It packs a few panels at a time, just before it reads them, so what
// is packed never leaves the second cache.

#include "kernels/llvm/gemm/dynamic_gemm.h"

#include <cmath>
#include <numeric>

#include "dialects/tensor/matmul.h"
#include "kernels/llvm/gemm/gemm.h"
#include "kernels/llvm/gemm/packing.h"
#include "kernels/loop_nest.h"

namespace pirogue::jit {
namespace {

constexpr int64_t kBlockFloats = 48 << 10, kPackedFloats = 32 << 10;
constexpr int64_t kWorkPerThread = 1 << 18;
/// Of each piece, where the sums are cut. A very long sum has about as many pieces as each has terms, which rounds
/// least.
constexpr int64_t kCutDepth = 256, kMaxCutDepth = 4096;
/// Keeps rows whose length is a power of two out of each other's places in the cache.
constexpr int64_t kRowPadding = 16;

int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
Range part_of(int64_t count, int64_t part, int64_t parts) { return {count * part / parts, count * (part + 1) / parts}; }

class Product {
 public:
  Product(const tensor::MatmulShape& m, const Epilogue& epilogue)
      : batch_(constant_values(m.batch).value()),
        nest_(batch_, {broadcast_strides(constant_values(m.left_batch).value(), batch_),
                       broadcast_strides(constant_values(m.right_batch).value(), batch_)}),
        rows_(m.rows.value()),
        depth_(m.depth.value()),
        columns_(m.columns.value()),
        is_left_transposed_(m.left_transposed),
        is_right_transposed_(m.right_transposed),
        epilogue_(epilogue),
        gemm_(columns_, epilogue) {
    const bool is_cut = &epilogue == &Epilogue::none() && depth_ > (is_left_transposed_ ? kCutDepth : kMaxUncutDepth);
    if (is_cut) adder_.emplace(columns_, Epilogue::adding());
    const int64_t cut = std::clamp<int64_t>(std::lround(std::sqrt(depth_)), kCutDepth, kMaxCutDepth);
    piece_ = is_cut ? ceil_div(depth_, ceil_div(depth_, cut)) : depth_;
    span_ = std::clamp<int64_t>(kPackedFloats / piece_ / width(), 1, gemm_.panel_count());
    divide();
    left_rows_ =
        multiples(ceil_div(tiles_, blocks_) * gemm_.tile_rows(), is_left_transposed_ ? piece_ + kRowPadding : depth_);
  }

  size_t scratch_bytes() const { return workers_ * worker_floats() * sizeof(float); }
  size_t held_bytes() const { return left_rows_.size() * sizeof(int64_t); }

  void operator()(const Call& call) {
    gemm_.read_variables(call);
    share_tasks(element_count(batch_) * blocks_ * groups_, workers_, [&](int64_t worker, int64_t task) {
      const Range tiles = part_of(tiles_, task / groups_ % blocks_, blocks_);
      const Range rows = {tiles.begin * gemm_.tile_rows(), std::min(tiles.end * gemm_.tile_rows(), rows_)};
      multiply(call, task / groups_ / blocks_, rows, part_of(gemm_.panel_count(), task % groups_, groups_),
               static_cast<float*>(call.scratch) + worker * worker_floats());
    });
  }

 private:
  int64_t width() const { return gemm_.panel_width(); }
  int64_t packed_floats() const { return span_ * width() * piece_; }
  int64_t worker_floats() const {
    const int64_t count = packed_floats() + (is_left_transposed_ ? std::ssize(left_rows_) * (piece_ + kRowPadding) : 0);
    return static_cast<int64_t>(whole_cache_lines(count * sizeof(float)) / sizeof(float));
  }

  // Each block packs the right operand again and each group reads the left again, so there are as few as keep all
  // threads equally busy.
  void divide() {
    constexpr int64_t kEvenEnough = 6;
    const int64_t items = element_count(batch_), tile_rows = gemm_.tile_rows();
    tiles_ = ceil_div(rows_, tile_rows);
    blocks_ = ceil_div(tiles_, std::max<int64_t>(std::min(kBlockFloats / piece_, kMaxBlockRows) / tile_rows, 1));
    workers_ = workers_for(items * rows_ * depth_ * gemm_.padded_columns(), kWorkPerThread);
    if (items * blocks_ >= kEvenEnough * workers_) return;
    if (columns_ > rows_) {
      groups_ = std::min(workers_ / std::gcd(workers_, items * blocks_), gemm_.panel_count());
    } else {
      const int64_t step = workers_ / std::gcd(workers_, items);
      blocks_ = std::min(ceil_div(blocks_, step) * step, tiles_);
    }
  }

  const float* matrix(const Call& call, size_t side, int64_t item) const {
    const int64_t number =
        nest_.row_offset(side, item / nest_.columns()) + item % nest_.columns() * nest_.column_stride(side);
    return static_cast<const float*>(call.inputs[side]) + number * depth_ * (side == 0 ? rows_ : columns_);
  }

  /// A tile that is not full reads its last row again, and not past the end of the matrix.
  Rows left_part(const float* left, Range rows, Range depth, float* room, int64_t* offsets) const {
    for (int64_t i = 0; i < std::ssize(left_rows_); ++i) offsets[i] = left_rows_[std::min(i, rows.size() - 1)];
    if (is_left_transposed_) {
      transpose({left + depth.begin * rows_ + rows.begin, depth.size(), rows.size(), rows_}, room,
                piece_ + kRowPadding);
    }
    return {is_left_transposed_ ? room : left + rows.begin * depth_ + depth.begin,
            offsets,
            rows.size(),
            &kOneSegment,
            1,
            depth.size()};
  }

  void pack_right(const float* right, Range depth, Range panels, float* to) const {
    const int64_t first = panels.begin * width(), count = std::min(panels.end * width(), columns_) - first;
    if (is_right_transposed_) {
      pack_transposed_panels({right + first * depth_ + depth.begin, count, depth.size(), depth_}, width(), to);
    } else {
      pack_panels({right + depth.begin * columns_ + first, depth.size(), count, columns_}, width(), to);
    }
  }

  void multiply(const Call& call, int64_t item, Range rows, Range panels, float* scratch) const {
    Epilogue::Target target = epilogue_.advanced(epilogue_.target(call), (item * rows_ + rows.begin) * columns_);
    if (adder_) target.residuals[0] = target.result;
    std::array<int64_t, kMaxBlockRows> offsets;
    for (int64_t k = 0; k < depth_; k += piece_) {
      const Range depth = {k, std::min(k + piece_, depth_)};
      const Rows left = left_part(matrix(call, 0, item), rows, depth, scratch + packed_floats(), offsets.data());
      for (int64_t first = panels.begin; first < panels.end; first += span_) {
        const Range some = {first, std::min(first + span_, panels.end)};
        pack_right(matrix(call, 1, item), depth, some, scratch);
        (k > 0 ? *adder_ : gemm_).multiply_by_part(left, scratch, some, target);
      }
    }
  }

  Shape batch_;
  LoopNest nest_;
  int64_t rows_, depth_, columns_;
  bool is_left_transposed_, is_right_transposed_;
  const Epilogue& epilogue_;
  Gemm gemm_;
  /// For the pieces after the first.
  std::optional<Gemm> adder_;
  /// How much of the depth, and how many panels, are packed at a time.
  int64_t piece_, span_;
  int64_t tiles_ = 0, blocks_ = 1, groups_ = 1, workers_ = 1;
  Ints left_rows_;
};

}  // namespace

Kernel compile_variable_product(const Site& site) {
  const auto epilogue = site.ops.size() > 1 ? std::make_shared<Epilogue>(site, site.root()) : nullptr;
  return [&op = site.root(), epilogue](const Signature& s) -> Launch {
    tensor::MatmulShape m = tensor::matmul_shape(op, s.inputs[0].type, s.inputs[1].type);
    if (m.depth == 0) return {};
    if (m.right_batch.empty() && !m.left_transposed) {
      m.rows = m.rows * product(m.batch);
      m.batch = m.left_batch = {};
    }
    Product kernel(m, epilogue ? *epilogue : Epilogue::none());
    const size_t scratch_bytes = kernel.scratch_bytes(), held_bytes = kernel.held_bytes();
    return {std::move(kernel), scratch_bytes, held_bytes};
  };
}

}  // namespace pirogue::jit
