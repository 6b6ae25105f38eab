#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "executor/analysis/buffer_assignment.h"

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
    size_t from;
    Reason reason;
    const Value* value;  ///< Null for a buffer or an effect.
  };

  /// Without `buffers` there are no buffer edges.
  DependencyGraph(Block& block, const BufferAssignment* buffers);

  /// Nodes are numbered in program order.
  size_t size() const { return nodes_.size(); }
  Operation& op(size_t node) const { return *nodes_[node].op; }
  const std::vector<Edge>& edges_into(size_t node) const { return nodes_[node].edges; }
  /// Once for each edge.
  const std::vector<size_t>& successors(size_t node) const { return nodes_[node].successors; }

  /// Every node, each after those that it waits for: in program order, or with a seed in a random one.
  /// The terminator is last.
  std::vector<size_t> order(std::optional<uint64_t> seed = std::nullopt) const;

 private:
  class Builder;
  struct Node {
    Operation* op;
    std::vector<Edge> edges;
    std::vector<size_t> successors;
  };

  std::vector<Node> nodes_;
};

}  // namespace pirogue
