#include "executor/analysis/dependency_graph.h"

#include <map>
#include <queue>
#include <random>
#include <unordered_set>

#include "dialects/cf/ops.h"
#include "dialects/kernel/ops.h"
#include "executor/analysis/timeline.h"
#include "pir/walk.h"

namespace pirogue {
namespace {

/// For each buffer that an op touches, whether it writes it.
using Accesses = std::map<size_t, bool>;

void collect_accesses(const Operation& op, const BufferAssignment& buffers, Accesses& accesses) {
  const auto touch = [&](const Values& values, bool writes) {
    for (const Value* value : values) {
      if (const auto buffer = buffers.buffer_of(value)) accesses[*buffer] |= writes;
    }
  };
  touch(direct_reads(op), false);
  if (!op.has(Trait::View)) touch(op.results(), true);
  if (op.is(cf::kSetStateOp)) touch({op.operand(0)}, true);
  if (op.has(Trait::Sealed)) return;
  for (const auto& region : op.regions()) {
    for (const Operation& inner : *region) collect_accesses(inner, buffers, accesses);
    const Values& yielded = region->terminator().operands();
    touch(Values(yielded.end() - std::ssize(op.results()), yielded.end()), true);
  }
}

}  // namespace

class DependencyGraph::Builder {
 public:
  Builder(std::vector<Node>& nodes, const BufferAssignment* buffers) : nodes_(nodes), buffers_(buffers) {}

  void add(Operation& op) {
    node_ = node_of_[&op] = nodes_.size();
    nodes_.push_back({&op});
    std::unordered_set<const Value*> seen;
    const auto wait_for_values = [&](const Values& values, Reason reason) {
      for (const Value* value : values) {
        const auto producer = node_of_.find(value->producer());
        if (producer != node_of_.end() && seen.insert(value).second) wait_for({producer->second, reason, value});
      }
    };
    wait_for_values(direct_reads(op), Reason::Value);
    if (!op.has(Trait::Sealed)) wait_for_values(captured_values(op), Reason::Capture);
    if (buffers_) wait_for_buffers(op);

    if (commit_) wait_for({*commit_, Reason::Effect});
    if (op.is(kernel::kCommitOp)) {
      for (size_t earlier = 0; earlier < node_; ++earlier) {
        if (nodes_[earlier].successors.empty()) wait_for({earlier, Reason::Effect});
      }
      commit_ = node_;
    }
    if (has_effect(op)) {
      if (last_effect_) wait_for({*last_effect_, Reason::Effect});
      last_effect_ = node_;
    }
  }

 private:
  struct BufferState {
    std::optional<size_t> writer;
    std::vector<size_t> readers;
  };

  void wait_for(const Edge& edge) {
    std::vector<size_t>& successors = nodes_[edge.from].successors;
    if (!edge.value && !successors.empty() && successors.back() == node_) return;
    successors.push_back(node_);
    nodes_[node_].edges.push_back(edge);
  }

  // A reader waits for the last writer; a writer also for the readers since.
  void wait_for_buffers(const Operation& op) {
    Accesses accesses;
    collect_accesses(op, *buffers_, accesses);
    for (const auto& [buffer, writes] : accesses) {
      BufferState& state = states_[buffer];
      if (state.writer) wait_for({*state.writer, Reason::Buffer});
      if (!writes) {
        state.readers.push_back(node_);
        continue;
      }
      for (const size_t reader : state.readers) wait_for({reader, Reason::Buffer});
      state = {node_};
    }
  }

  std::vector<Node>& nodes_;
  const BufferAssignment* buffers_;
  std::unordered_map<const Operation*, size_t> node_of_;
  std::unordered_map<size_t, BufferState> states_;
  std::optional<size_t> last_effect_, commit_;
  size_t node_ = 0;
};

DependencyGraph::DependencyGraph(Block& block, const BufferAssignment* buffers) {
  Builder builder(nodes_, buffers);
  for (Operation& op : block) {
    if (!op.has(Trait::Constant)) builder.add(op);
  }
}

std::vector<size_t> DependencyGraph::order(std::optional<uint64_t> seed) const {
  std::mt19937_64 random(seed.value_or(0));
  using Ranked = std::pair<uint64_t, size_t>;
  std::priority_queue<Ranked, std::vector<Ranked>, std::greater<>> ready;
  const auto release = [&](size_t node) {
    ready.emplace(op(node).has(Trait::Terminator) ? UINT64_MAX : seed ? random() / 2 : node, node);
  };
  std::vector<size_t> waiting, ordered;
  for (size_t node = 0; node < size(); ++node) {
    if (waiting.emplace_back(edges_into(node).size()) == 0) release(node);
  }
  while (!ready.empty()) {
    ordered.push_back(ready.top().second);
    ready.pop();
    for (const size_t next : successors(ordered.back())) {
      if (--waiting[next] == 0) release(next);
    }
  }
  return ordered;
}

}  // namespace pirogue
