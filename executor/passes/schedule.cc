#include "executor/passes/schedule.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "dialects/kernel/kernel.h"
#include "dialects/kernel/ops.h"
#include "dialects/kernel/residence.h"
#include "dialects/tensor/ops.h"
#include "executor/analysis/dependency_graph.h"
#include "executor/analysis/timeline.h"
#include "executor/runtime/plan.h"
#include "pir/walk.h"

namespace pirogue {
namespace {

using Order = std::vector<size_t>;

/// How many nodes ahead a scheduler looks, which keeps its time linear.
constexpr size_t kLookahead = 32;

/// No op moves across one of these. Sinking a use past an in-place write of its buffer would force a copy.
bool is_barrier(Operation& op) {
  return op.has(Trait::Terminator | Trait::Branch | Trait::Loop) || in_place_update(op) || has_effect(op);
}

/// Calls `visit(first, last)` for each run of nodes between two barriers.
void for_each_segment(const DependencyGraph& graph, const std::function<void(size_t, size_t)>& visit) {
  for (size_t first = 0, last = 0; last < graph.size(); ++last) {
    if (!is_barrier(graph.op(last))) continue;
    if (last - first > 1) visit(first, last);
    // After it, one kernel may write over what another reads.
    if (graph.op(last).is(kernel::kCommitOp)) return;
    first = last + 1;
  }
}

/// Puts the ops in `order` before the barrier `last`. Constants stay behind, and so still come before their uses.
void reorder(const DependencyGraph& graph, const Order& order, size_t last) {
  for (const size_t node : order) graph.op(node).move_before(graph.op(last));
}

/// Follows the bytes that are live while the nodes of a segment run.
class LiveBytes {
 public:
  LiveBytes(const DependencyGraph& graph, size_t first, size_t last) : first_(first), nodes_(last - first) {
    std::unordered_map<const Value*, size_t> indices;
    for (size_t node = first; node < last; ++node) {
      const Operation& op = graph.op(node);
      for (Value* read : direct_reads(op)) {
        const Value* owner = owner_of(read);
        if (!owner->producer() || owner->producer()->has(Trait::Constant)) continue;
        const auto [entry, is_new] = indices.emplace(owner, values_.size());
        if (is_new) values_.push_back({typical_bytes(owner->type()), is_used_from(*owner, graph.op(last))});
        if (std::ranges::count(nodes_[node - first].reads, entry->second) > 0) continue;
        nodes_[node - first].reads.push_back(entry->second);
        ++values_[entry->second].readers;
      }
      for (const Value* result : op.has(Trait::View) ? Values() : op.results()) {
        nodes_[node - first].allocates += typical_bytes(result->type());
      }
    }
  }

  /// By how much running `node` now would change what is live after it.
  double growth(size_t node) const {
    double bytes = nodes_[node - first_].allocates;
    for (const size_t read : nodes_[node - first_].reads) bytes -= values_[read].readers == 1 ? values_[read].bytes : 0;
    return bytes;
  }

  void run(size_t node) {
    peak_ = std::max(peak_, live_ + nodes_[node - first_].allocates);
    live_ += growth(node);
    for (const size_t read : nodes_[node - first_].reads) --values_[read].readers;
  }

  /// Over what was live as the segment began.
  double peak_of(const Order& order) const {
    LiveBytes run = *this;
    for (const size_t node : order) run.run(node);
    return run.peak_;
  }

 private:
  struct Tracked {
    double bytes;
    /// Those still to run. One that comes after the segment never does.
    int64_t readers;
  };
  struct Node {
    double allocates = 0;
    std::vector<size_t> reads;
  };

  static bool is_used_from(const Value& value, const Operation& barrier) {
    if (value.block() != &barrier.block()) return true;
    return std::ranges::any_of(value.uses(), [&](const Use& use) {
      return !barrier.block().ancestor_of(*use.user)->is_before(barrier) ||
             (use.user->has(Trait::View) && use.index == 0 && is_used_from(*use.user->result(), barrier));
    });
  }

  size_t first_;
  std::vector<Node> nodes_;
  std::vector<Tracked> values_;
  double live_ = 0, peak_ = 0;
};

/// List scheduling: of the nodes that are ready, the one that frees the most goes next, or else the first.
Order greedy_order(const DependencyGraph& graph, size_t first, size_t last, LiveBytes live) {
  const auto is_inside = [&](const DependencyGraph::Edge& edge) { return edge.from >= first; };
  std::vector<int64_t> waiting;
  std::set<size_t> ready;
  for (size_t node = first; node < last; ++node) {
    if (waiting.emplace_back(std::ranges::count_if(graph.edges_into(node), is_inside)) == 0) ready.insert(node);
  }
  Order order;
  while (!ready.empty()) {
    const auto end = std::next(ready.begin(), static_cast<ptrdiff_t>(std::min(ready.size(), kLookahead)));
    const auto best =
        std::ranges::min_element(ready.begin(), end, {}, [&](size_t node) { return std::min(live.growth(node), 0.0); });
    live.run(order.emplace_back(ready.extract(best).value()));
    for (const size_t next : graph.successors(order.back())) {
      if (next < last && --waiting[next - first] == 0) ready.insert(next);
    }
  }
  return order;
}

/// Each node just before its first consumer needs it, which finishes one branch of the graph before it begins another.
Order depth_first_order(const DependencyGraph& graph, size_t first, size_t last) {
  Order order;
  std::vector<bool> is_visited(last - first);
  std::vector<std::pair<size_t, size_t>> stack;  // a node, and its next edge
  for (size_t sink = first; sink < last; ++sink) {
    if (std::ranges::any_of(graph.successors(sink), [&](size_t next) { return next < last; })) continue;
    for (stack.emplace_back(sink, 0); !stack.empty();) {
      const auto [node, edge] = stack.back();
      if (edge == graph.edges_into(node).size()) {
        order.push_back(node);
        stack.pop_back();
        continue;
      }
      ++stack.back().second;
      const size_t from = graph.edges_into(node)[edge].from;
      if (from < first || is_visited[from - first]) continue;
      is_visited[from - first] = true;
      stack.emplace_back(from, 0);
    }
  }
  return order;
}

/// Forms the waves of one segment.
class WaveBuilder {
 public:
  WaveBuilder(const DependencyGraph& graph, size_t first, size_t last, const std::string& fallback)
      : graph_(graph), first_(first), last_(last), is_placed_(last - first) {
    for (size_t node = first; node < last; ++node) costs_.push_back(cost_of(graph.op(node), fallback));
  }

  /// Empty if no two kernels can overlap.
  Order build() && {
    bool has_waves = false;
    for (size_t node = first_; node < last_; ++node) {
      if (is_placed(node)) continue;
      Order wave = {node};
      const size_t end = leaves_cores(node) ? std::min(last_, node + kLookahead) : node;
      for (size_t other = node + 1; other < end && wave.size() < runtime::kMaxLanes; ++other) {
        if (!leaves_cores(other) || is_placed(other) || !can_start(other, cost(node) == Cost::OneCore)) continue;
        place_prerequisites(other);
        wave.push_back(other);
      }
      for (size_t lane = 0; lane < wave.size(); ++lane) {
        if (lane > 0) graph_.op(wave[lane]).set_attr(kLaneAttr, static_cast<int64_t>(lane));
        place(wave[lane]);
      }
      has_waves |= wave.size() > 1;
    }
    return has_waves ? std::move(order_) : Order();
  }

 private:
  enum class Cost : uint8_t { Trivial, OneCore, PartOfTheCores, AllCores };

  static Cost cost_of(const Operation& op, const std::string& fallback) {
    // With fewer elements, a kernel ends before another thread could start it.
    constexpr int64_t kMinElements = 1024;
    // A few tens of microseconds on one core, of which sharing it between threads loses a good part.
    constexpr int64_t kMaxOperations = 1 << 22;
    if (op.has(Trait::View)) return Cost::Trivial;
    if (!op.is(kernel::kCallOp) || kernel::runs_on_device(op)) return Cost::AllCores;
    const auto is_below = [](const Value* value, int64_t elements) {
      return value->type().has_rank() && provably_less(product(value->type().dims()), elements);
    };
    const auto is_tiny = [&](const Value* value) { return is_below(value, kMinElements); };
    // An op whose elements inference knows reads only shapes.
    if (op.result()->facts().elements ||
        (std::ranges::all_of(direct_reads(op), is_tiny) && std::ranges::all_of(op.results(), is_tiny))) {
      return Cost::Trivial;
    }
    // Most of the fallback's kernels use one thread, and a recurrence is a chain of small steps.
    const std::vector<const Operation*> ops = kernel::ops_of(op);
    if (op.attr(kBackendAttr) == fallback || ops[0]->is(tensor::kRecurrentOp)) return Cost::OneCore;

    Dim operations = 0;
    for (const Operation* each : ops) {
      const auto has_shape = [](const Value* value) { return value->type().static_shape().has_value(); };
      if (!std::ranges::all_of(each->operands(), has_shape) || !has_shape(each->result())) return Cost::AllCores;
      const Type &left = each->operand(0)->type(), &result = each->result()->type();
      const auto multiplications = each->def().multiplications;
      operations = operations + (multiplications ? multiplications(*each, left, each->operand(1)->type(), result)
                                                 : max(product(left.dims()), product(result.dims())));
    }
    return provably_less(operations, kMaxOperations) ? Cost::PartOfTheCores : Cost::AllCores;
  }

  Cost cost(size_t node) const { return costs_[node - first_]; }
  bool leaves_cores(size_t node) const { return cost(node) == Cost::OneCore || cost(node) == Cost::PartOfTheCores; }
  bool is_placed(size_t node) const { return node < first_ || is_placed_[node - first_]; }

  void place(size_t node) {
    is_placed_[node - first_] = true;
    order_.push_back(node);
  }

  /// Whether all that `node` waits for is placed, or can be hoisted. A large kernel's result then lives longer, which
  /// is worth it only to keep a whole core from idling.
  bool can_start(size_t node, bool hoists_large, int depth = 0) const {
    constexpr int kMaxDepth = 4;
    return std::ranges::all_of(graph_.edges_into(node), [&](const DependencyGraph::Edge& edge) {
      if (is_placed(edge.from)) return true;
      const bool may_hoist = cost(edge.from) == Cost::Trivial || (hoists_large && cost(edge.from) == Cost::AllCores);
      return may_hoist && depth < kMaxDepth && can_start(edge.from, hoists_large, depth + 1);
    });
  }

  void place_prerequisites(size_t node) {
    for (const DependencyGraph::Edge& edge : graph_.edges_into(node)) {
      if (is_placed(edge.from)) continue;
      place_prerequisites(edge.from);
      place(edge.from);
    }
  }

  const DependencyGraph& graph_;
  size_t first_, last_;
  std::vector<Cost> costs_;
  std::vector<bool> is_placed_;
  Order order_;
};

}  // namespace

void schedule_for_memory(Program& program) {
  for_each_open_block(program.body(), [&](Block& block) {
    const DependencyGraph graph(block, nullptr);
    for_each_segment(graph, [&](size_t first, size_t last) {
      // The model's own order is good for the caches, so another must be clearly better.
      constexpr double kRequiredGain = 0.97;
      const LiveBytes live(graph, first, last);
      Order best(last - first);
      std::iota(best.begin(), best.end(), first);
      double bound = live.peak_of(best) * kRequiredGain;
      for (const Order& order : {greedy_order(graph, first, last, live), depth_first_order(graph, first, last)}) {
        if (const double peak = live.peak_of(order); peak < bound) std::tie(best, bound) = std::pair(order, peak);
      }
      if (!std::ranges::is_sorted(best)) reorder(graph, best, last);
    });
  });
}

void group_side_by_side(Program& program, const KernelRegistry& registry) {
  for_each_open_block(program.body(), [&](Block& block) {
    const DependencyGraph graph(block, nullptr);
    for_each_segment(graph, [&](size_t first, size_t last) {
      reorder(graph, WaveBuilder(graph, first, last, registry.fallback()).build(), last);
    });
  });
}

}  // namespace pirogue
