#include "executor/passes/schedule.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "dialects/kernel/kernel.h"
#include "dialects/kernel/ops.h"
#include "dialects/kernel/residence.h"
#include "dialects/tensor/ops.h"
#include "executor/analysis/buffer_pool.h"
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

/// Calls `visit(graph, first, last)` for each run of nodes between two barriers, in each open block.
void for_each_segment(Program& program, const std::function<void(const DependencyGraph&, size_t, size_t)>& visit) {
  for_each_open_block(program.body(), [&](Block& block) {
    const DependencyGraph graph(block, nullptr);
    for (size_t first = 0, last = 0; last < graph.size(); ++last) {
      if (!is_barrier(graph.op(last))) continue;
      if (last - first > 1) visit(graph, first, last);
      // After it, one kernel may write over what another reads.
      if (graph.op(last).is(kernel::kCommitOp)) return;
      first = last + 1;
    }
  });
}

/// Puts the ops in `order` before the barrier `last`. Constants stay behind, and so still come before their uses.
void reorder(const DependencyGraph& graph, const Order& order, size_t last) {
  for (const size_t node : order) graph.op(node).move_before(graph.op(last));
}

/// Follows the values that are live while the nodes of a segment run.
class Liveness {
 public:
  Liveness(const DependencyGraph& graph, size_t first, size_t last) : first_(first), nodes_(last - first) {
    std::unordered_map<const Value*, size_t> indices;
    const auto index_of = [&](const Value* value) {
      const auto [entry, is_new] = indices.emplace(value, values_.size());
      if (is_new) values_.push_back({typical_bytes(value->type()), is_used_from(*value, graph.op(last))});
      return entry->second;
    };
    for (size_t node = first; node < last; ++node) {
      const Operation& op = graph.op(node);
      auto& [reads, writes] = nodes_[node - first];
      for (Value* read : direct_reads(op)) {
        const Value* owner = owner_of(read);
        if (!owner->producer() || owner->producer()->has(Trait::Constant)) continue;
        if (const size_t index = index_of(owner); std::ranges::count(reads, index) == 0) {
          ++values_[reads.emplace_back(index)].readers;
        }
      }
      for (const Value* result : op.has(Trait::View) ? Values() : op.results()) writes.push_back(index_of(result));
    }
  }

  /// By how much running `node` now would change the bytes that are live after it.
  double growth(size_t node) const {
    const auto& [reads, writes] = nodes_[node - first_];
    double bytes = 0;
    for (const size_t write : writes) bytes += values_[write].bytes;
    for (const size_t read : reads) bytes -= values_[read].readers == 1 ? values_[read].bytes : 0;
    return bytes;
  }

  void run(size_t node) {
    const auto& [reads, writes] = nodes_[node - first_];
    for (const size_t write : writes) values_[write].buffer = pool_.take(values_[write].bytes);
    for (const size_t read : reads) --values_[read].readers;
    for (const std::vector<size_t>* touched : {&reads, &writes}) {
      for (const size_t index : *touched) {
        if (values_[index].readers == 0 && values_[index].buffer) pool_.give_back(*values_[index].buffer);
      }
    }
  }

  /// What the buffers of the segment's values would add up to.
  double footprint_of(const Order& order) const {
    Liveness trial = *this;
    for (const size_t node : order) trial.run(node);
    return trial.pool_.total_bytes();
  }

 private:
  struct Tracked {
    double bytes;
    /// Those still to run. One that comes after the segment never does.
    int64_t readers;
    /// None for a value from before the segment.
    std::optional<size_t> buffer;
  };
  struct Node {
    std::vector<size_t> reads, writes;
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
  BufferPool pool_;
};

/// List scheduling: of the nodes that are ready, the one that frees the most goes next, or else the first.
Order greedy_order(const DependencyGraph& graph, size_t first, size_t last, Liveness live) {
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
    // Most of the fallback's kernels use one thread, and so do these on one line, image or sequence.
    const std::vector<const Operation*> ops = kernel::ops_of(op);
    const auto chains = {tensor::kRecurrentOp, tensor::kTopKOp, tensor::kScanOp, tensor::kScatterOp,
                         tensor::kSuppressOp};
    const bool is_chain = std::ranges::any_of(chains, [&](OpName name) { return ops[0]->is(name); });
    if (op.attr(kBackendAttr) == fallback || is_chain) return Cost::OneCore;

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
  for_each_segment(program, [](const DependencyGraph& graph, size_t first, size_t last) {
    // The model's own order is good for the caches, so another must be clearly better.
    constexpr double kRequiredGain = 0.97;
    const Liveness live(graph, first, last);
    Order best(last - first);
    std::iota(best.begin(), best.end(), first);
    double bound = live.footprint_of(best) * kRequiredGain;
    for (const Order& order : {greedy_order(graph, first, last, live), depth_first_order(graph, first, last)}) {
      if (const double bytes = live.footprint_of(order); bytes < bound) {
        best = order;
        bound = bytes;
      }
    }
    if (!std::ranges::is_sorted(best)) reorder(graph, best, last);
  });
}

void group_side_by_side(Program& program, const KernelRegistry& registry) {
  for_each_segment(program, [&](const DependencyGraph& graph, size_t first, size_t last) {
    reorder(graph, WaveBuilder(graph, first, last, registry.fallback()).build(), last);
  });
}

}  // namespace pirogue
