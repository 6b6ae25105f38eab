#include <algorithm>
#include <numeric>
#include <utility>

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

template <class Wide>
Run top_k_in(const Operation& op, const Signature& s) {
  const AroundAxis x = around_axis(s.input_shape(0), op.attr("axis").as_int());
  return [x, k = around_axis(s.output_shape(), op.attr("axis").as_int()).size, dtype = s.input_dtype(0),
          largest = op.attr("largest").as_bool(), all = std::vector<Wide>(x.outer * x.size * x.inner),
          order = Ints(x.size)](const Call& call) mutable {
    load_elements(dtype, call.inputs[0], all.size(), all.data());
    for (int64_t line = 0; line < x.outer * x.inner; ++line) {
      const Wide* first = &all[line / x.inner * x.size * x.inner + line % x.inner];
      const auto is_ahead = [&](int64_t i, int64_t j) {
        const Wide a = first[i * x.inner], b = first[j * x.inner];
        if (a == b || (std::isnan(a) && std::isnan(b))) return i < j;
        return largest == (a > b || std::isnan(a));
      };
      std::iota(order.begin(), order.end(), 0);
      std::nth_element(order.begin(), order.begin() + k - 1, order.end(), is_ahead);
      std::sort(order.begin(), order.begin() + k, is_ahead);
      for (int64_t i = 0; i < k; ++i) {
        const int64_t at = (line / x.inner * k + i) * x.inner + line % x.inner;
        store_elements(dtype, first + order[i] * x.inner, 1,
                       static_cast<std::byte*>(call.outputs[0]) + at * size_of(dtype));
        static_cast<int64_t*>(call.outputs[1])[at] = order[i];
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
Run scan_in(const Operation& op, const Signature& s) {
  const AroundAxis x = around_axis(s.input_shape(0), op.attr("axis").as_int());
  return [x, dtype = s.input_dtype(0), how = combiner<Wide>(op.attr("kind").as_string()),
          exclusive = op.attr("exclusive").as_bool(), reverse = op.attr("reverse").as_bool(),
          all = std::vector<Wide>(x.outer * x.size * x.inner)](const Call& call) mutable {
    load_elements(dtype, call.inputs[0], all.size(), all.data());
    for (int64_t line = 0; line < x.outer * x.inner; ++line) {
      Wide total = how.start;
      for (int64_t i = 0; i < x.size; ++i) {
        Wide& element = all[(line / x.inner * x.size + (reverse ? x.size - 1 - i : i)) * x.inner + line % x.inner];
        const Wide before = std::exchange(total, how.combine(total, element));
        element = exclusive ? before : total;
      }
    }
    store_elements(dtype, all.data(), all.size(), call.outputs[0]);
  };
}

Run scan(const Operation& op, const Signature& s) {
  return is_float(s.input_dtype(0)) ? scan_in<double>(op, s) : scan_in<int64_t>(op, s);
}

template <class Wide>
bool is_before(Wide a, Wide b) {
  return a < b || (std::isnan(b) && !std::isnan(a));
}

template <class Wide>
Run order_rows_in(const Signature& s) {
  return [s, rows = s.input_shape(0)[0], width = s.input_shape(0)[1]](const Call& call) {
    const std::vector<Wide> all = widened<Wide>(s, call, 0);
    const auto row = [&](int64_t i) { return std::span(all).subspan(i * width, width); };
    auto* order = static_cast<int64_t*>(call.outputs[0]);
    std::iota(order, order + rows, 0);
    std::stable_sort(order, order + rows, [&](int64_t i, int64_t j) {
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
          right = op.attr("right").as_bool()](const Call& call) {
    const std::vector<Wide> sorted = widened<Wide>(s, call, 0), values = widened<Wide>(s, call, 1);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const auto list = std::span(sorted).subspan(i / per_list * length, length);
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
  return {
      plain<iota>("tensor.iota"), plain<top_k>("tensor.top_k"),           plain<nonzero>("tensor.nonzero"),
      plain<scan>("tensor.scan"), plain<order_rows>("tensor.order_rows"), plain<search_sorted>("tensor.search_sorted")};
}

}  // namespace pirogue::reference
