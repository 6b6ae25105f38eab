#include "kernels/llvm/native/best_first.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>

#include "support/limits.h"

namespace pirogue::jit {
namespace {

constexpr int64_t kBlock = 32;

/// Enough spare candidates that discarding them costs little for each.
int64_t capacity_for(int64_t size, int64_t k) { return std::min(size, 2 * k + 4 * kBlock); }

/// Ascends with `x`. Both zeros have one key, and NaN the highest.
template <class T>
uint64_t ascending_key(T x) {
  constexpr uint64_t kZero = uint64_t{1} << 63;
  if constexpr (std::is_integral_v<T>) {
    return kZero + static_cast<uint64_t>(int64_t{x});
  } else {
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    const uint64_t magnitude = std::isnan(x) ? Bits(-1) >> 1 : std::bit_cast<Bits>(std::abs(x));
    return x < 0 ? kZero - magnitude : kZero + magnitude;
  }
}

constexpr auto kIsAhead = [](const Ranked& a, const Ranked& b) {
  return a.key < b.key || (a.key == b.key && a.index < b.index);
};

/// Whether an element of a block is NaN, or is beyond `bar`.
template <class T>
bool may_beat(const T* block, T bar, bool largest) {
  int no_better = 0;
  const auto count = [&](auto is_no_better) {
#pragma omp simd reduction(+ : no_better)
    for (int64_t i = 0; i < kBlock; ++i) no_better += is_no_better(block[i], bar);
  };
  largest ? count(std::less_equal<T>()) : count(std::greater_equal<T>());
  return no_better < kBlock;
}

/// Leaves the best `k` at the front, in the order that they have. Gives the worst of them.
Ranked keep_best(std::span<Ranked> items, int64_t k, Ranked* spare) {
  poll_limits();
  std::nth_element(spare, spare + k - 1, std::ranges::copy(items, spare).out, kIsAhead);
  const Ranked worst = spare[k - 1];
  Ranked* kept = items.data();
  for (const Ranked item : items) {
    *kept = item;
    kept += !kIsAhead(worst, item);
  }
  return worst;
}

/// The indices of `items` ascend. Gives `items` or `spare`, whichever holds the result.
std::span<Ranked> sorted(std::span<Ranked> items, std::span<Ranked> spare) {
  constexpr size_t kDigitBits = 8, kDigits = 1 << kDigitBits, kMinRadixSorted = 64;
  if (items.size() < kMinRadixSorted) {
    std::ranges::sort(items, kIsAhead);
    return items;
  }
  const auto [low, high] = std::ranges::minmax(items, {}, &Ranked::key);
  for (size_t shift = 0; std::cmp_less(shift, std::bit_width(high.key - low.key)); shift += kDigitBits) {
    poll_limits();
    const auto digit = [shift, base = low.key](const Ranked& item) { return ((item.key - base) >> shift) % kDigits; };
    std::array<size_t, kDigits> starts{};
    for (const Ranked& item : items) ++starts[digit(item)];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), size_t{0});
    for (const Ranked& item : items) spare[starts[digit(item)]++] = item;
    std::swap(items, spare);
  }
  return items;
}

}  // namespace

size_t best_first_bytes(int64_t size, int64_t k) { return 2 * capacity_for(size, k) * sizeof(Ranked); }

template <class T>
std::span<const Ranked> best_first(std::span<const T> x, int64_t k, bool largest, void* scratch,
                                   std::optional<T> above) {
  const int64_t size = std::ssize(x), capacity = capacity_for(size, k);
  Ranked *items = static_cast<Ranked*>(scratch), *spare = items + capacity;
  int64_t count = 0;
  std::optional<T> bar = above;
  Ranked worst = {std::numeric_limits<uint64_t>::max(), size};
  const auto discard = [&] {
    worst = keep_best({items, items + std::exchange(count, k)}, k, spare);
    bar = x[worst.index];
  };
  Poller poll;
  for (int64_t first = 0; first < size; first += kBlock) {
    poll();
    if (bar && first + kBlock <= size && !may_beat(&x[first], *bar, largest)) continue;
    for (int64_t i = first; i < std::min(first + kBlock, size); ++i) {
      if (count == capacity) discard();
      const uint64_t key = ascending_key(x[i]);
      items[count] = {largest ? ~key : key, i};
      count += kIsAhead(items[count], worst) && (!above || x[i] > *above);
    }
  }
  if (count > k) discard();
  return sorted({items, items + count}, {spare, spare + count});
}

template std::span<const Ranked> best_first(std::span<const float>, int64_t, bool, void*, std::optional<float>);
template std::span<const Ranked> best_first(std::span<const double>, int64_t, bool, void*, std::optional<double>);
template std::span<const Ranked> best_first(std::span<const int64_t>, int64_t, bool, void*, std::optional<int64_t>);

}  // namespace pirogue::jit
