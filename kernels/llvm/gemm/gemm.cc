#include "kernels/llvm/gemm/gemm.h"

#include "support/halves.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

/// Vector multiplications that are worth handing to another thread.
constexpr int64_t kWorkPerThread = 1 << 14;
/// Enough tasks for a thread to help one that is behind.
constexpr int64_t kTasksPerThread = 8, kWorkPerTask = 1 << 17;
/// A block of rows stays in the second cache while every panel passes by it.
constexpr int64_t kBlockBytes = 192 << 10;

int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// The one that fits the registers and wastes the least, by columns that are padding or by loads.
Tile tile_for(int64_t columns) {
  struct Choice {
    Tile tile;
    int64_t percent;
  };
  const std::vector<Choice> choices =
      cpu_isa() == Isa::Avx512 ? std::vector<Choice>{{{8, 3}, 100}, {{6, 4}, 100}, {{10, 2}, 106}, {{10, 1}, 130}}
                               : std::vector<Choice>{{{6, 2}, 100}, {{4, 3}, 101}, {{10, 1}, 150}};
  const auto cost = [&](const Choice& choice) {
    return ceil_div(columns, choice.tile.vectors * float_lanes()) * choice.tile.vectors * choice.percent;
  };
  return std::ranges::min(choices, {}, cost).tile;
}

}  // namespace

Ints multiples(int64_t count, int64_t step) {
  Ints values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = i * step;
  return values;
}

Tensor pack_parameters(const Epilogue& epilogue, int64_t channels) {
  const int64_t lanes = float_lanes();
  Tensor packed(DType::F32, {ceil_div(channels, lanes), std::ssize(epilogue.parameters()), lanes});
  float* to = floats_of(packed);
  for (int64_t first = 0; first < channels; first += lanes) {
    for (const Floats& parameter : epilogue.parameters()) {
      for (int64_t lane = 0; lane < lanes; ++lane) {
        *to++ = static_cast<float>(parameter[(first + lane) % parameter.size()]);
      }
    }
  }
  return packed;
}

Gemm::Gemm(int64_t columns, const Epilogue& epilogue)
    : epilogue_(epilogue),
      columns_(columns),
      tile_(tile_for(columns)),
      width_(tile_.vectors * float_lanes()),
      parameters_(pack_parameters(epilogue, columns)),
      code_(compile(fmt::format("product {} {} {}", tile_.rows, tile_.vectors, epilogue.key()),
                    [&](llvm::Module& module) { return generate_product(tile_, epilogue, module); })) {}

void Gemm::read_variables(const Call& call) {
  const int64_t lanes = float_lanes(), count = std::ssize(epilogue_.parameters());
  for (const auto& [parameter, input] : epilogue_.variables()) {
    const auto* from = static_cast<const float*>(call.inputs[input]);
    for (int64_t first = 0; first < columns_; first += lanes) {
      std::copy_n(from + first, std::min(lanes, columns_ - first),
                  floats_of(parameters_) + first * count + parameter * lanes);
    }
  }
}

void Gemm::pack(const float* from, const Ints& rows, const Ints& columns, float* to) const {
  pack_panels(from, rows, columns, {0, panel_count()}, to);
}

void Gemm::pack_panels(const float* from, const Ints& rows, const Ints& columns, Range panels, float* to) const {
  to += panels.begin * width_ * std::ssize(rows);
  for (int64_t first = panels.begin * width_; first < panels.end * width_; first += width_) {
    const int64_t count = std::min(width_, columns_ - first), *offsets = &columns[first];
    for (const int64_t row : rows) {
      for (int64_t i = 0; i < count; ++i) to[i] = from[row + offsets[i]];
      to = std::fill_n(to + count, width_ - count, 0);
    }
  }
}

Tensor Gemm::packed(const Tensor& from, const Ints& rows, const Ints& columns) const {
  Tensor panels(DType::F32, {padded_columns(), std::ssize(rows)});
  const Tensor wide = in_f32(from);
  parallel_for(panel_count(), kWorkPerThread / (width_ * std::ssize(rows)) + 1, [&](int64_t begin, int64_t end) {
    pack_panels(floats_of(wide), rows, columns, {begin, end}, floats_of(panels));
  });
  return panels;
}

void Gemm::multiply_by_part(const Rows& left, const float* packed, Range panels, const Epilogue::Target& target) const {
  // The CPU does not foresee stores to a part of each row. With few rows, the next of them are in the next panel.
  constexpr int64_t kRowsAhead = 24;
  const int64_t ahead = left.count < 2 * kRowsAhead ? width_ : kRowsAhead * columns_;
  for (int64_t column = panels.begin * width_; column < panels.end * width_; column += width_) {
    const PanelProduct product = {left,
                                  packed + (column - panels.begin * width_) * left.segment_count * left.depth,
                                  floats_of(parameters_) + column * std::ssize(epilogue_.parameters()),
                                  std::min(width_, columns_ - column),
                                  epilogue_.advanced(target, column),
                                  columns_,
                                  ahead};
    reinterpret_cast<ProductFunction>(code_->entry)(&product);
  }
}

// Each thread reads all of the operand that is not divided, so the larger one is.
GemmPartition::GemmPartition(const Gemm& gemm, int64_t rows, int64_t depth)
    : rows_(rows), panels_(gemm.panel_count()), tile_rows_(gemm.tile_rows()), tiles_(ceil_div(rows, tile_rows_)) {
  // Few rows take as long as fetching the weights does, and storing a sum as long as several products.
  constexpr int64_t kMinRows = 4, kWorkOfEpilogue = 12;
  const int64_t work = std::max(rows, kMinRows) * (depth + kWorkOfEpilogue) * gemm.padded_columns() / float_lanes();
  const int64_t threads = workers_for(work, kWorkPerThread);
  const auto idle = [&](int64_t parts) {
    return static_cast<double>(ceil_div(parts, threads) * threads) / static_cast<double>(parts);
  };
  constexpr double kWorthOfLocality = 1.1;
  const bool is_by_panels = gemm.columns() > 2 * rows ? idle(panels_) <= idle(tiles_) * kWorthOfLocality
                                                      : idle(panels_) * kWorthOfLocality < idle(tiles_);
  workers_ = std::min(threads, is_by_panels ? panels_ : tiles_);
  const int64_t row_parts = is_by_panels ? 1 : workers_, panel_parts = workers_ / row_parts;
  const int64_t most_tiles =
      std::max<int64_t>(std::min<int64_t>(kBlockBytes / sizeof(float) / depth, kMaxBlockRows) / tile_rows_, 8);
  blocks_ = ceil_div(tiles_, most_tiles * row_parts) * row_parts;
  const int64_t wanted_tasks = workers_ == 1 ? 1 : std::min(work / kWorkPerTask, kTasksPerThread * workers_);
  own_groups_ = std::clamp<int64_t>(wanted_tasks / (blocks_ * panel_parts), 1, panels_ / panel_parts);
  groups_ = own_groups_ * panel_parts;
}

std::pair<Range, Range> GemmPartition::task(int64_t index) const {
  const int64_t block = index / own_groups_ % blocks_,
                group = index / own_groups_ / blocks_ * own_groups_ + index % own_groups_;
  const auto first_row = [&](int64_t number) {
    return std::min(ceil_div(tiles_ * number, blocks_) * tile_rows_, rows_);
  };
  return {{first_row(block), first_row(block + 1)},
          {ceil_div(panels_ * group, groups_), ceil_div(panels_ * (group + 1), groups_)}};
}

}  // namespace pirogue::jit
