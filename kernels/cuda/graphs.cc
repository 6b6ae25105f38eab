#include "kernels/cuda/graphs.h"

#include <algorithm>

#include "kernels/cuda/function.h"

namespace pirogue::cuda {
namespace {

using OwnedGraph = Owned<cudaGraph_t, cudaGraphDestroy>;

/// Fewer are started as soon one by one.
constexpr size_t kMinCommands = 3;
/// In nodes, with so many more for each graph.
constexpr size_t kCacheLimit = 1 << 15, kCostOfGraph = 16;
constexpr size_t kMaxSightings = 1 << 14;
/// To push another graph out. More batches than fit, taking turns, would else be captured on each.
constexpr int kSightingsWhenFull = 16;

bool is_loop(const Command& command) { return command.regions.size() == 1; }

std::shared_ptr<const Task> steering(bool is_in_graph) {
  return device_function("steering.cuh", fmt::format("steer<{}>", is_in_graph), "SteerArguments");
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

/// A stream of its own, whose work goes into a graph and is not run.
class Capture {
 public:
  static void fill(cudaGraph_t graph, const Commands& commands, const SteerArguments* last = nullptr) {
    Capture capture(graph);
    for (const Command& command : commands) {
      command.task ? command.task->start(capture.stream_.get(), command.words) : capture.add_conditional(command);
    }
    if (last) capture.steer(*last);
    check(capture.end(), "capture a graph");
  }

  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture() {
    if (stream_) end();
  }

 private:
  // Relaxed, so that other threads may go on allocating, and libraries loading their kernels.
  explicit Capture(cudaGraph_t graph) : stream_(create_stream()), graph_(graph) {
    check(cudaStreamBeginCaptureToGraph(stream_.get(), graph, nullptr, nullptr, 0, cudaStreamCaptureModeRelaxed),
          "capture a graph");
  }

  cudaError_t end() {
    const OwnedStream stream = std::move(stream_);
    cudaGraph_t same = nullptr;
    return cudaStreamEndCapture(stream.get(), &same);
  }

  void steer(const SteerArguments& arguments) const {
    steering(true)->start(stream_.get(), words_of(Grid{1}, arguments));
  }

  void add_conditional(const Command& command) const {
    auto flow = from_words<Flow>(command.words);
    cudaGraphNodeParams node = {};
    node.type = cudaGraphNodeTypeConditional;
    node.conditional.type = is_loop(command) ? cudaGraphCondTypeWhile : cudaGraphCondTypeIf;
    node.conditional.size = command.regions.size();
    check(cudaGraphConditionalHandleCreate(&node.conditional.handle, graph_), "add a conditional node");
    flow.at_entry.handle = flow.after_trip.handle = node.conditional.handle;
    steer(flow.at_entry);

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

/// Null if a library's kernel cannot stand in a graph, or in a conditional node. Any other error comes again when the
/// commands are started directly.
cudaGraphExec_t graph_of(const Commands& commands) {
  try {
    cudaGraph_t graph = nullptr;
    check(cudaGraphCreate(&graph, 0), "create a graph");
    Capture::fill(graph, commands);
    // Only now, since a capture that fails may destroy its graph.
    const OwnedGraph owner(graph);
    cudaGraphExec_t instance = nullptr;
    check(cudaGraphInstantiate(&instance, graph), "instantiate a graph");
    return instance;
  } catch (const Error&) {
    cudaGetLastError();
    return nullptr;
  }
}

}  // namespace

bool has_loop(const Commands& commands) {
  return std::ranges::any_of(commands, [](const Command& command) {
    return is_loop(command) || std::ranges::any_of(command.regions, has_loop);
  });
}

void start_directly(const Commands& commands, cudaStream_t stream, const std::function<void()>& wait) {
  const auto holds = [&](const SteerArguments& arguments) {
    steering(false)->start(stream, words_of(Grid{1}, arguments));
    wait();
    return *arguments.decision != 0;
  };
  for (const Command& command : commands) {
    if (command.task) {
      command.task->start(stream, command.words);
    } else if (const auto flow = from_words<Flow>(command.words); is_loop(command)) {
      for (bool again = holds(flow.at_entry); again; again = holds(flow.after_trip)) {
        start_directly(command.regions[0], stream, wait);
      }
    } else {
      start_directly(command.regions[holds(flow.at_entry) ? 0 : 1], stream, wait);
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
  if (!loops && !has_earned_graph(hash)) return batch;
  batch->graph.reset(graph_of(batch->commands));
  add(hash, batch);
  return batch;
}

bool GraphCache::has_earned_graph(size_t hash) {
  if (sightings_.size() >= kMaxSightings) sightings_.clear();
  if (++sightings_[hash] < (is_full_ ? kSightingsWhenFull : 2)) return false;
  sightings_.erase(hash);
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
