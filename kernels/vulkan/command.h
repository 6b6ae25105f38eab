#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace pirogue::vulkan {

struct Pipeline;

/// A range of memory that a command uses.
struct Access {
  const void* address;
  size_t bytes;
  bool is_written;

  auto operator<=>(const Access&) const = default;
};

/// A dispatch, with one binding per access. Without a pipeline, a `Copy` from the first access to the second.
struct Command {
  const Pipeline* pipeline;
  std::vector<Access> accesses;
  std::vector<int32_t> push_constants;
  int64_t groups = 0;
  size_t rows = 1, pitch = 0;

  auto operator<=>(const Command&) const = default;
};

/// Sorts commands into the levels of their dependency graph, whose edges are memory hazards. The commands of one level
/// may run concurrently; a barrier separates levels.
std::vector<std::vector<const Command*>> levels_of(const std::vector<Command>& commands);

}  // namespace pirogue::vulkan
