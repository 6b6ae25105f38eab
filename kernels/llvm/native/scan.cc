#include <array>

#include "dialects/tensor/ops.h"
#include "kernels/combiner.h"
#include "kernels/llvm/native/column_tiles.h"
#include "kernels/llvm/op_kernels.h"
#include "kernels/loop_nest.h"

namespace pirogue::jit {
namespace {

/// Each line is scanned in order, in f64 or i64. Neighbouring columns are scanned together, as vectors.
template <class T>
class Scan {
 public:
  Scan(const Operation& op, const Signature& s)
      : x_(around_axis(s.input_shape(0), op.attr(kAxisAttr))),
        kind_(op.attr(kKindAttr)),
        is_exclusive_(op.attr(kExclusiveAttr)),
        is_reversed_(op.attr(kReverseAttr)) {}

  Launch launch() const { return {*this}; }

  void operator()(const Call& call) const {
    with_combiner<Wide>(kind_, [&](Wide identity, auto combine) {
      for_each_column_tile(x_.outer, x_.inner, 4 * x_.size, [&](int64_t outer, int64_t column, auto width) {
        this->template scan<decltype(width)::value>(call, outer * x_.size * x_.inner + column, identity, combine);
      });
    });
  }

 private:
  using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;

  template <int64_t kWidth, class Combine>
  void scan(const Call& call, int64_t first, Wide identity, Combine combine) const {
    const int64_t step = is_reversed_ ? -x_.inner : x_.inner, lag = is_exclusive_ ? step : 0;
    const T* from = static_cast<const T*>(call.inputs[0]);
    T* to = static_cast<T*>(call.outputs[0]);
    int64_t at = first + (is_reversed_ ? (x_.size - 1) * x_.inner : 0);
    std::array<Wide, kWidth> totals;
    totals.fill(identity);
    if (is_exclusive_) std::fill_n(to + at, kWidth, static_cast<T>(identity));
    Poller poll;
    for (int64_t left = x_.size - is_exclusive_; left > 0; --left, at += step) {
      poll();
#pragma omp simd
      for (int64_t j = 0; j < kWidth; ++j) {
        to[at + lag + j] = static_cast<T>(totals[j] = combine(totals[j], from[at + j]));
      }
    }
  }

  AroundAxis x_;
  Reduction kind_;
  bool is_exclusive_, is_reversed_;
};

}  // namespace

KernelDef scan_kernel() { return typed_kernel<Scan>(tensor::kScanOp); }

}  // namespace pirogue::jit
