#pragma once

#include <unordered_set>

#include "translator/onnx/read/graph.h"

namespace pirogue::onnx::reading {

/// The live part of a graph.
struct Needs {
  /// In topological order, and otherwise in the file's order.
  std::vector<const Node*> nodes;
  /// The names that are read, and that no node defines.
  std::unordered_set<std::string_view> names;
};

/// What the graph's outputs and `fetched` depend on. `is_outer` says whether a name is defined outside the graph. Fails
/// on a cycle.
Needs needs_of(const Graph& graph, const Strings& fetched, const std::function<bool(const std::string&)>& is_outer);

}  // namespace pirogue::onnx::reading
