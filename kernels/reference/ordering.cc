#include <algorithm>
#include <numeric>
#include <utility>

#include "dialects/tensor/ops.h"
#include "kernels/combiner.h"
#include "kernels/reference/kernels.h"

namespace pirogue::reference {
namespace {

Run iota(const Operation&, const Signature& s) {
  return [count = s.output_shape()[0]](const Call& call) {
    auto* out = static_cast<int64_t*>(call.outputs[0]);
    std::iota(out, out + count, 0);
  };
}

/// NaN is last.
template <class Wide>
bool is_before(Wide a, Wide b) {
  return a < b || (std::isnan(b) && !std::isnan(a));
}

template <class Wide>
Run top_k_in(const Operation& op, const Signature& s) {
  return [x = around_axis(s.input_shape(0), op.attr(kAxisAttr)),
          k = around_axis(s.output_shape(), op.attr(kAxisAttr)).size, dtype = s.input_dtype(0),
          largest = op.attr(kLargestAttr)](const Call& call) {
    const Array<std::pair<Wide, int64_t>> line(x.size);
    Poller poll;
    const auto is_ahead = [&](const auto& a, const auto& b) {
      poll();
      const bool is_lower = is_before(a.first, b.first), is_greater = is_before(b.first, a.first);
      return is_lower == is_greater ? a.second < b.second : largest == is_greater;
    };
    for (int64_t number = 0; number < x.outer * x.inner; ++number) {
      const auto offset = [&](int64_t size, int64_t i) {
        return (number / x.inner * size + i) * x.inner + number % x.inner;
      };
      for (int64_t i = 0; i < x.size; ++i) {
        poll();
        load_elements(dtype, static_cast<const std::byte*>(call.inputs[0]) + offset(x.size, i) * size_of(dtype), 1,
                      &line[i].first);
        line[i].second = i;
      }
      std::partial_sort(line.begin(), line.begin() + k, line.end(), is_ahead);
      for (int64_t i = 0; i < k; ++i) {
        store_elements(dtype, &line[i].first, 1,
                       static_cast<std::byte*>(call.outputs[0]) + offset(k, i) * size_of(dtype));
        static_cast<int64_t*>(call.outputs[1])[offset(k, i)] = line[i].second;
      }
    }
  };
}

Run top_k(const Operation& op, const Signature& s) {
  return is_float(s.input_dtype(0)) ? top_k_in<double>(op, s) : top_k_in<int64_t>(op, s);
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
