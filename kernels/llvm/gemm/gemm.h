#pragma once

#include <algorithm>

#include "kernels/llvm/gemm/microkernel.h"
#include "support/halves.h"
#include "support/threads.h"

namespace pirogue::jit {

/// 0, `step`, 2 * `step`, ...
Ints multiples(int64_t count, int64_t step);
/// For each vector of `channels`, that of each of the epilogue's parameters. Channels past their number begin again.
Tensor pack_parameters(const Epilogue& epilogue, int64_t channels);

struct Range {
  int64_t begin, end;

  int64_t size() const { return end - begin; }
};

/// Calls `body(number, part)` for each part of `rows` that lies in one run of `length`, such as a line or an image.
template <class Body>
void for_each_part(Range rows, int64_t length, const Body& body) {
  for (int64_t number = rows.begin / length; number * length < rows.end; ++number) {
    body(number, Range{std::max(rows.begin, number * length), std::min(rows.end, (number + 1) * length)});
  }
}

/// Multiplies any rows by a matrix of so many columns, which is packed as panels, and applies an epilogue.
class Gemm {
 public:
  /// `epilogue` must outlive it.
  Gemm(int64_t columns, const Epilogue& epilogue);

  int64_t columns() const { return columns_; }
  int64_t tile_rows() const { return tile_.rows; }
  int64_t panel_width() const { return width_; }
  int64_t panel_count() const { return (columns_ + width_ - 1) / width_; }
  /// With the zeros that fill the last panel.
  int64_t padded_columns() const { return panel_count() * width_; }

  /// Packs the matrix whose element (k, n) is `from[rows[k] + columns[n]]`, into `padded_columns()` for each row.
  void pack(const float* from, const Ints& rows, const Ints& columns, float* to) const;
  Tensor packed(const Tensor& from, const Ints& rows, const Ints& columns) const;

  /// Takes those parameters of the epilogue that are not constants from the inputs of a call.
  void read_variables(const Call& call);

  void operator()(const Rows& left, const float* packed, Range panels, const Epilogue::Target& target) const {
    multiply_by_part(left, packed + panels.begin * width_ * left.segment_count * left.depth, panels, target);
  }
  /// The same, where `packed` holds only those panels.
  void multiply_by_part(const Rows& left, const float* packed, Range panels, const Epilogue::Target& target) const;

 private:
  void pack_panels(const float* from, const Ints& rows, const Ints& columns, Range panels, float* to) const;

  const Epilogue& epilogue_;
  int64_t columns_;
  Tile tile_;
  int64_t width_;
  Tensor parameters_;
  std::shared_ptr<const Code> code_;
};

/// How the threads share one product: as tasks of a block of rows by a group of panels.
class GemmPartition {
 public:
  GemmPartition(const Gemm& gemm, int64_t rows, int64_t depth);

  int64_t workers() const { return workers_; }
  /// The most that a block has, in whole tiles.
  int64_t block_rows() const { return (tiles_ + blocks_ - 1) / blocks_ * tile_rows_; }

  /// Calls `body(worker, rows, panels)` for each task.
  template <class Body>
  void for_each_block(const Body& body) const {
    share_tasks(blocks_ * groups_, workers_, [&](int64_t worker, int64_t index) {
      const auto [rows, panels] = task(index);
      body(worker, rows, panels);
    });
  }

 private:
  std::pair<Range, Range> task(int64_t index) const;

  int64_t rows_, panels_, tile_rows_, tiles_, workers_, blocks_, groups_;
  /// Those of one thread, or all if the rows are what is divided.
  int64_t own_groups_;
};

}  // namespace pirogue::jit
