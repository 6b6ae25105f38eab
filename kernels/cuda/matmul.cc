// cuBLASLt is column-major, so row-major C = A·B is computed as C' = B'·A'.

#include "dialects/tensor/matmul.h"

#include <cublasLt.h>

#include <array>
#include <bit>

#include "dialects/tensor/ops.h"
#include "kernels/cuda/epilogue.h"
#include "kernels/cuda/handle_pool.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/strided_copy.h"
#include "kernels/loop_nest.h"

namespace pirogue::cuda {
namespace {

/// NVIDIA's recommendation for recent GPUs. An algorithm takes only what it needs.
constexpr uint64_t kMaxWorkspaceBytes = uint64_t{32} << 20;
constexpr uint64_t kFullAlignment = 256;
/// The batch may be mapped to `gridDim.z`.
constexpr int64_t kMaxBatch = 65535;
constexpr size_t kPlanBytes = size_t{4} << 10;

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLASLt failed: {}", cublasLtGetStatusString(status));
}

template <class Handle, class Name, class T>
void set(cublasStatus_t (*setter)(Handle, Name, const void*, size_t), Handle handle, Name name, T value) {
  check(setter(handle, name, static_cast<const void*>(&value), sizeof(T)));
}

cudaDataType_t data_type(DType dtype) {
  return dtype == DType::F16    ? CUDA_R_16F
         : dtype == DType::BF16 ? CUDA_R_16BF
         : dtype == DType::F32  ? CUDA_R_32F
                                : CUDA_R_64F;
}

cublasLtEpilogue_t epilogue_of(const Epilogue& epilogue) {
  if (epilogue.has_gelu()) return epilogue.bias() ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  return epilogue.bias() ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

/// A strided batched GEMM, C[M×N] = A[M×K] · B[K×N]. A stride of 0 broadcasts that operand.
struct BatchedGemm {
  DType dtype;
  int64_t m, k, n;
  bool left_transposed, right_transposed;
  int64_t count, left_stride, right_stride;
  /// The alignment of every pointer, in bytes.
  uint32_t alignment;
};

struct Operands {
  const void *left, *right, *residual, *bias, *result;
  void* workspace;
};

cublasLtHandle_t create_handle() {
  cublasLtHandle_t handle = nullptr;
  check(cublasLtCreate(&handle));
  return handle;
}

class Plan : public Task {
 public:
  Plan(Queue& queue, const BatchedGemm& p, cublasLtEpilogue_t epilogue, bool allows_tf32)
      : is_f64_(p.dtype == DType::F64),
        left_(layout(p, p.m, p.k, p.left_transposed, p.left_stride)),
        right_(layout(p, p.k, p.n, p.right_transposed, p.right_stride)),
        result_(layout(p, p.m, p.n, false, p.m * p.n)) {
    if (!queue.cublaslt) queue.cublaslt = borrow_handle(create_handle);
    handle_ = queue.cublaslt;
    const cublasComputeType_t compute = is_f64_                                ? CUBLAS_COMPUTE_64F
                                        : allows_tf32 && p.dtype == DType::F32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                               : CUBLAS_COMPUTE_32F;
    cublasLtMatmulDesc_t operation = nullptr;
    check(cublasLtMatmulDescCreate(&operation, compute, data_type(wide(p.dtype))));
    operation_.reset(operation);
    set(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_TRANSA,
        p.right_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_TRANSB,
        p.left_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
    choose_algorithm(p.alignment);
  }

  bool has_algorithm() const { return found_ > 0; }
  size_t workspace_bytes() const { return choice_.workspaceSize; }

  void launch(cudaStream_t stream, const Words& words) const override {
    static constexpr std::array<float, 2> kSingles = {0, 1};
    static constexpr std::array<double, 2> kDoubles = {0, 1};
    const auto number = [&](bool is_one) {
      return is_f64_ ? static_cast<const void*>(&kDoubles[is_one]) : &kSingles[is_one];
    };
    const auto at = from_words<Operands>(words);
    if (at.bias) set(cublasLtMatmulDescSetAttribute, operation_.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, at.bias);
    check(cublasLtMatmul(handle_.get(), operation_.get(), number(true), at.right, right_.get(), at.left, left_.get(),
                         number(at.residual != nullptr), at.residual ? at.residual : at.result, result_.get(),
                         const_cast<void*>(at.result), result_.get(), &choice_.algo, at.workspace, workspace_bytes(),
                         stream));
  }

 private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  static Layout layout(const BatchedGemm& p, int64_t rows, int64_t columns, bool is_transposed, int64_t stride) {
    if (is_transposed) std::swap(rows, columns);
    cublasLtMatrixLayout_t made = nullptr;
    check(cublasLtMatrixLayoutCreate(&made, data_type(p.dtype), columns, rows, columns));
    Layout owner(made);
    if (p.count == 1) return owner;
    set(cublasLtMatrixLayoutSetAttribute, made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(p.count));
    set(cublasLtMatrixLayoutSetAttribute, made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stride);
    return owner;
  }

  void choose_algorithm(uint32_t alignment) {
    cublasLtMatmulPreference_t preference = nullptr;
    check(cublasLtMatmulPreferenceCreate(&preference));
    const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(preference);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      set(cublasLtMatmulPreferenceSetAttribute, preference, name, value);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMaxWorkspaceBytes);
    // The other split-K schemes round partial sums to the half type.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    for (const auto name : {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      prefer(name, alignment);
    }
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle_.get(), operation_.get(), right_.get(), left_.get(), result_.get(),
                                       result_.get(), preference, 1, &choice_, &found_);
    if (status != CUBLAS_STATUS_SUCCESS) found_ = 0;
    constexpr std::array kDeclined = {CUBLAS_STATUS_NOT_SUPPORTED, CUBLAS_STATUS_INVALID_VALUE,
                                      CUBLAS_STATUS_ARCH_MISMATCH};
    if (std::ranges::count(kDeclined, status) == 0) check(status);
  }

  std::shared_ptr<cublasLtContext> handle_;
  bool is_f64_;
  Layout left_, right_, result_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  cublasLtMatmulHeuristicResult_t choice_{};
  int found_ = 0;
};

class Matmul {
 public:
  Matmul(const Site& site, bool allows_tf32) : op_(site.root()), allows_tf32_(allows_tf32), epilogue_(site) {}

  Launch prepare(const Signature& s) const {
    tensor::MatmulShape m = tensor::matmul_shape(op_, s.inputs[0].type, s.inputs[1].type);
    if (m.depth == 0) return {};
    if (product(m.right_batch) == 1 && !m.left_transposed) {
      m.rows = m.rows * product(m.batch);
      m.batch = m.left_batch = m.right_batch = {};
    }
    const Launch fused = !epilogue_.is_empty() && epilogue_.fits(s) ? by_cublaslt(m, s, true) : Launch();
    return fused.run ? fused : epilogue_.after(by_cublaslt(m, s, false), s);
  }

 private:
  /// The largest divisor of `count` that is a valid batch count.
  static int64_t batch_within(int64_t count) {
    int64_t batch = std::min(count, kMaxBatch);
    while (count % batch != 0) --batch;
    return batch;
  }

  /// The host loops over batch axes that do not collapse to one stride.
  Launch by_cublaslt(const tensor::MatmulShape& m, const Signature& s, bool with_epilogue) const {
    const Shape batch = constant_values(m.batch).value();
    const LoopNest nest(batch, {broadcast_strides(constant_values(m.left_batch).value(), batch),
                                broadcast_strides(constant_values(m.right_batch).value(), batch)});
    BatchedGemm p = {s.output_dtype(),
                     m.rows.value(),
                     m.depth.value(),
                     m.columns.value(),
                     m.left_transposed,
                     m.right_transposed,
                     batch_within(nest.columns())};
    const size_t size = size_of(p.dtype), left = p.m * p.k * size, right = p.k * p.n * size, result = p.m * p.n * size;
    p.left_stride = nest.column_stride(0) * p.m * p.k;
    p.right_stride = nest.column_stride(1) * p.k * p.n;
    const int64_t total = element_count(batch);
    p.alignment = 1U << std::countr_zero(kFullAlignment | (total > 1 ? left | right | result : 0));

    Queue& queue = Queue::of(s);
    const auto plan = std::make_shared<Plan>(
        queue, p, with_epilogue ? epilogue_of(epilogue_) : CUBLASLT_EPILOGUE_DEFAULT, allows_tf32_);
    if (!plan->has_algorithm()) return {};
    const auto residual = with_epilogue ? epilogue_.residual() : std::nullopt,
               bias = with_epilogue ? epilogue_.bias() : std::nullopt;
    const auto run = [=, &queue](const Call& call) {
      for (int64_t item = 0; item < total; item += p.count) {
        const auto matrix = [&](size_t operand) {
          return nest.row_offset(operand, item / nest.columns()) + item % nest.columns() * nest.column_stride(operand);
        };
        queue.add(plan,
                  words_of(Operands{
                      advanced(call.inputs[0], matrix(0), left), advanced(call.inputs[1], matrix(1), right),
                      residual ? advanced(call.inputs[*residual], item, result) : nullptr,
                      bias ? call.inputs[*bias] : nullptr, advanced(call.outputs[0], item, result), call.scratch}));
      }
    };
    return {run, plan->workspace_bytes(), kPlanBytes};
  }

  const Operation& op_;
  bool allows_tf32_;
  Epilogue epilogue_;
};

template <bool kAllowsTf32>
Kernel compile_matmul(const Site& site) {
  return [matmul = std::make_shared<Matmul>(site, kAllowsTf32)](const Signature& s) { return matmul->prepare(s); };
}

}  // namespace

Kernels matmul_kernels(const KernelOptions& options) {
  return {{.op = tensor::kMatmulOp,
           .dtypes = kFloats,
           .compile = options.allows_tf32 ? compile_matmul<true> : compile_matmul<false>,
           .claim = [](Operation& op) { return Epilogue::claim(op, {.has_gelu = true}); }}};
}

}  // namespace pirogue::cuda
