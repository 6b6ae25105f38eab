#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "executor/passes/bufferize.h"

namespace pirogue {

/// Which ops of one block must wait for which. An op with regions is one node, and stands for all that is in them.
/// Constants are no nodes.
class DependencyGraph {
 public:
  enum class Reason : uint8_t {
    Value,    ///< An operand: one edge for each result that is read.
    Capture,  ///< A value that a region reads.
    Buffer,   ///< Memory that is written again.
    Effect,
  };
  struct Edge {
    const Operation *from, *to;
    Reason reason;
    const Value* value;  ///< Null for a buffer or an effect.
  };

  /// Without a plan there are no buffer edges.
  DependencyGraph(const Block& block, const MemoryPlan* plan);
  DependencyGraph(const DependencyGraph&) = delete;
  DependencyGraph& operator=(const DependencyGraph&) = delete;
  ~DependencyGraph();

  std::vector<Edge> edges() const;
  /// Every node, each after those that it waits for: in program order, or with a seed in a random one.
  /// The terminator is last.
  std::vector<const Operation*> order(std::optional<uint64_t> seed = std::nullopt) const;

 private:
  struct Graph;
  std::unique_ptr<Graph> graph_;
};

}  // namespace pirogue
