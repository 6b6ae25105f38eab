#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "kernels/cuda/runtime.h"

namespace pirogue::cuda {

using Words = std::vector<int64_t>;

/// Work that can be launched on a stream, or captured from it. Its behaviour depends only on its arguments.
class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  virtual void launch(cudaStream_t stream, const Words& words) const = 0;
};

/// A task and its arguments. Equal commands do the same work, so they can share a captured graph.
struct Command {
  /// Null for a branch or a loop, whose arguments are a `Flow`.
  std::shared_ptr<const Task> task;
  Words words;
  std::vector<std::vector<Command>> regions;

  bool operator==(const Command&) const = default;
};
using Commands = std::vector<Command>;

template <class Plain>
void append_words(Words& words, const Plain& plain) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): it may be a pointer
  const auto own = std::bit_cast<std::array<int64_t, sizeof(Plain) / sizeof(int64_t)>>(plain);
  std::ranges::copy(own, std::back_inserter(words));
}

/// Packs pointers, integers and structs of them into consecutive 64-bit words.
template <class... Plain>
Words words_of(const Plain&... plain) {
  Words words;
  (append_words(words, plain), ...);
  return words;
}

template <class Plain>
Plain from_words(const Words& words) {
  Plain plain;
  std::memcpy(static_cast<void*>(&plain), words.data(), sizeof plain);
  return plain;
}

}  // namespace pirogue::cuda
