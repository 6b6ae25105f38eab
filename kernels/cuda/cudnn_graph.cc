#include "kernels/cuda/cudnn_graph.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/cuda/handle_pool.h"
#include "kernels/loop_nest.h"
#include "support/tally.h"

namespace pirogue::cuda {
namespace {

using Descriptor = CudnnGraph::Descriptor;

constexpr int64_t kAlignment = 16, kFirstVirtualId = 100;
/// Plans that need a larger workspace are skipped.
constexpr size_t kMaxWorkspaceBytes = size_t{256} << 20;

void check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> reason{};
  cudnnGetLastErrorString(reason.data(), reason.size());
  const std::string message = fmt::format("cuDNN failed: {}: {}", cudnnGetErrorString(status), reason.data());
  const int category = CUDNN_STATUS_CATEGORY(status);
  if (category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM) throw Unsupported(message);
  throw Error(message);
}

cudnnHandle_t create_handle() {
  cudnnHandle_t handle = nullptr;
  if (const cudnnStatus_t status = cudnnCreate(&handle)) fail("cannot start cuDNN: {}", cudnnGetErrorString(status));
  return handle;
}

Descriptor create(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t descriptor = nullptr;
  check(cudnnBackendCreateDescriptor(type, &descriptor));
  return {descriptor, cudnnBackendDestroyDescriptor};
}

/// Builds a backend descriptor. The C++ type of each value selects its cuDNN attribute type.
class Describe {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Describe(cudnnBackendDescriptorType_t type) : descriptor_(create(type)) {}

  Describe& set(Name name, cudnnBackendAttributeType_t type, int64_t count, const void* values) {
    check(cudnnBackendSetAttribute(descriptor_.get(), name, type, count, values));
    return *this;
  }
  template <class T>
  Describe& set(Name name, cudnnBackendAttributeType_t type, T value) {
    return set(name, type, 1, static_cast<const void*>(&value));
  }
  Describe& set(Name name, int64_t value) { return set(name, CUDNN_TYPE_INT64, value); }
  Describe& set(Name name, float value) { return set(name, CUDNN_TYPE_FLOAT, value); }
  Describe& set(Name name, cudnnDataType_t value) { return set(name, CUDNN_TYPE_DATA_TYPE, value); }
  Describe& set(Name name, const Descriptor& value) { return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, value.get()); }
  Describe& set(Name name, const Ints& values) {
    return set(name, CUDNN_TYPE_INT64, std::ssize(values), values.data());
  }

  Descriptor done() {
    check(cudnnBackendFinalize(descriptor_.get()));
    return descriptor_;
  }

 private:
  Descriptor descriptor_;
};

std::vector<void*> handles_of(const std::vector<Descriptor>& descriptors) {
  std::vector<void*> handles;
  for (const Descriptor& descriptor : descriptors) handles.push_back(descriptor.get());
  return handles;
}

/// cuDNN fills in descriptors that the caller creates.
std::vector<Descriptor> get_descriptors(const Descriptor& owner, cudnnBackendAttributeName_t name,
                                        cudnnBackendDescriptorType_t type, int64_t count) {
  std::vector<Descriptor> descriptors(count);
  std::ranges::generate(descriptors, [&] { return create(type); });
  check(cudnnBackendGetAttribute(owner.get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, &count,
                                 static_cast<void*>(handles_of(descriptors).data())));
  descriptors.resize(std::min<size_t>(count, descriptors.size()));
  return descriptors;
}

template <class Note>
bool has_note(const Descriptor& engine, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, Note note) {
  std::array<Note, std::max<size_t>(CUDNN_NUMERICAL_NOTE_TYPE_COUNT, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT)> notes{};
  int64_t count = 0;
  check(cudnnBackendGetAttribute(engine.get(), name, type, notes.size(), &count, notes.data()));
  return std::count(notes.begin(), notes.begin() + std::min(count, std::ssize(notes)), note) > 0;
}

bool is_acceptable(const Descriptor& config, bool allows_tensor_cores) {
  const Descriptor engine =
      get_descriptors(config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  const auto has = [&](cudnnBackendNumericalNote_t note) {
    return has_note(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, note);
  };
  // Tensor cores round f32 to TF32. FFT and Winograd also lose precision.
  const bool is_inexact =
      has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE) || has(CUDNN_NUMERICAL_NOTE_FFT) || has(CUDNN_NUMERICAL_NOTE_WINOGRAD);
  return (allows_tensor_cores || !is_inexact) && !has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) &&
         !has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) && !has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) &&
         !has_note(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                   CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
}

/// The engine configurations that one heuristic mode proposes for a graph, best first.
class Heuristics {
 public:
  Heuristics(const Descriptor& graph, cudnnBackendHeurMode_t mode)
      : heuristics_(Describe(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                        .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                        .done()) {
    check(cudnnBackendGetAttribute(heuristics_.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0,
                                   &count_, nullptr));
  }

  /// Returns the first plan that `make` accepts. Each configuration is slow to query, so fetch them in growing batches.
  CudnnPlan first(const std::function<CudnnPlan(const Descriptor&)>& make) const {
    for (int64_t tried = 0, asked = 0; asked < count_;) {
      asked = std::min(count_, 4 * asked + 2);
      const auto configs =
          get_descriptors(heuristics_, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, asked);
      for (; tried < std::ssize(configs); ++tried) {
        if (CudnnPlan plan = make(configs[tried]); plan.task) return plan;
      }
    }
    return {};
  }

 private:
  Descriptor heuristics_;
  int64_t count_ = 0;
};

class Plan : public Task {
 public:
  Plan(std::shared_ptr<cudnnContext> handle, std::vector<Descriptor> parts, const Descriptor& config)
      : handle_(std::move(handle)),
        parts_(std::move(parts)),
        plan_(Describe(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                  .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_.get())
                  .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config)
                  .done()) {
    parts_.push_back(config);
  }

  size_t workspace_bytes() const {
    int64_t bytes = 0, count = 0;
    check(cudnnBackendGetAttribute(plan_.get(), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &count,
                                   &bytes));
    return bytes;
  }

  void launch(cudaStream_t stream, const Words& words) const override {
    Ints ids(words.size() - 1);
    std::iota(ids.begin(), ids.end(), 1);
    const Descriptor addresses =
        Describe(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
            .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(ids), words.data())
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, words.back())
            .done();
    check(cudnnSetStream(handle_.get(), stream));
    check(cudnnBackendExecute(handle_.get(), plan_.get(), addresses.get()));
  }

 private:
  std::shared_ptr<cudnnContext> handle_;
  /// The descriptors that the plan refers to.
  std::vector<Descriptor> parts_;
  Descriptor plan_;
};

/// What it takes to make the plans of one graph.
struct Planner {
  /// The best plan within `max_workspace`, but for the first `skipped` of any size. With `tries_all`, it may be slow.
  CudnnPlan plan(size_t max_workspace, int skipped, bool tries_all) const {
    const auto make = [&](const Descriptor& config) {
      return unless_unsupported([&] {
        if (!is_acceptable(config, allows_tensor_cores)) return CudnnPlan();
        const auto made = std::make_shared<Plan>(handle, parts, config);
        const size_t bytes = made->workspace_bytes();
        return bytes > kMaxWorkspaceBytes || skipped-- > 0 || bytes > max_workspace ? CudnnPlan()
                                                                                    : CudnnPlan{made, bytes};
      });
    };
    const auto best_plan = [&](cudnnBackendHeurMode_t mode) {
      return unless_unsupported([&] { return Heuristics(parts.back(), mode).first(make); });
    };
    const CudnnPlan best = best_plan(CUDNN_HEUR_MODE_A);
    return best.task || !tries_all ? best : best_plan(CUDNN_HEUR_MODE_FALLBACK);
  }

  std::shared_ptr<cudnnContext> handle;
  /// The last is the graph.
  std::vector<Descriptor> parts;
  bool allows_tensor_cores;
};

/// An engine may refuse only when it is launched. The next best plan that fits the same workspace then takes over.
class PlanWithSecond : public Task {
 public:
  PlanWithSecond(Planner planner, CudnnPlan first) : planner_(std::move(planner)), plan_(std::move(first)) {}

  void launch(cudaStream_t stream, const Words& words) const override {
    try {
      plan_.task->launch(stream, words);
      is_settled_ = true;
    } catch (const Error& error) {
      const CudnnPlan second =
          std::exchange(is_settled_, true) ? CudnnPlan() : planner_.plan(plan_.workspace_bytes, 1, true);
      if (!second.task) throw;
      tally_fallback("a second cuDNN plan", error.what());
      plan_ = second;
      plan_.task->launch(stream, words);
    }
  }

 private:
  Planner planner_;
  // One thread at a time launches a task.
  mutable CudnnPlan plan_;
  /// Once a plan has worked, a failure is not its fault.
  mutable bool is_settled_ = false;
};

}  // namespace

CudnnPlan unless_unsupported(const std::function<CudnnPlan()>& make) {
  try {
    return make();
  } catch (const Unsupported&) {
    return {};
  }
}

CudnnGraph::CudnnGraph(Queue& queue, DType dtype) : dtype_(dtype) {
  if (!queue.cudnn) queue.cudnn = borrow_handle(create_handle);
  handle_ = queue.cudnn;
  // The handle may still point at a capture stream that has been destroyed.
  check(cudnnSetStream(handle_.get(), queue.stream()));
}

Descriptor CudnnGraph::tensor(const Shape& shape, DType dtype, int64_t id, bool is_virtual) {
  Shape channels_last = shape;
  std::rotate(channels_last.begin() + 1, channels_last.begin() + 2, channels_last.end());
  Ints strides = dense_strides(channels_last);
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  const cudnnDataType_t type = dtype == DType::F16    ? CUDNN_DATA_HALF
                               : dtype == DType::BF16 ? CUDNN_DATA_BFLOAT16
                                                      : CUDNN_DATA_FLOAT;
  return keep(Describe(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
                  .set(CUDNN_ATTR_TENSOR_DATA_TYPE, type)
                  .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
                  .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
                  .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
                  .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, kAlignment)
                  .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
                  .done());
}

Descriptor CudnnGraph::memory_tensor(const Shape& shape) { return tensor(shape, dtype_, ++memory_count_, false); }
Descriptor CudnnGraph::virtual_tensor(const Shape& shape) {
  return tensor(shape, DType::F32, kFirstVirtualId + virtual_count_++, true);
}

Descriptor CudnnGraph::convolution(const ConvolutionParams& params) {
  return keep(Describe(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
                  .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT)
                  .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
                  .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{std::ssize(params.strides)})
                  .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, params.pads_before)
                  .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, params.pads_after)
                  .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, params.dilations)
                  .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, params.strides)
                  .done());
}

void CudnnGraph::forward(const ConvolutionParams& params, const Descriptor& x, const Descriptor& filter,
                         const Descriptor& y) {
  operations_.push_back(keep(Describe(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
                                 .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, x)
                                 .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, filter)
                                 .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, y)
                                 .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, convolution(params))
                                 .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 1.0F)
                                 .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 0.0F)
                                 .done()));
}

void CudnnGraph::backward_data(const ConvolutionParams& params, const Descriptor& y, const Descriptor& filter,
                               const Descriptor& x) {
  operations_.push_back(keep(Describe(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
                                 .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, x)
                                 .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, filter)
                                 .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, y)
                                 .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, convolution(params))
                                 .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, 1.0F)
                                 .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, 0.0F)
                                 .done()));
}

void CudnnGraph::backward_filter(const ConvolutionParams& params, const Descriptor& x, const Descriptor& y,
                                 const Descriptor& filter) {
  operations_.push_back(keep(Describe(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR)
                                 .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, x)
                                 .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, filter)
                                 .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, y)
                                 .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, convolution(params))
                                 .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, 1.0F)
                                 .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, 0.0F)
                                 .done()));
}

Descriptor CudnnGraph::pointwise(cudnnPointwiseMode_t function) {
  return keep(Describe(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                  .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, function)
                  .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT)
                  .done());
}

void CudnnGraph::add(const Descriptor& x, const Descriptor& other, float scale, const Descriptor& y) {
  operations_.push_back(keep(Describe(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
                                 .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, pointwise(CUDNN_POINTWISE_ADD))
                                 .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
                                 .set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, other)
                                 .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y)
                                 .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1.0F)
                                 .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, scale)
                                 .done()));
}

CudnnPlan CudnnGraph::plan(bool allows_tf32) const {
  std::vector<Descriptor> parts = kept_;
  parts.push_back(Describe(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(operations_),
                           static_cast<const void*>(handles_of(operations_).data()))
                      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle_.get())
                      .done());
  Planner planner = {handle_, std::move(parts), allows_tf32 || is_half(dtype_)};
  // Fallback engines are slow, so an unfused convolution beats a fused graph that needs one.
  const CudnnPlan best = planner.plan(kMaxWorkspaceBytes, 0, operations_.size() == 1);
  return best.task ? CudnnPlan{std::make_shared<PlanWithSecond>(std::move(planner), best), best.workspace_bytes} : best;
}

}  // namespace pirogue::cuda
