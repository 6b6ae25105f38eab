#include "dialects/tensor/ops.h"
#include "dialects/tensor/slice_range.h"
#include "kernels/combiner.h"
#include "kernels/llvm/op_kernels.h"
#include "kernels/loop_nest.h"
#include "kernels/partition.h"

namespace pirogue::jit {
namespace {

/// Threads take different columns, so each element gets its updates in order.
template <class T>
class Scatter {
 public:
  Scatter(const Operation& op, const Signature& s)
      : x_(around_axis(s.input_shape(0), op.attr(kAxisAttr))),
        count_(element_count(s.input_shape(1))),
        update_count_(element_count(s.input_shape(2))),
        index_dtype_(s.input_dtype(1)),
        kind_(op.attr(kKindAttr)),
        wraps_(op.attr(kNegativeWrapsAttr)),
        totals_size_(std::is_same_v<T, float> && scatter_sums_in_f64(kind_, DType::F32, count_)
                         ? x_.size * std::min(x_.inner, kColumns)
                         : 0),
        partition_({.batch = x_.outer,
                    .rows = x_.inner,
                    .tile_rows = kColumns,
                    .max_block_rows = totals_size_ > 0 ? kColumns : kMaxColumns,
                    .work = 4 * x_.outer * count_ * x_.inner}) {}

  /// Declines updates that are broadcast from more than one element.
  Launch launch() const {
    if (update_count_ != 1 && update_count_ != x_.outer * count_ * x_.inner) return {};
    return {*this, count_ * sizeof(int64_t) + partition_.workers() * totals_size_ * sizeof(double)};
  }

  void operator()(const Call& call) const {
    const std::span indices(static_cast<int64_t*>(call.scratch), count_);
    load_elements(index_dtype_, call.inputs[1], count_, indices.data());
    for (int64_t& index : indices) {
      if (index < 0 || index >= x_.size) index = tensor::checked_index(index, x_.size, wraps_);
    }
    partition_.for_each([&](int64_t worker, const Partition::Task& task) {
      T* x = static_cast<T*>(call.outputs[0]) + task.item * x_.size * x_.inner + task.rows.begin;
      if (totals_size_ == 0) {
        return with_combiner<T>(
            kind_, [&](T /*identity*/, auto combine) { update(call, task, indices, x, x_.inner, combine); });
      }
      // Only the rows that are updated are widened.
      double* totals = static_cast<double*>(call.scratch) + count_ + worker * totals_size_;
      const int64_t width = task.rows.size();
      for (const int64_t i : indices) std::copy_n(x + i * x_.inner, width, totals + i * width);
      update(call, task, indices, totals, width, std::plus<double>());
      for (const int64_t i : indices) std::copy_n(totals + i * width, width, x + i * x_.inner);
    });
  }

 private:
  static constexpr int64_t kColumns = 16, kMaxColumns = 1 << 12;

  template <class Total, class Combine>
  void update(const Call& call, const Partition::Task& task, std::span<const int64_t> indices, Total* totals,
              int64_t stride, Combine combine) const {
    const T* updates = static_cast<const T*>(call.inputs[2]);
    const int64_t width = task.rows.size();
    Poller poll;
    for (int64_t i = 0; i < count_; ++i) {
      poll();
      Total* to = totals + indices[i] * stride;
      if (update_count_ == 1) {
        for (int64_t j = 0; j < width; ++j) to[j] = combine(to[j], *updates);
        continue;
      }
      const T* from = updates + (task.item * count_ + i) * x_.inner + task.rows.begin;
#pragma omp simd
      for (int64_t j = 0; j < width; ++j) to[j] = combine(to[j], from[j]);
    }
  }

  AroundAxis x_;
  int64_t count_, update_count_;
  DType index_dtype_;
  Reduction kind_;
  bool wraps_;
  /// Of each thread's sums in f64, if it has any.
  int64_t totals_size_;
  Partition partition_;
};

}  // namespace

KernelDef scatter_kernel() { return typed_kernel<Scatter>(tensor::kScatterOp); }

}  // namespace pirogue::jit
