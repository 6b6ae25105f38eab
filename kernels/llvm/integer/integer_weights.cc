#include "kernels/llvm/integer/integer_weights.h"

#include <atomic>

#include "dialects/tensor/quantization.h"
#include "kernels/llvm/conv/windows.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

/// With u8 activations, two products fit an i16 if their weights of one sign add up to no more than this.
constexpr int kMaxPairWeight = 128;
constexpr int64_t kWorkPerLevel = 8;

struct LevelLayout {
  int64_t n, taps, channels, nr;
  bool is_filter;

  int64_t words_per_tap() const { return divide_up(channels, kBytesPerWord); }
  int64_t panel_bytes() const { return taps * words_per_tap() * nr * kBytesPerWord; }

  /// Calls `visit(level in original, level in packed)` for each.
  template <class Visit>
  void for_each(const Tensor& original, const Tensor& packed, const Visit& visit) const {
    const int64_t column_stride = is_filter ? channels * taps : 1, channel_stride = is_filter ? taps : n;
    parallel_for(divide_up(n, nr), grain_for(panel_bytes() * kWorkPerLevel), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin * taps * channels; row < end * taps * channels; ++row) {
        const int64_t panel = row / taps / channels, channel = row / taps % channels, tap = row % taps;
        std::byte* from = original.data() + panel * nr * column_stride + channel * channel_stride + tap;
        std::byte* to = packed.data() + panel * panel_bytes() +
                        (tap * words_per_tap() + channel / kBytesPerWord) * nr * kBytesPerWord +
                        channel % kBytesPerWord;
        for (int64_t i = 0, count = std::min(nr, n - panel * nr); i < count; ++i) {
          visit(from[i * column_stride], to[i * kBytesPerWord]);
        }
      }
    });
  }
};

Tensor pack_levels(const Weight& weight, const LevelLayout& layout) {
  const std::byte flip{weight.dtype() == DType::U8 ? uint8_t{0x80} : uint8_t{0}};
  const auto pack = [&](const Tensor& original) {
    Tensor packed(DType::I8,
                  {divide_up(layout.n, layout.nr), layout.taps * layout.words_per_tap(), layout.nr, kBytesPerWord});
    std::fill_n(packed.data(), packed.byte_size(), std::byte{0});
    layout.for_each(original, packed, [=](std::byte from, std::byte& to) { to = from ^ flip; });
    return packed;
  };
  const auto unpack = [=](const Tensor& packed, const Tensor& original) {
    layout.for_each(original, packed, [=](std::byte& to, std::byte from) { to = from ^ flip; });
  };
  return weight.packed(
      {.format = fmt::format("levels {} {}", layout.nr, layout.is_filter), .pack = pack, .unpack = unpack});
}

bool pair_fits(ByteDot dot, int a, int b) {
  if (dot == ByteDot::SignedBySigned) return a != INT8_MIN || b != INT8_MIN;
  return std::max(a, 0) + std::max(b, 0) <= kMaxPairWeight && std::min(a, 0) + std::min(b, 0) >= -kMaxPairWeight;
}

}  // namespace

IntegerWeights::IntegerWeights(const Operation& layer) {
  const Weight& weight = *layer.operand(tensor::kWeights)->constant();
  const bool is_filter = layer.is(tensor::kIntegerConvOp);
  n = weight.shape()[is_filter ? 0 : 1];
  channels = weight.shape()[is_filter ? 1 : 0];
  taps = weight.size() / n / channels;
  const RegisterTile tile = integer_tile_for(n, 1);
  const int64_t nr = tile.vectors * float_lanes();
  panels = pack_levels(weight, {n, taps, channels, nr, is_filter});
  words = panels.shape()[1];

  const auto constants_of = [&](size_t operand) {
    return operand < layer.operands().size() && layer.operand(operand)->constant()
               ? layer.operand(operand)->constant()->ints()
               : Ints{0};
  };
  const Ints row_zeros = constants_of(tensor::kActivationZero), zeros = constants_of(tensor::kWeightZero),
             bias = constants_of(tensor::kIntegerBias);
  const int64_t shift = weight.dtype() == DType::U8 ? 128 : 0;
  config = {.tile = tile,
            .has_row_zeros = !layer.operand(tensor::kActivationZero)->constant() || row_zeros.size() != 1,
            .has_column_zeros = std::ranges::count(zeros, shift) < std::ssize(zeros),
            .is_from_memory = stream_of(DType::I32, panels.byte_size()).is_from_memory,
            .gives_integers = layer.result()->dtype() == DType::I32};

  Ints terms(panels.shape()[0] * kColumnTerms * nr);
  const ByteDot dot = cpu_target().byte_dot;
  std::atomic<bool> pairs_fit = !cpu_target().has_dot_product;
  parallel_for(panels.shape()[0], grain_for(words * nr * kWorkPerLevel), [&](int64_t begin, int64_t end) {
    const auto* levels = reinterpret_cast<const int8_t*>(panels.data()) + begin * words * nr * kBytesPerWord;
    for (int64_t panel = begin; panel < end; ++panel) {
      int64_t* own = terms.data() + panel * kColumnTerms * nr;
      bool fits = pairs_fit;
      for (int64_t word = 0; word < words; ++word) {
        for (int64_t i = 0; i < nr; ++i, levels += kBytesPerWord) {
          own[kColumnSum * nr + i] += levels[0] + levels[1] + levels[2] + levels[3];
          fits = fits && pair_fits(dot, levels[0], levels[1]) && pair_fits(dot, levels[2], levels[3]);
        }
      }
      if (!fits) pairs_fit = false;
      for (int64_t i = 0, column = panel * nr; i < nr; ++i, ++column) {
        own[kOffset * nr + i] =
            bias[column % bias.size()] - (config.has_row_zeros ? 0 : row_zeros[0] * own[kColumnSum * nr + i]);
        own[kColumnZero * nr + i] = zeros[column % zeros.size()] - shift;
      }
    }
  });
  config.pairs_fit = pairs_fit;
  column_terms = Tensor::of_ints(DType::I32, {panels.shape()[0], kColumnTerms, nr}, terms);
}

}  // namespace pirogue::jit
