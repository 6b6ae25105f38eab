#include "executor/analysis/dependency_graph.h"

#include <boost/graph/adjacency_list.hpp>
#include <boost/range/iterator_range.hpp>
#include <map>
#include <queue>
#include <random>
#include <set>

#include "dialects/cf/ops.h"
#include "dialects/kernel/ops.h"
#include "executor/analysis/timeline.h"
#include "pir/walk.h"

namespace pirogue {
namespace {

using Reason = DependencyGraph::Reason;

struct Why {
  Reason reason;
  const Value* value;
};

using Adjacency = boost::adjacency_list<boost::vecS, boost::vecS, boost::bidirectionalS, const Operation*, Why>;
using Node = Adjacency::vertex_descriptor;

/// For each buffer that an op touches, whether it writes it.
using Accesses = std::map<size_t, bool>;

void collect_accesses(const Operation& op, const MemoryPlan& plan, Accesses& accesses) {
  const auto touch = [&](const Values& values, bool writes) {
    for (const Value* value : values) {
      if (const auto buffer = plan.buffer_of(value)) accesses[*buffer] |= writes;
    }
  };
  touch(direct_reads(op), false);
  if (!op.has(Trait::View)) touch(op.results(), true);
  if (op.is(cf::kSetStateOp)) touch({op.operand(0)}, true);
  if (op.has(Trait::Sealed)) return;
  for (const auto& region : op.regions()) {
    for (const Operation& inner : *region) collect_accesses(inner, plan, accesses);
    const Values& yielded = region->terminator().operands();
    touch(Values(yielded.end() - std::ssize(op.results()), yielded.end()), true);
  }
}

class GraphBuilder {
 public:
  GraphBuilder(Adjacency& graph, const MemoryPlan* plan) : graph_(graph), plan_(plan) {}

  void add(const Operation& op) {
    node_ = nodes_[&op] = boost::add_vertex(&op, graph_);
    waits_for_.clear();
    std::set<const Value*> seen;
    const auto wait_for_values = [&](const Values& values, Reason reason) {
      for (const Value* value : values) {
        const auto producer = nodes_.find(value->producer());
        if (producer != nodes_.end() && seen.insert(value).second) wait_for(producer->second, {reason, value});
      }
    };
    wait_for_values(direct_reads(op), Reason::Value);
    wait_for_values(captured_values(op), Reason::Capture);
    if (plan_) wait_for_buffers(op);
    if (commit_) wait_for(*commit_, {Reason::Effect});
    if (op.is(kernel::kCommitOp)) {
      for (Node earlier = 0; earlier < node_; ++earlier) {
        if (boost::out_degree(earlier, graph_) == 0) wait_for(earlier, {Reason::Effect});
      }
      commit_ = node_;
    }
    if (has_effect(op)) {
      if (last_effect_) wait_for(*last_effect_, {Reason::Effect});
      last_effect_ = node_;
    }
  }

 private:
  struct BufferState {
    std::optional<Node> writer;
    std::vector<Node> readers;
  };

  void wait_for(Node earlier, const Why& why) {
    if (waits_for_.insert(earlier).second || why.value) boost::add_edge(earlier, node_, why, graph_);
  }

  // A reader waits for the last writer; a writer also for the readers since.
  void wait_for_buffers(const Operation& op) {
    Accesses accesses;
    collect_accesses(op, *plan_, accesses);
    for (const auto& [buffer, writes] : accesses) {
      BufferState& state = buffers_[buffer];
      if (state.writer) wait_for(*state.writer, {Reason::Buffer});
      if (!writes) {
        state.readers.push_back(node_);
        continue;
      }
      for (const Node reader : state.readers) wait_for(reader, {Reason::Buffer});
      state = {node_};
    }
  }

  Adjacency& graph_;
  const MemoryPlan* plan_;
  std::unordered_map<const Operation*, Node> nodes_;
  std::unordered_map<size_t, BufferState> buffers_;
  std::optional<Node> last_effect_, commit_;
  Node node_ = 0;
  std::set<Node> waits_for_;
};

}  // namespace

struct DependencyGraph::Graph : Adjacency {};

DependencyGraph::DependencyGraph(const Block& block, const MemoryPlan* plan) : graph_(std::make_unique<Graph>()) {
  GraphBuilder builder(*graph_, plan);
  for (const Operation& op : block) {
    if (!op.has(Trait::Constant)) builder.add(op);
  }
}

DependencyGraph::~DependencyGraph() = default;

std::vector<DependencyGraph::Edge> DependencyGraph::edges() const {
  const Adjacency& graph = *graph_;
  std::vector<Edge> all;
  for (const auto edge : boost::make_iterator_range(boost::edges(graph))) {
    all.push_back(
        {graph[boost::source(edge, graph)], graph[boost::target(edge, graph)], graph[edge].reason, graph[edge].value});
  }
  return all;
}

std::vector<const Operation*> DependencyGraph::order(std::optional<uint64_t> seed) const {
  const Adjacency& graph = *graph_;
  std::mt19937_64 random(seed.value_or(0));
  using Ranked = std::pair<uint64_t, Node>;
  std::priority_queue<Ranked, std::vector<Ranked>, std::greater<>> ready;
  const auto release = [&](Node node) {
    ready.emplace(graph[node]->has(Trait::Terminator) ? UINT64_MAX : seed ? random() / 2 : node, node);
  };

  std::vector<size_t> waiting;
  for (const Node node : boost::make_iterator_range(boost::vertices(graph))) {
    if (waiting.emplace_back(boost::in_degree(node, graph)) == 0) release(node);
  }
  std::vector<const Operation*> ordered;
  while (!ready.empty()) {
    const Node node = ready.top().second;
    ready.pop();
    ordered.push_back(graph[node]);
    for (const Node next : boost::make_iterator_range(boost::adjacent_vertices(node, graph))) {
      if (--waiting[next] == 0) release(next);
    }
  }
  return ordered;
}

}  // namespace pirogue
