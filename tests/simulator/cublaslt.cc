// cuBLASLt. Its descriptors need no GPU, so they stay the real library's, which checks what is set in them.

#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>

#include "tests/simulator/arrays.h"
#include "tests/simulator/streams.h"

namespace pirogue::simulator {
namespace {

constexpr cublasStatus_t kInvalid = CUBLAS_STATUS_INVALID_VALUE, kUnsupported = CUBLAS_STATUS_NOT_SUPPORTED;

struct LtHandle {
  static constexpr cublasStatus_t kBadHandle = CUBLAS_STATUS_NOT_INITIALIZED;
};

/// What a cublasLtMatmulAlgo_t holds here.
struct Algorithm {
  static constexpr uint32_t kMark = 0x616c676f;

  uint32_t mark = kMark;
  /// The alignments of A, B, C, D and the bias.
  std::array<uint32_t, 5> alignments = {256, 256, 256, 256, 16};
  size_t workspace_bytes = 0;
};

template <class T, class Descriptor, class Name>
T read_with(const char* getter, Descriptor descriptor, Name name) {
  using Getter = cublasStatus_t (*)(Descriptor, Name, void*, size_t, size_t*);
  static const auto get =
      reinterpret_cast<Getter>(real_symbol(fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR), getter));
  T value{};  // NOLINT(bugprone-invalid-enum-default-initialization): the getter sets it
  size_t written = 0;
  require(descriptor && get(descriptor, name, static_cast<void*>(&value), sizeof(T), &written) == CUBLAS_STATUS_SUCCESS,
          kInvalid, "a descriptor is null or broken");
  return value;
}

template <class T>
T read(cublasLtMatmulDesc_t descriptor, cublasLtMatmulDescAttributes_t name) {
  return read_with<T>("cublasLtMatmulDescGetAttribute", descriptor, name);
}

template <class T>
T read(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name) {
  return read_with<T>("cublasLtMatrixLayoutGetAttribute", layout, name);
}

template <class T>
T read(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t name) {
  return read_with<T>("cublasLtMatmulPreferenceGetAttribute", preference, name);
}

/// With the axes batch, column, row, after the transposition.
Array matrix_of(cublasLtMatrixLayout_t layout, cublasOperation_t operation = CUBLAS_OP_N) {
  const auto rows = read<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_ROWS);
  const auto leading = read<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_LD);
  Array matrix{read<cudaDataType>(layout, CUBLASLT_MATRIX_LAYOUT_TYPE),
               {read<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT),
                read<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_COLS), rows},
               {read<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET), leading, 1}};
  require(read<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_ORDER) == CUBLASLT_ORDER_COL, kUnsupported,
          "only column-major order is simulated");
  require(std::ranges::min(matrix.sizes) > 0 && matrix.strides[0] >= 0, kInvalid,
          "a matrix is empty or runs backwards");
  require(leading >= rows, kInvalid, "a leading dimension of {} is less than the {} rows", leading, rows);
  if (operation != CUBLAS_OP_N) {
    std::swap(matrix.sizes[1], matrix.sizes[2]);
    std::swap(matrix.strides[1], matrix.strides[2]);
  }
  return matrix;
}

/// The epilogue has only the tanh approximation.
double gelu(double x) { return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2; }

struct Matmul {
  Matmul(cublasLtMatmulDesc_t descriptor, const std::array<cublasLtMatrixLayout_t, 4>& layouts)
      : a(matrix_of(layouts[0], read<cublasOperation_t>(descriptor, CUBLASLT_MATMUL_DESC_TRANSA))),
        b(matrix_of(layouts[1], read<cublasOperation_t>(descriptor, CUBLASLT_MATMUL_DESC_TRANSB))),
        c(matrix_of(layouts[2])),
        d(matrix_of(layouts[3])),
        bias{d.type, d.sizes, {0, 0, 1}, read<const void*>(descriptor, CUBLASLT_MATMUL_DESC_BIAS_POINTER)},
        compute(read<cublasComputeType_t>(descriptor, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE)),
        epilogue(read<uint32_t>(descriptor, CUBLASLT_MATMUL_DESC_EPILOGUE)) {
    require(a.sizes == Sizes{d.sizes[0], b.sizes[2], d.sizes[2]} &&
                b.sizes == Sizes{d.sizes[0], d.sizes[1], a.sizes[1]} && c.sizes == d.sizes,
            kInvalid, "the sizes or batch counts of the matrices do not fit");
    require(d.sizes[0] == 1 || d.strides[0] > 0, kInvalid, "the results of a batch overlap");
    const bool is_half = a.type == CUDA_R_16F || a.type == CUDA_R_16BF;
    const bool suits_inputs = (compute == CUBLAS_COMPUTE_64F && a.type == CUDA_R_64F) ||
                              (compute == CUBLAS_COMPUTE_32F && (is_half || a.type == CUDA_R_32F)) ||
                              (compute == CUBLAS_COMPUTE_32F_FAST_TF32 && a.type == CUDA_R_32F);
    const auto scale = read<cudaDataType>(descriptor, CUBLASLT_MATMUL_DESC_SCALE_TYPE);
    require(suits_inputs && scale == (is_half ? CUDA_R_32F : a.type) && b.type == a.type && c.type == d.type &&
                (d.type == a.type || d.type == scale),
            kUnsupported, "the types of the matrices, the scales and the computation do not go together");
    const uint32_t activation = epilogue & ~CUBLASLT_EPILOGUE_BIAS;
    require(epilogue == CUBLASLT_EPILOGUE_DEFAULT || epilogue == CUBLASLT_EPILOGUE_BIAS ||
                activation == CUBLASLT_EPILOGUE_RELU || activation == CUBLASLT_EPILOGUE_GELU,
            kUnsupported, "epilogue {} is not simulated", epilogue);
  }

  bool has_algorithm() const { return a.type != CUDA_R_64F || epilogue == CUBLASLT_EPILOGUE_DEFAULT; }

  template <class T>
  void run(T alpha, T beta) const {
    const bool as_tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    const std::vector<T> left = a.load<T>(as_tf32), right = b.load<T>(as_tf32);
    const int64_t depth = a.sizes[1], columns = d.sizes[1], rows = d.sizes[2];
    std::vector<T> values(d.count());
    for (int64_t i = 0; i < d.sizes[0] * columns; ++i) {
      accumulate_gemv(&right[i * depth], &left[i / columns * depth * rows], depth, rows, &values[i * rows]);
    }
    blend(alpha, values, beta, c);
    if (epilogue & CUBLASLT_EPILOGUE_BIAS) blend<T>(1, values, 1, bias);
    for (T& x : values) {
      // Nothing promises that a NaN survives ReLU.
      if (epilogue & CUBLASLT_EPILOGUE_RELU) x = x > 0 ? x : 0;
      if (epilogue & CUBLASLT_EPILOGUE_GELU) x = gelu(x);
    }
    d.store(values);
  }

  Array a, b, c, d, bias;
  cublasComputeType_t compute;
  uint32_t epilogue;
};

void check_pointer(const char* name, const Array& array, uint32_t alignment) {
  require(is_allocated(array.data, array.bytes()), kInvalid, "{} is not within device memory", name);
  require(is_aligned(array.data, std::max<size_t>(alignment, array.element_bytes())), kUnsupported,
          "{} lacks the alignment of {} bytes that the algorithm was chosen for", name, alignment);
}

template <class T>
void submit(const Matmul& matmul, const void* alpha_at, const void* beta_at, const Algorithm& algorithm,
            void* workspace, cudaStream_t stream) {
  const T alpha = *static_cast<const T*>(alpha_at), beta = *static_cast<const T*>(beta_at);
  check_pointer("A", matmul.a, algorithm.alignments[0]);
  check_pointer("B", matmul.b, algorithm.alignments[1]);
  if (beta != 0 || matmul.c.data) check_pointer("C", matmul.c, algorithm.alignments[2]);
  check_pointer("D", matmul.d, algorithm.alignments[3]);
  if (matmul.epilogue & CUBLASLT_EPILOGUE_BIAS) check_pointer("the bias", matmul.bias, algorithm.alignments[4]);
  require(!matmul.d.overlaps(matmul.a) && !matmul.d.overlaps(matmul.b), kInvalid, "D overlaps A or B");
  stream_of(stream).submit([=, bytes = algorithm.workspace_bytes] {
    if (bytes > 0) touch(workspace, bytes), fill_with_garbage(workspace, bytes);
    matmul.run(alpha, beta);
  });
}

}  // namespace

extern "C" {

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return serve(CUBLAS_STATUS_NOT_INITIALIZED, [&] { require_no_capture(), create<LtHandle>(handle); });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return serve(CUBLAS_STATUS_INTERNAL_ERROR, [&] { require_no_capture(), destroy<LtHandle>(handle); });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t descriptor,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int requested,
                                              cublasLtMatmulHeuristicResult_t results[], int* count) {
  *count = 0;
  const cublasStatus_t status = serve(CUBLAS_STATUS_INTERNAL_ERROR, [&] {
    find<LtHandle>(handle);
    require(requested > 0, kInvalid, "no algorithm is requested");
    const Matmul matmul(descriptor, {a, b, c, d});
    if (!matmul.has_algorithm()) return;
    // The bias has no preference: the pointer in the descriptor stands for all later ones.
    uint32_t bias_alignment = 16;
    while (!is_aligned(matmul.bias.data, bias_alignment)) bias_alignment /= 2;
    const Algorithm algorithm{
        .alignments = {read<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                       read<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
                       read<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES),
                       read<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES), bias_alignment},
        .workspace_bytes = std::min<size_t>(read<size_t>(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES), 4096)};
    results[0] = {.workspaceSize = algorithm.workspace_bytes, .state = CUBLAS_STATUS_SUCCESS, .wavesCount = 1};
    std::memcpy(&results[0].algo, &algorithm, sizeof algorithm);
    *count = 1;
  });
  return status == CUBLAS_STATUS_SUCCESS && *count == 0 ? kUnsupported : status;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t descriptor, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* chosen, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  return serve(CUBLAS_STATUS_EXECUTION_FAILED, [&] {
    find<LtHandle>(handle);
    Matmul matmul(descriptor, {a_layout, b_layout, c_layout, d_layout});
    matmul.a.data = a, matmul.b.data = b, matmul.c.data = c, matmul.d.data = d;
    Algorithm algorithm;
    if (chosen) std::memcpy(static_cast<void*>(&algorithm), chosen, sizeof algorithm);
    require(algorithm.mark == Algorithm::kMark && matmul.has_algorithm(), kUnsupported,
            "no such algorithm was offered");
    require(workspace_bytes >= algorithm.workspace_bytes &&
                (workspace_bytes == 0 || (is_allocated(workspace, workspace_bytes) && is_aligned(workspace, 256))),
            kInvalid, "the workspace is too small, not within device memory, or not aligned to 256 bytes");
    require(alpha && beta && space_of(alpha) != MemorySpace::kDevice && space_of(beta) != MemorySpace::kDevice,
            kInvalid, "alpha and beta must be on the host");
    (matmul.a.type == CUDA_R_64F ? submit<double> : submit<float>)(matmul, alpha, beta, algorithm, workspace, stream);
  });
}

}  // extern "C"
}  // namespace pirogue::simulator
