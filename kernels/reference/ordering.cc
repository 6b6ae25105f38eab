#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <utility>

#include "dialects/tensor/ops.h"
#include "kernels/reference/combiner.h"
#include "kernels/reference/kernels.h"

namespace pirogue::reference {
namespace {

Run iota(const Operation&, const Signature& s) {
  return [count = s.output_shape()[0]](const Call& call) {
    auto* out = static_cast<int64_t*>(call.outputs[0]);
    std::iota(out, out + count, 0);
  };
}

/// Streaming top-k: reads each line once, and keeps a bounded buffer of candidates.
template <class Wide>
class TopK {
 public:
  TopK(const Operation& op, const Signature& s)
      : x_(around_axis(s.input_shape(0), op.attr(kAxisAttr))),
        k_(around_axis(s.output_shape(), op.attr(kAxisAttr)).size),
        capacity_(std::min(x_.size, 2 * k_ + kRun)),
        dtype_(s.input_dtype(0)),
        largest_(op.attr(kLargestAttr)) {}

  Launch launch() const { return {*this, capacity_ * sizeof(Candidate)}; }

  void operator()(const Call& call) const {
    auto* best = static_cast<Candidate*>(call.scratch);
    Poller poll;
    for (int64_t line = 0; line < x_.outer * x_.inner; ++line) {
      const int64_t outer = line / x_.inner, inner = line % x_.inner;
      select(static_cast<const std::byte*>(call.inputs[0]) + (outer * x_.size * x_.inner + inner) * size_of(dtype_),
             best, poll);
      for (int64_t i = 0; i < k_; ++i) {
        const int64_t at = (outer * k_ + i) * x_.inner + inner;
        store_elements(dtype_, &best[i].value, 1, static_cast<std::byte*>(call.outputs[0]) + at * size_of(dtype_));
        static_cast<int64_t*>(call.outputs[1])[at] = best[i].index;
      }
    }
  }

 private:
  static constexpr int64_t kRun = 256;

  struct Candidate {
    Wide value;
    int64_t index;
  };

  /// Leaves the best `k` of a line at the front of `best`, in order.
  void select(const std::byte* line, Candidate* best, Poller& poll) const {
    const auto is_ahead = [&](const Candidate& a, const Candidate& b) {
      poll();
      if (a.value == b.value || (std::isnan(a.value) && std::isnan(b.value))) return a.index < b.index;
      return largest_ == (a.value > b.value || std::isnan(a.value));
    };
    int64_t count = 0;
    std::optional<Candidate> last_kept;
    const auto keep_best = [&] {
      std::nth_element(best, best + k_ - 1, best + std::exchange(count, k_), is_ahead);
      last_kept = best[k_ - 1];
    };
    std::array<Wide, kRun> run;
    for (int64_t first = 0, step = x_.inner == 1 ? kRun : 1; first < x_.size; first += step) {
      const int64_t length = std::min(step, x_.size - first);
      load_elements(dtype_, line + first * x_.inner * size_of(dtype_), length, run.data());
      for (int64_t i = 0; i < length; ++i) {
        if (count == capacity_) keep_best();
        if (const Candidate next = {run[i], first + i}; !last_kept || is_ahead(next, *last_kept)) best[count++] = next;
      }
    }
    keep_best();
    std::sort(best, best + k_, is_ahead);
  }

  AroundAxis x_;
  int64_t k_, capacity_;
  DType dtype_;
  bool largest_;
};

Launch top_k(const Operation& op, const Signature& s) {
  return is_float(s.input_dtype(0)) ? TopK<double>(op, s).launch() : TopK<int64_t>(op, s).launch();
}

Run nonzero(const Operation&, const Signature& s) {
  return [shape = s.input_shape(0), strides = dense_strides(s.input_shape(0)),
          count = s.output_shape()[0]](const Call& call) {
    const std::span mask(static_cast<const uint8_t*>(call.inputs[0]), element_count(shape));
    if (const int64_t found = std::ssize(mask) - std::ranges::count(mask, 0); found != count) {
      fail("{} elements are true, not {}", found, count);
    }
    auto* out = static_cast<int64_t*>(call.outputs[0]);
    for (int64_t at = 0; at < std::ssize(mask); ++at) {
      for (size_t axis = 0; mask[at] && axis < shape.size(); ++axis) *out++ = at / strides[axis] % shape[axis];
    }
  };
}

template <class Wide>
Launch scan_in(const Operation& op, const Signature& s) {
  const AroundAxis x = around_axis(s.input_shape(0), op.attr(kAxisAttr));
  const int64_t count = x.outer * x.size * x.inner;
  const auto run = [x, count, dtype = s.input_dtype(0), how = combiner<Wide>(op.attr(kKindAttr)),
                    exclusive = op.attr(kExclusiveAttr), reverse = op.attr(kReverseAttr)](const Call& call) {
    const std::span all(static_cast<Wide*>(call.scratch), count);
    load_elements(dtype, call.inputs[0], all.size(), all.data());
    for (int64_t line = 0; line < x.outer * x.inner; ++line) {
      poll_limits();
      Wide total = how.start;
      for (int64_t i = 0; i < x.size; ++i) {
        Wide& element = all[(line / x.inner * x.size + (reverse ? x.size - 1 - i : i)) * x.inner + line % x.inner];
        const Wide before = std::exchange(total, how.combine(total, element));
        element = exclusive ? before : total;
      }
    }
    store_elements(dtype, all.data(), all.size(), call.outputs[0]);
  };
  return {run, count * sizeof(Wide)};
}

Launch scan(const Operation& op, const Signature& s) {
  return is_float(s.input_dtype(0)) ? scan_in<double>(op, s) : scan_in<int64_t>(op, s);
}

template <class Wide>
bool is_before(Wide a, Wide b) {
  return a < b || (std::isnan(b) && !std::isnan(a));
}

template <class Wide>
Run order_rows_in(const Signature& s) {
  return [s, rows = s.input_shape(0)[0], width = s.input_shape(0)[1]](const Call& call) {
    const Array<Wide> all = widened<Wide>(s, call, 0);
    const auto row = [&](int64_t i) { return all.subspan(i * width, width); };
    auto* order = static_cast<int64_t*>(call.outputs[0]);
    std::iota(order, order + rows, 0);
    require_budget(rows * sizeof(int64_t));
    Poller poll;
    std::stable_sort(order, order + rows, [&](int64_t i, int64_t j) {
      poll();
      return std::ranges::lexicographical_compare(row(i), row(j), is_before<Wide>);
    });
  };
}

Run order_rows(const Operation&, const Signature& s) {
  return is_float(s.input_dtype(0)) ? order_rows_in<double>(s) : order_rows_in<int64_t>(s);
}

template <class Wide>
Run search_sorted_in(const Operation& op, const Signature& s) {
  const Shape lists = s.input_shape(0), wanted = s.input_shape(1);
  return [s, length = lists.back(), per_list = lists.size() == 1 ? element_count(wanted) : wanted.back(),
          right = op.attr(kRightAttr)](const Call& call) {
    const Array<Wide> sorted = widened<Wide>(s, call, 0), values = widened<Wide>(s, call, 1);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      poll_limits();
      const auto list = sorted.subspan(i / per_list * length, length);
      const auto is_passed = [&](Wide x) { return right ? !is_before(values[i], x) : is_before(x, values[i]); };
      static_cast<int64_t*>(call.outputs[0])[i] = std::ranges::partition_point(list, is_passed) - list.begin();
    }
  };
}

Run search_sorted(const Operation& op, const Signature& s) {
  return is_float(s.input_dtype(0)) ? search_sorted_in<double>(op, s) : search_sorted_in<int64_t>(op, s);
}

}  // namespace

Kernels ordering_kernels() {
  return {plain<iota>(tensor::kIotaOp),
          plain<top_k>(tensor::kTopKOp),
          plain<nonzero>(tensor::kNonzeroOp),
          plain<scan>(tensor::kScanOp),
          plain<order_rows>(tensor::kOrderRowsOp),
          plain<search_sorted>(tensor::kSearchSortedOp)};
}

}  // namespace pirogue::reference
