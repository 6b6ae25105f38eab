#include "kernels/cuda/graphs.h"

#include <algorithm>

#include "kernels/cuda/function.h"
#include "support/tally.h"

namespace pirogue::cuda {
namespace {

using OwnedGraph = Owned<cudaGraph_t, cudaGraphDestroy>;

/// Below this, direct launches are as fast as a graph.
constexpr size_t kMinCommands = 3;
/// Measured in nodes, plus a fixed cost per graph.
constexpr size_t kCacheLimit = 1 << 15, kCostOfGraph = 16;
constexpr size_t kMaxTrackedBatches = 1 << 14;
/// The repeats needed to evict another graph. Without it, a working set larger than the cache would thrash.
constexpr int kRepeatsWhenFull = 16;

bool is_loop(const Command& command) { return command.regions.size() == 1; }

std::shared_ptr<const Task> condition_kernel(bool is_in_graph) {
  return device_function("control_flow.cuh", fmt::format("set_condition<{}>", is_in_graph), "ConditionArguments");
}

size_t hash_of(const Commands& commands, size_t hash = 0) {
  constexpr size_t kPrime = 0x100000001b3;
  for (const auto& [task, words, regions] : commands) {
    const std::string_view bytes(reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int64_t));
    hash = (hash ^ std::hash<const Task*>()(task.get())) * kPrime + std::hash<std::string_view>()(bytes);
    for (const Commands& region : regions) hash = hash_of(region, hash);
  }
  return hash;
}

size_t node_count(const Commands& commands) {
  size_t count = commands.size();
  for (const Command& command : commands) {
    for (const Commands& region : command.regions) count += node_count(region);
  }
  return count;
}

/// Captures commands into a graph, on a stream of its own.
class Capture {
 public:
  static void fill(cudaGraph_t graph, const Commands& commands, const ConditionArguments* last = nullptr) {
    Capture capture(graph);
    for (const Command& command : commands) {
      command.task ? command.task->launch(capture.stream_.get(), command.words) : capture.add_conditional(command);
    }
    if (last) capture.set_condition(*last);
    check(capture.end(), "capture a graph");
  }

  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture() {
    if (stream_) end();
  }

 private:
  // Relaxed mode lets other threads allocate, and libraries load kernels, during the capture.
  explicit Capture(cudaGraph_t graph) : stream_(create_stream()), graph_(graph) {
    check(cudaStreamBeginCaptureToGraph(stream_.get(), graph, nullptr, nullptr, 0, cudaStreamCaptureModeRelaxed),
          "capture a graph");
  }

  cudaError_t end() {
    const OwnedStream stream = std::move(stream_);
    cudaGraph_t same = nullptr;
    return cudaStreamEndCapture(stream.get(), &same);
  }

  void set_condition(const ConditionArguments& arguments) const {
    condition_kernel(true)->launch(stream_.get(), words_of(Grid{1}, arguments));
  }

  void add_conditional(const Command& command) const {
    auto flow = from_words<Flow>(command.words);
    cudaGraphNodeParams node = {};
    node.type = cudaGraphNodeTypeConditional;
    node.conditional.type = is_loop(command) ? cudaGraphCondTypeWhile : cudaGraphCondTypeIf;
    node.conditional.size = command.regions.size();
    check(cudaGraphConditionalHandleCreate(&node.conditional.handle, graph_), "add a conditional node");
    flow.at_entry.handle = flow.after_trip.handle = node.conditional.handle;
    set_condition(flow.at_entry);

    cudaStreamCaptureStatus status{};
    const cudaGraphNode_t* before = nullptr;
    const cudaGraphEdgeData* edges = nullptr;
    size_t count = 0;
    check(cudaStreamGetCaptureInfo(stream_.get(), &status, nullptr, nullptr, &before, &edges, &count),
          "capture a graph");
    cudaGraphNode_t added = nullptr;
    check(cudaGraphAddNode(&added, graph_, before, edges, count, &node), "add a conditional node");
    check(cudaStreamUpdateCaptureDependencies(stream_.get(), &added, nullptr, 1, cudaStreamSetCaptureDependencies),
          "capture a graph");
    for (size_t i = 0; i < command.regions.size(); ++i) {
      fill(node.conditional.phGraph_out[i], command.regions[i], is_loop(command) ? &flow.after_trip : nullptr);
    }
  }

  OwnedStream stream_;
  cudaGraph_t graph_;
};

void tally_conditionals(const Commands& commands) {
  for (const Command& command : commands) {
    if (!command.task) tally("conditional node made");
    for (const Commands& region : command.regions) tally_conditionals(region);
  }
}

/// Null if a library kernel cannot be captured, or run in a conditional node. Any other error recurs when the commands
/// are launched directly.
cudaGraphExec_t graph_of(const Commands& commands) {
  try {
    cudaGraph_t graph = nullptr;
    check(cudaGraphCreate(&graph, 0), "create a graph");
    Capture::fill(graph, commands);
    // Take ownership only now: a failed capture may destroy its graph.
    const OwnedGraph owner(graph);
    cudaGraphExec_t instance = nullptr;
    check(cudaGraphInstantiate(&instance, graph), "instantiate a graph");
    tally("graph made");
    tally_conditionals(commands);
    return instance;
  } catch (const Error& error) {
    cudaGetLastError();
    tally_fallback("launched without a graph", error.what());
    return nullptr;
  }
}

}  // namespace

bool has_loop(const Commands& commands) {
  return std::ranges::any_of(commands, [](const Command& command) {
    return is_loop(command) || std::ranges::any_of(command.regions, has_loop);
  });
}

void launch_directly(const Commands& commands, cudaStream_t stream, const std::function<void()>& wait) {
  const auto holds = [&](const ConditionArguments& arguments) {
    condition_kernel(false)->launch(stream, words_of(Grid{1}, arguments));
    wait();
    return *arguments.decision != 0;
  };
  for (const Command& command : commands) {
    if (command.task) {
      command.task->launch(stream, command.words);
    } else if (const auto flow = from_words<Flow>(command.words); is_loop(command)) {
      for (bool again = holds(flow.at_entry); again; again = holds(flow.after_trip)) {
        launch_directly(command.regions[0], stream, wait);
      }
    } else {
      launch_directly(command.regions[holds(flow.at_entry) ? 0 : 1], stream, wait);
    }
  }
}

std::shared_ptr<const Batch> GraphCache::batch_of(Commands commands) {
  const auto batch = std::make_shared<Batch>(Batch{std::move(commands)});
  const bool loops = has_loop(batch->commands);
  if (!loops && node_count(batch->commands) < kMinCommands) return batch;
  const size_t hash = hash_of(batch->commands);
  if (const auto found = by_hash_.find(hash); found != by_hash_.end()) {
    by_recency_.splice(by_recency_.begin(), by_recency_, found->second);
    return found->second->second->commands == batch->commands ? found->second->second : batch;
  }
  if (!loops && !should_capture(hash)) return batch;
  batch->graph.reset(graph_of(batch->commands));
  add(hash, batch);
  return batch;
}

bool GraphCache::should_capture(size_t hash) {
  if (times_seen_.size() >= kMaxTrackedBatches) times_seen_.clear();
  if (++times_seen_[hash] < (is_full_ ? kRepeatsWhenFull : 2)) return false;
  times_seen_.erase(hash);
  return true;
}

void GraphCache::add(size_t hash, const std::shared_ptr<const Batch>& batch) {
  const auto cost_of = [](const Batch& each) { return kCostOfGraph + node_count(each.commands); };
  by_hash_[hash] = by_recency_.emplace(by_recency_.begin(), hash, batch);
  for (cost_ += cost_of(*batch); cost_ > kCacheLimit && by_recency_.size() > 1; by_recency_.pop_back()) {
    is_full_ = true;
    cost_ -= cost_of(*by_recency_.back().second);
    by_hash_.erase(by_recency_.back().first);
  }
}

}  // namespace pirogue::cuda
