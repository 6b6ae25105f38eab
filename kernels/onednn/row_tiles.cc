#include "kernels/onednn/row_tiles.h"

#include <algorithm>
#include <optional>

#include "support/threads.h"

namespace pirogue::onednn {
namespace {

/// The rows that oneDNN's kernels keep in registers.
constexpr int64_t kRegisterRows = 6;
/// Multiplications that outweigh the cost of calling a primitive.
constexpr int64_t kMinWork = 1 << 17;
constexpr int64_t kShortTilesInTall = 8;

/// The rows of one task.
struct RowRange {
  int64_t begin, end;
  BoundPrimitive short_tile;
  std::optional<BoundPrimitive> tall_tile;

  // The last tile overlaps the one before it, so that it ends with the range.
  void run(const Call& call, int64_t height) const {
    const int64_t tall = height * kShortTilesInTall;
    int64_t row = begin;
    for (; tall_tile && row + tall <= end; row += tall) tall_tile->run_on_rows(call, row, tall);
    for (; row < end; row += height) short_tile.run_on_rows(call, std::min(row, end - height), height);
  }
};

}  // namespace

RowTiles::RowTiles(const Desc& matrix, DType stored, PackedWeights& weights, const Epilogue& epilogue)
    : matrix_(matrix), stored_(stored), weights_(weights), epilogue_(epilogue) {
  const int64_t work = kRegisterRows * element_count(matrix.get_dims());
  short_.rows = kRegisterRows * std::clamp<int64_t>(kMinWork / work, 1, 32);
  tall_.rows = short_.rows * kShortTilesInTall;
}

BoundPrimitive RowTiles::bind(Tile& tile) {
  const ThreadLimit alone(1);
  const Shape sizes = matrix_.get_dims();
  const DType dtype = primitive_dtype(stored_);
  const Desc source = channels_last({1, sizes[1], tile.rows}, dtype),
             result = channels_last({1, sizes[0], tile.rows}, dtype);
  const Desc bias = epilogue_.has_bias() ? dense({sizes[0]}) : Desc();
  if (const std::scoped_lock lock(mutex_); !tile.primitive) {
    tile.desc = {cpu_engine(),
                 dnnl::prop_kind::forward_inference,
                 dnnl::algorithm::convolution_direct,
                 source,
                 any_layout(sizes, dtype),
                 bias,
                 result,
                 {1},
                 {0},
                 {0},
                 epilogue_.attributes(result)};
    tile.primitive = dnnl::convolution_forward(tile.desc);
  }
  BoundPrimitive bound(tile.desc, tile.primitive, stored_);
  bound.input(DNNL_ARG_SRC, source, 0).output(DNNL_ARG_DST, result);
  weights_.bind(bound, matrix_, tile.desc.weights_desc());
  epilogue_.bind(bound, bias, result);
  return bound;
}

Launch RowTiles::prepare(int64_t rows) {
  const int64_t tiles = rows / short_.rows, workers = std::min<int64_t>(ThreadLimit::current(), tiles);
  if (workers == 0 || (workers < ThreadLimit::current() && short_.rows == kRegisterRows)) return {};

  const int64_t count = std::min(workers * (rows * element_count(matrix_.get_dims()) / kWorkPerPart + 1), tiles);
  std::vector<RowRange> ranges;
  size_t scratch_bytes = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t begin = tiles * i / count * short_.rows;
    const int64_t end = i + 1 == count ? rows : tiles * (i + 1) / count * short_.rows;
    RowRange& range = ranges.emplace_back(RowRange{begin, end, bind(short_)});
    scratch_bytes = std::max(scratch_bytes, range.short_tile.scratch_bytes());
    if (end - begin < tall_.rows) continue;
    scratch_bytes = std::max(scratch_bytes, range.tall_tile.emplace(bind(tall_)).scratch_bytes());
  }

  const auto run = [ranges, workers, scratch_bytes, height = short_.rows](const Call& call) {
    share_tasks(std::ssize(ranges), workers, [&](int64_t worker, int64_t i) {
      const Call own = {call.inputs, call.outputs, static_cast<std::byte*>(call.scratch) + worker * scratch_bytes};
      ranges[i].run(own, height);
    });
  };
  constexpr size_t kBytesPerRange = 8 << 10;
  return {run, workers * scratch_bytes, count * kBytesPerRange};
}

}  // namespace pirogue::onednn
