#include "tests/simulator/graphs.h"

#include <algorithm>
#include <set>
#include <utility>

#include "tests/simulator/streams.h"

namespace pirogue::simulator {

struct Condition {
  bool holds() const {
    require(value.has_value(), cudaErrorLaunchFailure, "a condition with no default is read before it is set");
    return *value != 0;
  }

  std::optional<unsigned> at_launch, value;
  bool has_node = false;
};

namespace {

struct Instance {
  static constexpr cudaError_t kBadHandle = cudaErrorInvalidValue;

  Work work;
  /// Includes those of the bodies.
  decltype(Graph::conditions) conditions;
  cudaStream_t latest_stream = nullptr;
};

const Instance* running = nullptr;
cudaGraphConditionalHandle conditions_made = 0;

const Node& node_of(cudaGraphNode_t handle) { return *reinterpret_cast<const Node*>(handle); }

Work instantiate(const Graph& graph, Instance& instance);

Work instantiate(const Node& node, Instance& instance) {
  if (!node.condition) return node.work;
  std::vector<Work> bodies;
  for (cudaGraph_t body : node.bodies) bodies.push_back(instantiate(*find<Graph>(body), instance));
  if (node.is_loop) {
    return [condition = node.condition, bodies] {
      while (condition->holds()) bodies[0]();
    };
  }
  bodies.emplace_back([] {});
  return [condition = node.condition, bodies] { bodies[condition->holds() ? 0 : 1](); };
}

Work instantiate(const Graph& graph, Instance& instance) {
  require(!graph.is_invalidated, cudaErrorInvalidValue, "an error invalidated the capture of the graph or of a body");
  for (const auto& [handle, condition] : graph.conditions) {
    require(condition->has_node, cudaErrorInvalidValue, "a conditional handle has no node");
    instance.conditions[handle] = condition;
  }
  // Run the newest nodes first where the edges allow, to expose a missing edge.
  std::vector<Work> steps;
  std::set<const Node*> seen;
  const std::function<void(const Node&)> visit = [&](const Node& node) {
    if (!seen.insert(&node).second) return;
    for (cudaGraphNode_t dependency : node.dependencies) visit(node_of(dependency));
    steps.push_back(instantiate(node, instance));
  };
  for (size_t i = graph.nodes.size(); i-- > 0;) visit(graph.nodes[i]);
  return [steps = std::move(steps)] {
    for (const Work& step : steps) step();
  };
}

std::shared_ptr<Condition> unused_condition(const Graph* graph, cudaGraphConditionalHandle handle) {
  while (graph && !graph->conditions.contains(handle)) graph = graph->parent;
  require(graph != nullptr, cudaErrorInvalidValue, "the handle was not made for this graph or one around it");
  require(!graph->conditions.at(handle)->has_node, cudaErrorInvalidValue, "the handle has a node already");
  return graph->conditions.at(handle);
}

bool has_zero_padding(const cudaGraphNodeParams& parameters) {
  const auto is_zero = [](auto value) { return value == 0; };
  const char* unused = reinterpret_cast<const char*>(&parameters.conditional + 1);
  return std::ranges::all_of(parameters.reserved0, is_zero) &&
         std::all_of(unused, reinterpret_cast<const char*>(&parameters + 1), is_zero);
}

}  // namespace

cudaGraphNode_t Graph::add(Node node) {
  return reinterpret_cast<cudaGraphNode_t>(&nodes.emplace_back(std::move(node)));
}

std::vector<cudaGraphNode_t> Graph::own_nodes(const cudaGraphNode_t* handles, size_t count) const {
  require(handles || count == 0, cudaErrorInvalidValue, "the dependencies are null");
  const std::set<const void*> distinct(handles, handles + count);
  const size_t owned = std::ranges::count_if(nodes, [&](const Node& node) { return distinct.contains(&node); });
  require(owned == count, cudaErrorInvalidValue, "a dependency comes twice, or is not a node of this graph");
  return {handles, handles + count};
}

void Graph::destroy_handles() {
  for (const Node& node : nodes) {
    for (cudaGraph_t body : node.bodies) find<Graph>(body)->destroy_handles();
  }
  destroy<Graph>(this);
}

bool set_condition(cudaGraphConditionalHandle handle, unsigned value) {
  if (!running || !running->conditions.contains(handle)) return false;
  running->conditions.at(handle)->value = value;
  return true;
}

extern "C" {

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned flags) {
  return serve([&] {
    require(flags == 0, cudaErrorInvalidValue, "the flags must be zero");
    create<Graph>(graph);
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t handle) {
  return serve([&] {
    const std::shared_ptr<Graph>& graph = find<Graph>(handle);
    require(!graph->parent, cudaErrorInvalidValue, "a body belongs to its conditional node");
    require(graph.use_count() == 1, cudaErrorIllegalState, "the graph is being captured");
    graph->destroy_handles();
  });
}

cudaError_t cudaGraphConditionalHandleCreate(cudaGraphConditionalHandle* handle, cudaGraph_t graph, unsigned value,
                                             unsigned flags) {
  return serve([&] {
    require(flags <= cudaGraphCondAssignDefault, cudaErrorInvalidValue, "unknown flags");
    const auto condition = std::make_shared<Condition>();
    if (flags == cudaGraphCondAssignDefault) condition->at_launch = value;
    *handle = ++conditions_made;
    find<Graph>(graph)->conditions[*handle] = condition;
  });
}

cudaError_t cudaGraphAddNode(cudaGraphNode_t* added, cudaGraph_t handle, const cudaGraphNode_t* dependencies,
                             const cudaGraphEdgeData* /*edges*/, size_t count, cudaGraphNodeParams* parameters) {
  return serve([&] {
    Graph& graph = *find<Graph>(handle);
    require(parameters->type == cudaGraphNodeTypeConditional, cudaErrorNotSupported, "this node is not simulated");
    require(has_zero_padding(*parameters), cudaErrorInvalidValue, "unused bytes of the parameters must be zero");
    auto& [condition, type, size, bodies] = parameters->conditional;
    require((type == cudaGraphCondTypeWhile && size == 1) || (type == cudaGraphCondTypeIf && (size == 1 || size == 2)),
            cudaErrorInvalidValue, "a WHILE node has one body and an IF node one or two; SWITCH is not simulated");
    Node node{.dependencies = graph.own_nodes(dependencies, count),
              .condition = unused_condition(&graph, condition),
              .is_loop = type == cudaGraphCondTypeWhile,
              .bodies = std::vector<cudaGraph_t>(size)};
    node.condition->has_node = true;
    for (cudaGraph_t& body : node.bodies) create<Graph>(&body).parent = &graph;
    *added = graph.add(std::move(node));
    bodies = graph.nodes.back().bodies.data();
    log_call("conditional node");
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* instance_handle, cudaGraph_t handle, unsigned long long flags) {
  return serve([&] {
    Graph& graph = *find<Graph>(handle);
    require(flags == 0, cudaErrorNotSupported, "flags are not simulated");
    require(!graph.parent, cudaErrorInvalidValue, "a body cannot be instantiated by itself");
    Instance instance;
    instance.work = instantiate(graph, instance);
    for (const auto& [key, other] : live<Instance>()) {
      require(instance.conditions.empty() || !other->conditions.contains(instance.conditions.begin()->first),
              cudaErrorNotSupported, "a graph with conditional nodes may have only one instance at a time");
    }
    create<Instance>(instance_handle) = std::move(instance);
    log_call("graph instantiate");
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance) {
  return serve([&] { destroy<Instance>(instance); });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t handle, cudaStream_t stream) {
  return serve([&] {
    const std::shared_ptr<Instance>& instance = find<Instance>(handle);
    stream_of(stream).refuse_in_capture("a graph cannot be launched into a capture");
    // The launches of one instance keep their order, whatever their streams.
    cudaStream_t previous = std::exchange(instance->latest_stream, stream);
    if (previous != stream && live<Stream>().contains(previous)) stream_of(previous).finish();
    stream_of(stream).submit([instance] {
      for (const auto& [key, condition] : instance->conditions) condition->value = condition->at_launch;
      running = instance.get();
      instance->work();
      running = nullptr;
    });
    log_call("graph launch");
  });
}

}  // extern "C"
}  // namespace pirogue::simulator
