#include "kernels/llvm/integer/block_microkernels.h"

#include <bit>

#include "kernels/llvm/gemm/gemm_builder.h"
#include "kernels/llvm/integer/integer_microkernel.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

/// How many blocks ahead the scales are prefetched.
constexpr int64_t kPrefetchBlocks = 6;

/// Reads the scales and zero points of a panel.
struct ColumnTerms {
  Scalar at(Scalar block, int64_t term, int64_t vector) const {
    return ((block * config.terms_per_block() + term) * config.tile.vectors + vector) * b.lanes();
  }
  Scalar scale(Scalar block, int64_t vector) const {
    return b.load_vector(buffer, at(block, 0, vector)).bitcast(DType::F32);
  }
  Scalar zero(Scalar block, int64_t vector) const {
    return config.has_zeros ? b.load_vector(buffer, at(block, 1, vector))
                            : b.vector_of(1 << (config.bits - 1), DType::I32);
  }
  /// Level `index` of each word, less its zero point, in f32.
  Scalar centred(Scalar words, int64_t index, Scalar zero) const {
    return (((words >> index * config.bits) & ((1 << config.bits) - 1)) - zero).cast(DType::F32);
  }

  KernelBuilder& b;
  BlockConfig config;
  Value* buffer;
};

class BlockGemmBuilder : public GemmBuilder {
 public:
  BlockGemmBuilder(KernelBuilder& b, const BlockConfig& config, bool has_int8_activations)
      : GemmBuilder(b, config.tile, has_int8_activations ? DType::I32 : DType::F32,
                    {DType::I32, config.is_from_memory}),
        config_(config),
        is_int8_(has_int8_activations),
        columns_{b, config, column_terms_} {}

 private:
  // The sums of one block are in registers, and their scaled total is in C, whose rows are NR apart.
  void multiply(Scalar first, int64_t mr, Scalar c_at) override {
    const Scalars rows = row_offsets(first, mr);
    const int64_t count = mr * tile_.vectors, unroll = is_int8_ ? std::min(max_unroll(), config_.words_per_block()) : 1;
    for (int64_t i = 0; i < count; ++i) b_.store_vector(c_, c_at + i * b_.lanes(), b_.vector_of(0));
    b_.fold(0, b_.size(&GemmSizes::segment_count), 1, with_panel_start({}, first, mr),
            [&](Scalar block, const Scalars& place) {
              b_.prefetch(column_terms_, columns_.at(block + kPrefetchBlocks, 0, 0), config_.terms_per_block() * nr_);
              Scalars state = sums_in_halves_ ? Scalars(count, b_.vector_of(0, DType::I32)) : initial_sums(rows, block);
              state.insert(state.end(), place.begin(), place.end());
              const auto add_words = [&](Scalar word, Scalars current) {
                Scalars held(mr, 0);
                for (int64_t i = 0; i < unroll; ++i) {
                  is_int8_ ? add_int8(rows, word, i, held, current) : add_floats(rows, block, word + i, current);
                }
                return current;
              };
              const Scalar begin = block * config_.words_per_block();
              state = unroll == config_.words_per_block()
                          ? add_words(begin, state)
                          : b_.fold(begin, begin + config_.words_per_block(), unroll, state, add_words);
              const Scalars offsets = sums_in_halves_ ? initial_sums(rows, block) : Scalars();
              for (size_t i = 0; i < offsets.size(); ++i) {
                state[i] = (state[i] << 16 >> 16) + (state[i] >> 16) + offsets[i];
              }
              add_scaled(rows, block, state, c_at);
              return Scalars(state.begin() + count, state.end());
            });
  }

  /// The rows of a panel in one trip of the loop over a block. By lane, they take one vector of each row of A.
  int64_t max_unroll() const { return cpu_target().multiplies_by_lane ? b_.lanes() * config_.bits / 8 : 4; }

  /// `row` is the offset of its levels, which is a multiple of that of its terms.
  Scalar row_term(Scalar row, Scalar block, BlockTerm term) const {
    const int64_t shift = std::countr_zero(static_cast<uint64_t>(config_.block_size / 4 / kBlockTerms));
    return b_.splat(b_.load(row_terms_, (row >> shift) + block * int{kBlockTerms} + int{term}));
  }

  Scalars initial_sums(const Scalars& rows, Scalar block) const {
    Scalars sums;
    for (const Scalar& row : rows) {
      // The shift to signed levels takes the place of their middle level.
      const Scalar start = !is_int8_                              ? b_.vector_of(0)
                           : shifts_levels_ && !config_.has_zeros ? b_.vector_of(0, DType::I32)
                                                                  : row_term(row, block, kBlockSum);
      for (int64_t i = 0; i < tile_.vectors; ++i) {
        if (!is_int8_ || !config_.has_zeros) {
          sums.push_back(start);
          continue;
        }
        const Scalar zero = columns_.zero(block, i);
        sums.push_back(start * (shifts_levels_ ? zero - kSignShift : zero));
      }
    }
    return sums;
  }

  void add_int8(const Scalars& rows, Scalar first_word, int64_t index, Scalars& held, Scalars& state) const {
    constexpr int kLowNibbles = 0x0f0f0f0f;
    const Scalars words = next_panel_row(state, std::ssize(rows));
    const int64_t parts = 8 / config_.bits;
    for (int64_t part = 0; part < parts; ++part) {
      Scalars levels;
      for (const Scalar& word : words) {
        levels.push_back(shifts_levels_ ? to_signed_bytes(word) : parts == 1 ? word : (word >> 4 * part) & kLowNibbles);
      }
      auto accumulator = state.begin();
      for (size_t row = 0; row < rows.size(); ++row) {
        const Scalar x = broadcast_a(rows[row] + first_word * parts, index * parts + part, held[row]);
        for (const Scalar& level : levels) {
          // No activation is -128, so two products by a signed level fit as well.
          *accumulator = b_.dot(*accumulator, level, x, config_.bits == 4 || is_signed_, sums_in_halves_);
          ++accumulator;
        }
      }
    }
  }

  void add_floats(const Scalars& rows, Scalar block, Scalar word, Scalars& state) const {
    const Scalars words = next_panel_row(state, std::ssize(rows));
    Scalars held(rows.size(), 0);
    for (int64_t index = 0; index < config_.levels_per_word(); ++index) {
      Scalars x;
      for (int64_t i = 0; i < tile_.vectors; ++i) {
        const Scalar weight = columns_.centred(words[i], index, columns_.zero(block, i));
        for (int64_t row = 0; row < std::ssize(rows); ++row) {
          if (i == 0) x.push_back(broadcast_a(rows[row] + word * config_.levels_per_word(), index, held[row]));
          Scalar& accumulator = state[row * tile_.vectors + i];
          accumulator = fma(x[row], weight, accumulator);
        }
      }
    }
  }

  void add_scaled(const Scalars& rows, Scalar block, const Scalars& sums, Scalar c_at) const {
    Scalars scales;
    for (int64_t i = 0; i < tile_.vectors; ++i) scales.push_back(columns_.scale(block, i));
    for (int64_t row = 0, i = 0; row < std::ssize(rows); ++row) {
      const Scalar own = is_int8_ ? row_term(rows[row], block, kBlockScale).bitcast(DType::F32) : 1;
      for (const Scalar& scale : scales) {
        const Scalar at = c_at + i * b_.lanes(), sum = sums[i++].cast(DType::F32);
        b_.store_vector(c_, at, fma(sum, is_int8_ ? own * scale : scale, b_.load_vector(c_, at)));
      }
    }
  }

  BlockConfig config_;
  bool is_int8_;
  bool is_signed_ = cpu_target().byte_dot == ByteDot::SignedBySigned;
  /// Levels of 4 bits are the same with a sign.
  bool shifts_levels_ = is_signed_ && config_.bits == 8;
  /// Without VNNI that saves a third of the instructions. So many products of 4 bits by 8 cannot overflow an i16.
  bool sums_in_halves_ =
      is_int8_ && !is_signed_ && !cpu_target().has_dot_product && config_.bits == 4 && config_.block_size <= 32;
  ColumnTerms columns_;
};

void build_quantize(KernelBuilder& b, const BlockConfig& config) {
  constexpr double kRounder = 0x1.8p23, kRounderBits = 0x4b400000, kTop = 127;
  // The levels of one word of 4-bit weights.
  b.require_lanes(8);
  Value *x = b.buffer("x", DType::F32), *levels = b.buffer("levels", DType::I8), *terms = b.buffer("terms", DType::I32);
  Ints order(b.lanes());
  for (int64_t lane = 0; lane < b.lanes(); ++lane) order[lane] = lane / 8 * 8 + lane % 4 * 2 + lane % 8 / 4;
  b.loop(0, b.size(&BlockSizes::blocks), 1, [&](Scalar block) {
    const auto reduce = [&](Scalar start, const std::function<Scalar(Scalar at, Scalar total)>& step) {
      const Scalar begin = block * config.block_size;
      return b.fold(begin, begin + config.block_size, b.lanes(), {start},
                    [&](Scalar at, const Scalars& total) { return Scalars{step(at, total[0])}; })[0];
    };
    // Without their signs, the bits of floats order as they do, and NaN is above all.
    const Scalar largest = reduce(b.vector_of(0, DType::I32), [&](Scalar at, Scalar total) {
      return at_least(total, b.load_vector(x, at).bitcast(DType::I32) & INT32_MAX);
    });
    const Scalar scale = b.all_reduce(largest, expr::at_least).bitcast(DType::F32) / kTop,
                 step = select(scale == 0, 1, scale);
    const Scalar sum = reduce(b.vector_of(0, DType::I32), [&](Scalar at, Scalar total) {
      const Scalar level =
          (at_most(at_least(-kTop, b.load_vector(x, at) / step), kTop) + kRounder).bitcast(DType::I32) - kRounderBits;
      b.store_vector(levels, at, config.bits == 4 ? b.shuffle(level, order) : level);
      return total + level;
    });
    b.store(terms, block * int{kBlockTerms} + int{kBlockScale}, b.reduce(expr::kMaximumOp, scale.bitcast(DType::I32)));
    b.store(terms, block * int{kBlockTerms} + int{kBlockSum},
            b.reduce(expr::kAddOp, sum) * (config.has_zeros ? -1 : -(1 << (config.bits - 1))));
  });
}

void build_dequantize_panel(KernelBuilder& b, const BlockConfig& config) {
  Value* panel = b.buffer("panel", DType::I32);
  const ColumnTerms columns = {b, config, b.buffer("terms", DType::I32)};
  Value* result = b.buffer("result", DType::F32);
  const int64_t nr = config.tile.vectors * b.lanes(), words = config.words_per_block(),
                levels = config.levels_per_word();
  b.loop(0, b.size(&BlockSizes::blocks), 1, [&](Scalar block) {
    b.loop(block * words, (block + 1) * words, 1, [&](Scalar word) {
      for (int64_t i = 0; i < config.tile.vectors; ++i) {
        const Scalar packed = b.load_vector(panel, word * nr + i * b.lanes()), scale = columns.scale(block, i),
                     zero = columns.zero(block, i);
        for (int64_t index = 0; index < levels; ++index) {
          b.store_vector(result, word * (levels * nr) + (index * nr + i * b.lanes()),
                         columns.centred(packed, index, zero) * scale);
        }
      }
    });
  });
}

std::string key_of(const BlockConfig& config) {
  return fmt::format("{} {} {}", config.block_size, config.has_zeros, config.tile.vectors);
}

}  // namespace

Microkernel block_gemm_microkernel(const BlockConfig& config, bool has_int8_activations) {
  return {.name = fmt::format("{}_by_u{}_gemm_{}x{}", has_int8_activations ? "i8" : "f32", config.bits, config.tile.mr,
                              config.tile.vectors * float_lanes()),
          .key = fmt::format("{} {}", key_of(config), config.is_from_memory),
          .build = [=](KernelBuilder& b) { BlockGemmBuilder(b, config, has_int8_activations).build(); }};
}

Microkernel quantize_microkernel(const BlockConfig& config) {
  return {.name = fmt::format("quantize_for_u{}", config.bits),
          .key = fmt::format("{} {}", config.block_size, config.has_zeros),
          .build = [=](KernelBuilder& b) { build_quantize(b, config); }};
}

Microkernel dequantize_panel_microkernel(const BlockConfig& config) {
  return {.name = fmt::format("dequantize_u{}", config.bits), .key = key_of(config), .build = [=](KernelBuilder& b) {
            build_dequantize_panel(b, config);
          }};
}

}  // namespace pirogue::jit
