#include "support/block_quantization.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <span>

#include "support/halves.h"
#include "support/host_cpu.h"
#include "support/threads.h"

namespace pirogue {
namespace {

/// A tile is one block of so many channels, as [block_size, kChannels]. Each channel has a SIMD lane.
constexpr int64_t kChannels = 64;
using Lanes = std::array<float, kChannels>;

struct Grids {
  Lanes scale, zero;
};

/// The nearest level. Adding 1.5 * 2^23 rounds to even, and leaves the integer in the low bits.
[[gnu::always_inline]] inline float level_of(float steps, float zero, int32_t top) {
  constexpr float kRounder = 0x1.8p23F;
  const int32_t level = std::bit_cast<int32_t>(steps + (zero + kRounder)) - std::bit_cast<int32_t>(kRounder);
  return static_cast<float>(std::min(std::max(level, 0), top));
}

/// Divides each channel by its largest magnitude, which it returns, so that no sum of squares can overflow.
PIROGUE_X86_CLONES("avx512f", "avx2")
Lanes normalise(std::span<Lanes> tile) {
  Lanes largest{}, factor{};
  for (const Lanes& row : tile) {
#pragma omp simd
    for (int64_t c = 0; c < kChannels; ++c) largest[c] = std::max(largest[c], std::abs(row[c]));
  }
  for (int64_t c = 0; c < kChannels; ++c) factor[c] = 1 / std::max(largest[c], FLT_MIN);
  for (Lanes& row : tile) {
#pragma omp simd
    for (int64_t c = 0; c < kChannels; ++c) row[c] *= factor[c];
  }
  return largest;
}

/// Tries grids that span a little more or less than each channel's range, and refits each scale by least squares.
PIROGUE_X86_CLONES("avx512f", "avx2")
Grids search_4_bit_grids(std::span<const Lanes> tile) {
  constexpr int32_t kTop = 15;
  Lanes low{}, high{}, range{}, best{};
  for (const Lanes& row : tile) {
#pragma omp simd
    for (int64_t c = 0; c < kChannels; ++c) {
      low[c] = std::min(low[c], row[c]);
      high[c] = std::max(high[c], row[c]);
    }
  }
  // A block of zeros has no range.
  for (int64_t c = 0; c < kChannels; ++c) range[c] = std::max(high[c] - low[c], 1.0F);
  Grids grids{};
  grids.scale.fill(1);
  for (const float steps : {15.0F, 14.5F, 14.75F, 15.25F, 15.5F, 15.75F, 16.0F, 16.5F}) {
    Lanes inverse{}, zero{}, dot{}, norm{};
#pragma omp simd
    for (int64_t c = 0; c < kChannels; ++c) {
      inverse[c] = steps / range[c];
      zero[c] = level_of(kTop / 2.0F - (low[c] + high[c]) / 2 * inverse[c], 0, kTop);
    }
    for (const Lanes& row : tile) {
#pragma omp simd
      for (int64_t c = 0; c < kChannels; ++c) {
        const float level = level_of(row[c] * inverse[c], zero[c], kTop) - zero[c];
        dot[c] += level * row[c];
        norm[c] += level * level;
      }
    }
#pragma omp simd
    for (int64_t c = 0; c < kChannels; ++c) {
      // The squared error is the block's sum of squares, less `gain`.
      const float scale = dot[c] / (norm[c] + FLT_MIN), gain = dot[c] * scale, kept_scale = grids.scale[c],
                  kept_zero = grids.zero[c], kept_gain = best[c], tried_zero = zero[c];
      grids.scale[c] = gain > kept_gain ? scale : kept_scale;
      grids.zero[c] = gain > kept_gain ? tried_zero : kept_zero;
      best[c] = gain > kept_gain ? gain : kept_gain;
    }
  }
  return grids;
}

PIROGUE_X86_CLONES("avx512f", "avx2")
void round_to_levels(std::span<Lanes> tile, const Grids& grids, int32_t top) {
  Lanes inverse{};
  for (int64_t c = 0; c < kChannels; ++c) inverse[c] = 1 / grids.scale[c];
  for (Lanes& row : tile) {
#pragma omp simd
    for (int64_t c = 0; c < kChannels; ++c) row[c] = level_of(row[c] * inverse[c], grids.zero[c], top);
  }
}

/// With zeros beyond the matrix.
void load_tile(const Tensor& matrix, bool transposed, int64_t first_n, int64_t first_k, std::span<Lanes> tile) {
  const int64_t stride = matrix.shape()[1], n = std::min(matrix.shape()[transposed ? 0 : 1] - first_n, kChannels),
                k = std::min<int64_t>(matrix.shape()[transposed ? 1 : 0] - first_k, std::ssize(tile));
  if (n < kChannels || k < std::ssize(tile)) std::ranges::fill(tile, Lanes{});
  if (!transposed) {
    for (int64_t i = 0; i < k; ++i) {
      copy_to_floats(matrix.dtype(), matrix.data(), (first_k + i) * stride + first_n, n, tile[i].data());
    }
    return;
  }
  std::vector<float> channel(k);
  for (int64_t c = 0; c < n; ++c) {
    copy_to_floats(matrix.dtype(), matrix.data(), (first_n + c) * stride + first_k, k, channel.data());
    for (int64_t i = 0; i < k; ++i) tile[i][c] = channel[i];
  }
}

void store_levels(std::span<const Lanes> tile, int64_t c, int bits, uint8_t* to) {
  if (bits == 8) {
    for (const Lanes& row : tile) *to++ = static_cast<uint8_t>(row[c]);
  } else {
    for (size_t i = 0; i < tile.size(); i += 2) *to++ = static_cast<uint8_t>(tile[i][c] + 16 * tile[i + 1][c]);
  }
}

}  // namespace

QuantizedBlocks quantize_blocks(const Tensor& matrix, bool transposed, int bits, int64_t block_size) {
  const int64_t n = matrix.shape()[transposed ? 0 : 1], k = matrix.shape()[transposed ? 1 : 0],
                blocks = (k + block_size - 1) / block_size, bytes = block_size * bits / 8;
  const QuantizedBlocks result = {.levels = Tensor(DType::U8, {n, blocks, bytes}),
                                  .scales = Tensor(DType::F32, {n, blocks}),
                                  .zeros = bits == 4 ? Tensor(DType::U8, {n, blocks}) : Tensor()};
  Grids symmetric{};
  symmetric.scale.fill(1.0F / 127);
  symmetric.zero.fill(128);
  parallel_for((n + kChannels - 1) / kChannels * blocks, 4, [&](int64_t begin, int64_t end) {
    std::vector<Lanes> tile(block_size);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task / blocks * kChannels, block = task % blocks;
      load_tile(matrix, transposed, first, block * block_size, tile);
      const Lanes largest = normalise(tile);
      const Grids grids = bits == 4 ? search_4_bit_grids(tile) : symmetric;
      round_to_levels(tile, grids, bits == 4 ? 15 : 255);
      for (int64_t c = 0; c < std::min(n - first, kChannels); ++c) {
        const int64_t index = (first + c) * blocks + block;
        store_levels(tile, c, bits, reinterpret_cast<uint8_t*>(result.levels.data()) + index * bytes);
        floats_of(result.scales)[index] = grids.scale[c] * largest[c];
        if (bits == 4) result.zeros.data()[index] = static_cast<std::byte>(static_cast<uint8_t>(grids.zero[c]));
      }
    }
  });
  return result;
}

}  // namespace pirogue
