#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "tests/simulator/calls.h"

namespace pirogue::simulator {

/// A unit of device work. It faults by throwing a `Refusal`.
using Work = std::function<void()>;

struct Condition;
struct Graph;

/// Either work, or a condition with its bodies.
struct Node {
  std::vector<cudaGraphNode_t> dependencies;
  Work work;
  std::shared_ptr<Condition> condition;
  bool is_loop = false;
  std::vector<cudaGraph_t> bodies;
};

struct Graph {
  static constexpr cudaError_t kBadHandle = cudaErrorInvalidValue;

  cudaGraph_t handle() { return reinterpret_cast<cudaGraph_t>(this); }
  cudaGraphNode_t add(Node node);
  /// Refuses nodes that belong to another graph, or come twice.
  std::vector<cudaGraphNode_t> own_nodes(const cudaGraphNode_t* handles, size_t count) const;
  /// Invalidates the handles of the graph and its bodies.
  void destroy_handles();

  std::deque<Node> nodes;
  std::map<cudaGraphConditionalHandle, std::shared_ptr<Condition>> conditions;
  /// Set if this is the body of a conditional node.
  Graph* parent = nullptr;
  /// Set by an error during its capture.
  bool is_invalidated = false;
};

/// For cudaGraphSetConditional. False unless the handle belongs to the graph that is running.
bool set_condition(cudaGraphConditionalHandle handle, unsigned value);

}  // namespace pirogue::simulator
