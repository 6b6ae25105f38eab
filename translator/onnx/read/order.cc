// ONNX requires topological order, but runtimes do not enforce it, so tools write nodes in any order.

#include "translator/onnx/read/order.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "support/text.h"

namespace pirogue::onnx::reading {
namespace {

struct Read {
  const std::string* name;
  /// A later node of the reading subgraph also defines this name.
  bool may_be_inner = false;
};
using Reads = std::vector<Read>;
using Names = std::unordered_set<std::string_view>;

Names given_names(const Graph& graph) {
  Names names;
  for (const Port& port : graph.inputs) names.insert(port.name);
  for (const auto& [name, tensor] : graph.initializers) names.insert(name);
  return names;
}

Reads reads_of(const Node& node);

void add_outer_reads(const Graph& graph, Reads& reads) {
  Names earlier = given_names(graph), all;
  for (const Node& node : graph.nodes) all.insert(node.outputs.begin(), node.outputs.end());
  for (const Node& node : graph.nodes) {
    for (const auto& [name, may_be_inner] : reads_of(node)) {
      if (!earlier.contains(*name)) reads.push_back({name, may_be_inner || all.contains(*name)});
    }
    earlier.insert(node.outputs.begin(), node.outputs.end());
  }
  for (const Port& port : graph.outputs) {
    if (!earlier.contains(port.name)) reads.push_back({&port.name});
  }
}

/// The node's inputs, and the outer names that its subgraphs capture.
Reads reads_of(const Node& node) {
  Reads reads;
  for (const std::string& name : node.inputs) {
    if (!name.empty()) reads.push_back({&name});
  }
  for (const Attr& attr : node.attrs) {
    if (attr.graph) add_outer_reads(*attr.graph, reads);
  }
  return reads;
}

class Sorter {
 public:
  Sorter(const Graph& graph, const std::function<bool(const std::string&)>& is_outer)
      : graph_(graph), vertices_(graph.nodes.size()) {
    for (size_t i = 0; i < vertices_.size(); ++i) {
      for (const std::string& name : graph.nodes[i].outputs) {
        if (!name.empty()) writers_[name].push_back(i);
      }
    }
    const Names given = given_names(graph);
    for (size_t i = 0; i < vertices_.size(); ++i) {
      for (const auto& [name, may_be_inner] : reads_of(graph.nodes[i])) {
        const std::vector<size_t>& writers = writers_[*name];
        const auto later = std::ranges::lower_bound(writers, i);
        if (later != writers.begin()) {
          vertices_[i].sources.push_back(*std::prev(later));
        } else if (later == writers.end() || may_be_inner || given.contains(*name) || is_outer(*name)) {
          vertices_[i].names.push_back(*name);
        } else {
          vertices_[i].sources.push_back(*later);
        }
      }
    }
  }

  void require(std::string_view name) {
    if (writers_[name].empty()) {
      needs_.names.insert(name);
      return;
    }
    for (std::vector<size_t> waiting = {writers_[name].back()}; !waiting.empty();) {
      Vertex& vertex = vertices_[waiting.back()];
      waiting.pop_back();
      if (std::exchange(vertex.state, State::Needed) == State::Needed) continue;
      needs_.names.insert(vertex.names.begin(), vertex.names.end());
      waiting.insert(waiting.end(), vertex.sources.begin(), vertex.sources.end());
    }
  }

  Needs sorted() && {
    for (size_t i = 0; i < vertices_.size(); ++i) {
      if (vertices_[i].state == State::Needed) emit(i);
    }
    if (std::ranges::is_sorted(needs_.nodes)) return std::move(needs_);
    // If a name is defined twice, only the file's order says which definition is meant.
    for (const auto& [name, writers] : writers_) {
      if (writers.size() > 1) fail("the nodes are out of order, and several give {}", quote(name));
    }
    return std::move(needs_);
  }

 private:
  enum class State : uint8_t { Unneeded, Needed, Entered, Emitted };
  struct Vertex {
    std::vector<size_t> sources;
    std::vector<std::string_view> names;
    State state = State::Unneeded;
  };

  // Iterative depth-first search, since a chain may be as long as the graph.
  void emit(size_t first) {
    for (std::vector<size_t> path = {first}; !path.empty();) {
      Vertex& vertex = vertices_[path.back()];
      vertex.state = State::Entered;
      if (vertex.sources.empty()) {
        vertex.state = State::Emitted;
        needs_.nodes.push_back(&graph_.nodes[path.back()]);
        path.pop_back();
        continue;
      }
      const size_t next = vertex.sources.back();
      vertex.sources.pop_back();
      if (vertices_[next].state == State::Entered) {
        fail("the nodes form a cycle through {}", graph_.nodes[next].describe());
      }
      if (vertices_[next].state == State::Needed) path.push_back(next);
    }
  }

  const Graph& graph_;
  std::vector<Vertex> vertices_;
  std::unordered_map<std::string_view, std::vector<size_t>> writers_;
  Needs needs_;
};

}  // namespace

Needs needs_of(const Graph& graph, const Strings& fetched, const std::function<bool(const std::string&)>& is_outer) {
  Sorter sorter(graph, is_outer);
  for (const Port& port : graph.outputs) sorter.require(port.name);
  for (const std::string& name : fetched) sorter.require(name);
  return std::move(sorter).sorted();
}

}  // namespace pirogue::onnx::reading
