#pragma once

#include <unordered_set>

#include "translator/onnx/read/graph.h"

namespace pirogue::onnx::reading {

/// What the outputs of a graph need of it.
struct Needs {
  /// Each after those that it reads from, and otherwise as the file lists them.
  std::vector<const Node*> nodes;
  /// The names that are read, and that no node gives.
  std::unordered_set<std::string_view> names;
};

/// For the graph's own outputs, and `fetched`. `is_outer` says whether a name has a value before any node runs. Fails
/// if the nodes form a cycle.
Needs needs_of(const Graph& graph, const Strings& fetched, const std::function<bool(const std::string&)>& is_outer);

}  // namespace pirogue::onnx::reading
