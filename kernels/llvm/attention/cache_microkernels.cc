#include "kernels/llvm/attention/cache_microkernels.h"

#include "kernels/llvm/jit/kernel_builder.h"

namespace pirogue::jit {
namespace {

constexpr int64_t kPrefetchBytes = 4 << 10;
/// Enough to hide the latency of a multiply-add.
constexpr int64_t kMaxAccumulators = 8;

class CacheBuilder {
 public:
  CacheBuilder(KernelBuilder& b, const CacheRows& rows) : b_(b), shape_(rows) {}

  void build_scores() {
    const Scalar whole = count_ & -lanes_;
    b_.loop(0, whole, lanes_, [&](Scalar first) {
      for (int64_t i = 0; i < lanes_; ++i) prefetch_after(first + i, 0, shape_.width);
      b_.store_vector(result_, first, sum_each(multiply_rows(first, lanes_)));
    });
    b_.loop(whole, count_, 1,
            [&](Scalar row) { b_.store(result_, row, b_.reduce(expr::kAddOp, multiply_rows(row, 1)[0])); });
  }

  void build_weighted_sum() {
    const int64_t step = kMaxAccumulators * lanes_, whole = shape_.width / step * step;
    b_.loop(0, whole, step, [&](Scalar column) { sum_columns(column, step); });
    if (whole < shape_.width) sum_columns(b_.index(whole), shape_.width - whole);
  }

 private:
  ActiveLanes first_lanes(int64_t count) const {
    return count < lanes_ ? ActiveLanes(b_.mask(b_.index(count))) : std::nullopt;
  }

  void prefetch_after(Scalar row, Scalar column, int64_t count) const {
    const int64_t ahead = divide_up(kPrefetchBytes / size_of(shape_.dtype), std::max<int64_t>(shape_.width, 1));
    const Scalar later = row + ahead;
    b_.prefetch(rows_, later * shape_.stride + select(later < count_, 0, gap_) + column,
                std::min(count, kPrefetchBytes));
  }

  /// For each of `count` rows, a vector whose lanes add up to its dot product.
  Scalars multiply_rows(Scalar first, int64_t count) const {
    const Scalar start = first * shape_.stride;
    const auto add_vector = [&](Scalar column, Scalars sums, const ActiveLanes& active) {
      const Scalar query = b_.load_vector(vector_, column, active), at = start + column;
      for (int64_t i = 0; i < count; ++i) {
        sums[i] = fma(query, b_.load_vector(rows_, at + i * shape_.stride, active), sums[i]);
      }
      return sums;
    };
    const int64_t whole = shape_.width / lanes_ * lanes_;
    const Scalars sums = b_.fold(0, whole, lanes_, Scalars(count, b_.vector_of(0)),
                                 [&](Scalar column, const Scalars& before) { return add_vector(column, before, {}); });
    return whole == shape_.width ? sums : add_vector(b_.index(whole), sums, first_lanes(shape_.width - whole));
  }

  /// Lane `i` of the result is the sum of the lanes of `vectors[i]`. Each round halves their number.
  Scalar sum_each(Scalars vectors) const {
    for (int64_t distance = lanes_ / 2; distance > 0; distance /= 2) {
      const Scalar is_low = b_.lanes_without_bit(distance);
      for (int64_t i = 0; i < distance; ++i) {
        const Scalar low = vectors[i], high = vectors[i + distance];
        vectors[i] = select(is_low, low, high) + b_.exchange(select(is_low, high, low), distance);
      }
    }
    return vectors[0];
  }

  void sum_columns(Scalar column, int64_t width) const {
    const auto add_row = [&](Scalar row, Scalars sums) {
      prefetch_after(row, column, width);
      const Scalar weight = b_.splat(b_.load(vector_, row)), at = row * shape_.stride + column;
      for (int64_t i = 0; i < width; i += lanes_) {
        sums[i / lanes_] = fma(weight, b_.load_vector(rows_, at + i, first_lanes(width - i)), sums[i / lanes_]);
      }
      return sums;
    };
    const Scalars sums = b_.fold(0, count_, 1, Scalars(divide_up(width, lanes_), b_.vector_of(0)), add_row);
    for (int64_t i = 0; i < width; i += lanes_) {
      b_.store_vector(result_, column + i, sums[i / lanes_], first_lanes(width - i));
    }
  }

  KernelBuilder& b_;
  CacheRows shape_;
  int64_t lanes_ = b_.lanes();
  Value* vector_ = b_.buffer("vector", DType::F32);
  Value* rows_ = b_.buffer("rows", shape_.dtype);
  Value* result_ = b_.buffer("result", DType::F32);
  Scalar count_ = b_.size(&CacheSizes::count);
  Scalar gap_ = b_.size(&CacheSizes::gap);
};

Microkernel on_rows(std::string_view name, const CacheRows& rows, void (CacheBuilder::*build)()) {
  return {.name = fmt::format("{}_{}_{}", name, rows.dtype, rows.width),
          .key = std::to_string(rows.stride),
          .build = [=](KernelBuilder& b) { (CacheBuilder(b, rows).*build)(); }};
}

}  // namespace

Microkernel scores_microkernel(const CacheRows& keys) { return on_rows("scores", keys, &CacheBuilder::build_scores); }

Microkernel weighted_sum_microkernel(const CacheRows& values) {
  return on_rows("weighted_sum", values, &CacheBuilder::build_weighted_sum);
}

}  // namespace pirogue::jit
