// Which operation graphs cuDNN has engines for, and what executing them does.

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "tests/simulator/convolution.h"
#include "tests/simulator/cudnn_descriptor.h"
#include "tests/simulator/streams.h"

namespace pirogue::simulator {
namespace {

constexpr cudnnStatus_t kBad = CUDNN_STATUS_BAD_PARAM;
constexpr int64_t kTensorCoreEngine = 0, kPlainEngine = 1, kWorkspaceBytes = 4352;

int64_t id_of(const Descriptor& tensor) { return tensor.value<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID); }
Sizes sizes_of(const Descriptor& tensor) { return tensor.list<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS); }
cudnnDataType_t type_of(const Descriptor& tensor) { return tensor.value<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE); }

bool is_virtual(const Descriptor& tensor) {
  return tensor.has(CUDNN_ATTR_TENSOR_IS_VIRTUAL) && tensor.value<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0;
}

/// A convolution, and then: result = relu(result + each addend).
struct Problem {
  struct Addend {
    const Descriptor* tensor;
    float result_scale, scale;
  };

  const Descriptor *x, *w, *y, *geometry, *result;
  Unknown unknown;
  float alpha, beta;
  std::vector<Addend> addends;
  const Descriptor* relu = nullptr;
};

std::optional<Problem> convolution_of(const Descriptor& op) {
  if (op.kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR) {
    const Descriptor* y = &op.child(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y);
    return Problem{&op.child(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X),
                   &op.child(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W),
                   y,
                   &op.child(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC),
                   y,
                   Unknown::kY,
                   op.number(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 1),
                   op.number(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 0)};
  }
  if (op.kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR) {
    const Descriptor* w = &op.child(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW);
    return Problem{&op.child(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X),
                   w,
                   &op.child(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY),
                   &op.child(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC),
                   w,
                   Unknown::kW,
                   op.number(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, 1),
                   op.number(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, 0)};
  }
  if (op.kind != CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) return {};
  const Descriptor* x = &op.child(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX);
  return Problem{x,
                 &op.child(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W),
                 &op.child(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY),
                 &op.child(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC),
                 x,
                 Unknown::kX,
                 op.number(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, 1),
                 op.number(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, 0)};
}

/// Fuses the next operation, if the graph still matches convolution [+ add] [+ bias] [+ relu].
bool fuse(Problem& problem, const Descriptor& op) {
  if (op.kind != CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR || problem.unknown != Unknown::kY || problem.relu ||
      problem.beta != 0 || sizes_of(*problem.x)[1] != sizes_of(*problem.w)[1]) {
    return false;
  }
  const Descriptor &function = op.child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR), &input = *problem.result;
  const auto mode = function.value<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
  if (mode != CUDNN_POINTWISE_ADD && mode != CUDNN_POINTWISE_RELU_FWD) return false;
  const Sizes full = sizes_of(input);
  problem.result = &op.child(CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
  if (!is_virtual(input) || id_of(op.child(CUDNN_ATTR_OPERATION_POINTWISE_XDESC)) != id_of(input) ||
      sizes_of(*problem.result) != full ||
      function.value<cudnnDataType_t>(CUDNN_ATTR_POINTWISE_MATH_PREC) != CUDNN_DATA_FLOAT) {
    return false;
  }
  if (mode == CUDNN_POINTWISE_RELU_FWD) {
    problem.relu = &function;
    return true;
  }
  const Descriptor& addend = op.child(CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
  problem.addends.push_back({&addend, op.number(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1),
                             op.number(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1)});
  Sizes bias(full.size(), 1);
  bias[1] = full[1];
  const bool starts_in_full = sizes_of(*problem.addends[0].tensor) == full, ends_in_bias = sizes_of(addend) == bias;
  return problem.addends.size() == 1 ? starts_in_full || ends_in_bias
                                     : problem.addends.size() == 2 && starts_in_full && ends_in_bias;
}

/// The convolution's two inputs.
std::vector<const Descriptor*> factors_of(const Problem& problem) {
  return {problem.unknown == Unknown::kX ? problem.y : problem.x,
          problem.unknown == Unknown::kW ? problem.y : problem.w};
}

/// The non-virtual tensors, the result last.
std::vector<const Descriptor*> operands_of(const Problem& problem) {
  std::vector<const Descriptor*> operands = factors_of(problem);
  for (const Problem::Addend& addend : problem.addends) operands.push_back(addend.tensor);
  operands.push_back(problem.result);
  return operands;
}

bool has_engines(const Problem& problem) {
  const cudnnDataType_t type = type_of(*problem.w);
  std::set<int64_t> ids;
  const auto is_fit = [&](const Descriptor* tensor) {
    const Sizes sizes = sizes_of(*tensor);
    return ids.insert(id_of(*tensor)).second && !is_virtual(*tensor) && type_of(*tensor) == type &&
           (sizes.size() == 4 || sizes.size() == 5) && std::ranges::min(sizes) > 0;
  };
  const Descriptor& geometry = *problem.geometry;
  return (type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16) &&
         std::ranges::all_of(operands_of(problem), is_fit) &&
         geometry.value<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT &&
         geometry.value<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION &&
         geometry.at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS).bytes ==
             geometry.at(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS).bytes;
}

/// Empty where there is no engine.
std::optional<Problem> problem_of(const Descriptor& graph) {
  const std::vector<Descriptor::Shared>& ops = graph.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).descriptors;
  std::optional<Problem> problem = convolution_of(*ops[0]);
  const auto fuses = [&](const Descriptor::Shared& op) { return fuse(*problem, *op); };
  if (problem && std::all_of(ops.begin() + 1, ops.end(), fuses) && has_engines(*problem)) return problem;
  return {};
}

const Descriptor& engine_of(const Descriptor& plan) {
  return plan.child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).child(CUDNN_ATTR_ENGINECFG_ENGINE);
}

void finalize_engine(Descriptor& engine) {
  const auto index = engine.value<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
  require(index == kTensorCoreEngine || index == kPlainEngine, kBad, "there is no engine {}", index);
  require(problem_of(engine.child(CUDNN_ATTR_ENGINE_OPERATION_GRAPH)).has_value(), CUDNN_STATUS_NOT_SUPPORTED,
          "the engine does not support this graph");
  engine.put(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
             std::vector(index == kTensorCoreEngine ? 1 : 0, CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
  engine.put(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, std::vector<cudnnBackendBehaviorNote_t>());
}

Descriptor::Shared configuration_of(const Descriptor::Shared& graph, int64_t index) {
  Descriptor engine{CUDNN_BACKEND_ENGINE_DESCRIPTOR, true}, configuration{CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, true};
  engine.put(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, {graph});
  engine.put(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, Sizes{index});
  finalize_engine(engine);
  configuration.put(CUDNN_ATTR_ENGINECFG_ENGINE, {std::make_shared<Descriptor>(engine)});
  return std::make_shared<Descriptor>(configuration);
}

void finalize_heuristics(Descriptor& heuristics) {
  const Descriptor::Shared graph = heuristics.at(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH).descriptors[0];
  const bool is_fallback =
      heuristics.value<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_FALLBACK;
  std::vector<Descriptor::Shared> results;
  if (problem_of(*graph)) {
    if (!is_fallback) results.push_back(configuration_of(graph, kTensorCoreEngine));
    results.push_back(configuration_of(graph, kPlainEngine));
  }
  heuristics.put(CUDNN_ATTR_ENGINEHEUR_RESULTS, results);
}

void finalize_plan(Descriptor& plan) {
  find<CudnnHandle>(plan.value<void*>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE));
  const Descriptor& graph = engine_of(plan).child(CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
  plan.put(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, Sizes{kWorkspaceBytes});
  log_call(fmt::format("cudnn plan {}", graph.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).descriptors.size()));
}

/// With the pointer that the variant pack gives it, unless it is virtual.
Array array_of(const Descriptor& tensor, const Descriptor& pack) {
  const cudnnDataType_t type = type_of(tensor);
  Array array{type == CUDNN_DATA_FLOAT  ? CUDA_R_32F
              : type == CUDNN_DATA_HALF ? CUDA_R_16F
                                        : CUDA_R_16BF,
              sizes_of(tensor), tensor.list<int64_t>(CUDNN_ATTR_TENSOR_STRIDES)};
  if (is_virtual(tensor)) return array;
  const int64_t id = id_of(tensor);
  const Sizes ids = pack.list<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  require(std::ranges::count(ids, id) == 1, kBad, "the variant pack must name tensor {} once", id);
  array.data = pack.list<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(std::ranges::find(ids, id) - ids.begin());
  require(is_allocated(array.data, array.bytes()), kBad, "tensor {} is not within device memory", id);
  require(is_aligned(array.data, tensor.value<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)),
          CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER, "tensor {} lacks the alignment of its descriptor", id);
  return array;
}

Array broadcast(Array array, const Sizes& sizes) {
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (array.sizes[axis] == 1) array.strides[axis] = 0;
  }
  array.sizes = sizes;
  return array;
}

void apply_relu(const Descriptor& relu, std::vector<float>& values) {
  const float low = relu.number(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, 0);
  const float high = relu.number(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, INFINITY);
  const float slope = relu.number(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE, 0);
  // Nothing promises that a NaN survives: neither engine has the note CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP.
  for (float& x : values) x = x > low ? std::min(x, high) : slope == 0 ? low : low + slope * (x - low);
}

void execute(const Descriptor::Shared& plan, const Descriptor& pack, Stream& stream) {
  const Problem problem = *problem_of(engine_of(*plan).child(CUDNN_ATTR_ENGINE_OPERATION_GRAPH));
  const Convolution convolution{array_of(*problem.x, pack),
                                array_of(*problem.w, pack),
                                array_of(*problem.y, pack),
                                problem.geometry->list<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
                                problem.geometry->list<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
                                problem.geometry->list<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS),
                                problem.unknown};
  const Array result = array_of(*problem.result, pack);
  for (const Descriptor* factor : factors_of(problem)) {
    require(!result.overlaps(array_of(*factor, pack)), kBad, "a convolution cannot work in place");
  }
  std::vector<Array> addends;
  for (const Problem::Addend& addend : problem.addends) {
    addends.push_back(channels_last(broadcast(array_of(*addend.tensor, pack), result.sizes)));
  }
  void* workspace = pack.value<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  require(is_allocated(workspace, kWorkspaceBytes) && is_aligned(workspace, 16), kBad,
          "the workspace is too small, not within device memory, or misaligned");

  stream.submit([=] {
    touch(workspace, kWorkspaceBytes);
    fill_with_garbage(workspace, kWorkspaceBytes);
    const bool as_tf32 = engine_of(*plan).value<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX) == kTensorCoreEngine;
    std::vector<float> values = convolution.compute(as_tf32);
    blend(problem.alpha, values, problem.beta, channels_last(result));
    for (size_t i = 0; i < addends.size(); ++i) {
      blend(problem.addends[i].result_scale, values, problem.addends[i].scale, addends[i]);
    }
    if (problem.relu) apply_relu(*problem.relu, values);
    channels_last(result).store(values);
  });
}

}  // namespace

void finalize_engine_descriptor(Descriptor& descriptor) {
  if (descriptor.kind == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) finalize_heuristics(descriptor);
  if (descriptor.kind == CUDNN_BACKEND_ENGINE_DESCRIPTOR) finalize_engine(descriptor);
  if (descriptor.kind == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR) descriptor.at(CUDNN_ATTR_ENGINECFG_ENGINE);
  if (descriptor.kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) finalize_plan(descriptor);
}

extern "C" cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan_handle,
                                             cudnnBackendDescriptor_t pack_handle) {
  return serve(CUDNN_STATUS_EXECUTION_FAILED_CUDART, [&] {
    const Descriptor::Shared plan = find<Descriptor>(plan_handle), pack = find<Descriptor>(pack_handle);
    require(plan->is_final && pack->is_final, CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED,
            "the plan or the pack is not final");
    static bool refuses = std::getenv("PIROGUE_SIMULATED_BAD_PLAN") != nullptr;
    require(!std::exchange(refuses, false), CUDNN_STATUS_NOT_SUPPORTED, "the first plan fails, as was asked");
    execute(plan, *pack, stream_of(find<CudnnHandle>(handle)->stream));
  });
}

}  // namespace pirogue::simulator
