#include <cstring>

#include "dialects/tensor/ops.h"
#include "kernels/llvm/gemm/gemm.h"
#include "kernels/llvm/native/best_first.h"
#include "kernels/llvm/op_kernels.h"
#include "kernels/loop_nest.h"

namespace pirogue::jit {
namespace {

/// It ranks in `T`, to which a line of another dtype is converted.
template <class T>
class TopK {
 public:
  TopK(const Operation& op, const Signature& s)
      : x_(around_axis(s.input_shape(0), op.attr(kAxisAttr))),
        k_(around_axis(s.output_shape(), op.attr(kAxisAttr)).size),
        dtype_(s.input_dtype(0)),
        bytes_(size_of(dtype_)),
        largest_(op.attr(kLargestAttr)) {}

  Launch launch() const {
    constexpr int64_t kWorkPerResult = 64;
    const int64_t lines = x_.outer * x_.inner, work = 2 * x_.size + kWorkPerResult * k_;
    return launch_tasks(Partition({.rows = lines, .max_block_rows = grain_for(work), .work = lines * work}),
                        best_first_bytes(x_.size, k_) + (is_read_in_place() ? 0 : x_.size * sizeof(T)), *this);
  }

  void operator()(const Call& call, const Partition::Task& task) const {
    for (int64_t number = task.rows.begin; number < task.rows.end; ++number) {
      const int64_t outer = number / x_.inner, inner = number % x_.inner;
      const auto* first = static_cast<const std::byte*>(call.inputs[0]) + (outer * x_.size * x_.inner + inner) * bytes_;
      const T* line = is_read_in_place() ? reinterpret_cast<const T*>(first) : copy_of(first, call);
      int64_t at = outer * k_ * x_.inner + inner;
      for (const Ranked& best : best_first<T>({line, line + x_.size}, k_, largest_, call.scratch)) {
        std::memcpy(static_cast<std::byte*>(call.outputs[0]) + at * bytes_, first + best.index * x_.inner * bytes_,
                    bytes_);
        static_cast<int64_t*>(call.outputs[1])[at] = best.index;
        at += x_.inner;
      }
    }
  }

 private:
  bool is_read_in_place() const { return x_.inner == 1 && bytes_ == sizeof(T); }

  const T* copy_of(const std::byte* first, const Call& call) const {
    T* copy = reinterpret_cast<T*>(static_cast<std::byte*>(call.scratch) + best_first_bytes(x_.size, k_));
    for (int64_t i = 0, run = x_.inner == 1 ? x_.size : 1; i < x_.size; i += run) {
      if constexpr (std::is_same_v<T, float>) {
        copy[i] = reinterpret_cast<const float*>(first)[i * x_.inner];
      } else {
        load_elements(dtype_, first + i * x_.inner * bytes_, run, copy + i);
      }
    }
    return copy;
  }

  AroundAxis x_;
  int64_t k_;
  DType dtype_;
  size_t bytes_;
  bool largest_;
};

Launch prepare(const Operation& op, const Signature& s) {
  if (s.input_dtype(0) == DType::F32) return TopK<float>(op, s).launch();
  return is_float(s.input_dtype(0)) ? TopK<double>(op, s).launch() : TopK<int64_t>(op, s).launch();
}

}  // namespace

KernelDef top_k_kernel() { return per_shape<prepare>(tensor::kTopKOp, {kAllDTypes.begin(), kAllDTypes.end()}); }

}  // namespace pirogue::jit
