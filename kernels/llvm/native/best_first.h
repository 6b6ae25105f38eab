#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace pirogue::jit {

/// An element's index, and an integer that is lower for a better element.
struct Ranked {
  uint64_t key;
  int64_t index;
};

/// The scratch memory of `best_first`.
size_t best_first_bytes(int64_t size, int64_t k);

/// The `k` largest or smallest of `x`, in order, in `scratch`. NaN is largest, and equals keep their order. With
/// `above`, only greater elements count, so there may be fewer. `k` is positive.
///
/// It reads `x` once, and skips the blocks with nothing that beats the k-th best so far. What is left is radix-sorted.
template <class T>
std::span<const Ranked> best_first(std::span<const T> x, int64_t k, bool largest, void* scratch,
                                   std::optional<T> above = {});

}  // namespace pirogue::jit
