#include <algorithm>
#include <cmath>
#include <limits>

#include "dialects/expr/expr.h"
#include "dialects/expr/ops.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "kernels/combiner.h"
#include "kernels/reference/kernels.h"

namespace pirogue::reference {
namespace {

/// Calls `visit(row, column, elements)` on runs of a dense matrix's elements, widened a few at a time.
template <class Wide, class Visit>
void for_each_run(DType dtype, const void* data, int64_t rows, int64_t columns, const Visit& visit) {
  std::array<Wide, 256> run;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += std::ssize(run)) {
      poll_limits();
      const size_t count = std::min(columns - column, std::ssize(run));
      load_elements(dtype, static_cast<const std::byte*>(data) + (row * columns + column) * size_of(dtype), count,
                    run.data());
      visit(row, column, std::span(run.data(), count));
    }
  }
}

/// A reduction's identity, which is also its result for no elements.
template <class Wide>
Wide identity_of(const Operation& op, DType dtype) {
  const Reduction kind = op.attr(kKindAttr);
  if (is_float(dtype) || (kind != Reduction::Min && kind != Reduction::Max)) return combiner<Wide>(kind).start;
  const OpName scalar_op = kind == Reduction::Min ? expr::kMinimumOp : expr::kMaximumOp;
  const expr::Meaning& extreme = *expr::meaning_named(op.context(), scalar_op.short_name());
  return static_cast<Wide>(expr::identity_of(extreme, dtype).ints()[0]);
}

template <class Wide>
Launch reduce_in(const Operation& op, const Signature& s) {
  const Reduction kind = op.attr(kKindAttr);
  const Shape from = s.input_shape(0), to = s.output_shape();
  const int64_t results = element_count(to), count = element_count(from) / results;
  if (count == 0 && kind == Reduction::Mean && !is_float(s.output_dtype())) fail("there is no mean of no integers");
  Combiner<Wide> how = combiner<Wide>(kind);
  how.start = identity_of<Wide>(op, s.output_dtype());
  const auto run = [=, nest = LoopNest(from, {dense_strides(from), broadcast_strides(to, from)}),
                    is_mean = kind == Reduction::Mean](const Call& call) {
    const std::span totals(static_cast<Wide*>(call.scratch), results);
    std::ranges::fill(totals, how.start);
    for_each_run<Wide>(s.input_dtype(0), call.inputs[0], nest.rows(), nest.columns(),
                       [&](int64_t row, int64_t column, std::span<const Wide> run) {
                         Wide* total = totals.data() + nest.row_offset(1, row) + column * nest.column_stride(1);
                         for (const Wide x : run) {
                           *total = how.combine(*total, x);
                           total += nest.column_stride(1);
                         }
                       });
    for (Wide& total : totals) total /= is_mean ? static_cast<Wide>(count) : 1;
    store_result(s, call, totals);
  };
  return {run, results * sizeof(Wide)};
}

Launch reduce(const Operation& op, const Signature& s) {
  return is_float(s.output_dtype()) ? reduce_in<double>(op, s) : reduce_in<int64_t>(op, s);
}

template <class Wide>
Launch arg_reduce_in(const Operation& op, const Signature& s) {
  const AroundAxis x = around_axis(s.input_shape(0), op.attr(kAxisAttr));
  const auto run = [x, dtype = s.input_dtype(0), wants_max = op.attr(kKindAttr) == Reduction::Max](const Call& call) {
    auto* best = static_cast<Wide*>(call.scratch);
    auto* indices = static_cast<int64_t*>(call.outputs[0]);
    for_each_run<Wide>(dtype, call.inputs[0], x.outer, x.size * x.inner,
                       [&](int64_t outer, int64_t at, std::span<const Wide> run) {
                         for (const Wide value : run) {
                           const int64_t index = at / x.inner, slot = outer * x.inner + at % x.inner;
                           if (index == 0 || (wants_max ? value > best[slot] : value < best[slot]) ||
                               (std::isnan(value) && !std::isnan(best[slot]))) {
                             best[slot] = value;
                             indices[slot] = index;
                           }
                           ++at;
                         }
                       });
  };
  return {run, x.outer * x.inner * sizeof(Wide)};
}

Launch arg_reduce(const Operation& op, const Signature& s) {
  return is_float(s.input_dtype(0)) ? arg_reduce_in<double>(op, s) : arg_reduce_in<int64_t>(op, s);
}

/// Calls `change` on each line of elements along an axis, and stores the lines as the result.
void transform_lines(const Signature& s, const Call& call, int64_t axis,
                     const std::function<void(std::span<double>)>& change) {
  const AroundAxis x = around_axis(s.input_shape(0), axis);
  const Array<double> elements = widened<double>(s, call, 0), line(x.size);
  for (int64_t outer = 0; outer < x.outer; ++outer) {
    for (int64_t inner = 0; inner < x.inner; ++inner) {
      double* first = &elements[outer * x.size * x.inner + inner];
      for (int64_t i = 0; i < x.size; ++i) line[i] = first[i * x.inner];
      poll_limits();
      change(line);
      for (int64_t i = 0; i < x.size; ++i) first[i * x.inner] = line[i];
    }
  }
  store_result(s, call, elements);
}

Run softmax(const Operation& op, const Signature& s) {
  return [s, axis = op.attr(kAxisAttr)](const Call& call) {
    transform_lines(s, call, axis, [](std::span<double> line) {
      const double highest = std::ranges::max(line);
      double total = 0;
      for (double& x : line) total += x = std::exp(x - highest);
      for (double& x : line) x /= total;
    });
  };
}

Run layer_norm(const Operation& op, const Signature& s) {
  return [s, epsilon = op.attr(kEpsilonAttr)](const Call& call) {
    const Array<double> scale = widened<double>(s, call, 1), bias = widened<double>(s, call, 2);
    transform_lines(s, call, -1, [&](std::span<double> line) {
      const auto count = static_cast<double>(line.size());
      double mean = 0, variance = 0;
      for (const double x : line) mean += x / count;
      for (const double x : line) variance += (x - mean) * (x - mean) / count;
      for (size_t i = 0; i < line.size(); ++i) {
        line[i] = (line[i] - mean) / std::sqrt(variance + epsilon) * scale[i] + bias[i];
      }
    });
  };
}

// Max and mean over a box are separable, so pool one axis at a time.
Run adaptive_pool(const Operation& op, const Signature& s) {
  const Reduction kind = op.attr(kKindAttr);
  return [s, how = combiner<double>(kind), is_mean = kind == Reduction::Mean,
          axes = tensor::distinct_axes(s.inputs[0].type, op.attr(kAxesAttr))](const Call& call) {
    Array<double> elements = widened<double>(s, call, 0);
    Shape shape = s.input_shape(0);
    for (const int64_t axis : axes) {
      const AroundAxis x = around_axis(shape, axis);
      const int64_t bins = shape[axis] = s.output_shape()[axis];
      Array<double> pooled(element_count(shape), how.start);
      for (int64_t at = 0; at < std::ssize(pooled); ++at) {
        const int64_t outer = at / x.inner / bins, bin = at / x.inner % bins;
        const int64_t begin = bin * x.size / bins, end = ((bin + 1) * x.size + bins - 1) / bins;
        for (int64_t i = begin; i < end; ++i) {
          pooled[at] = how.combine(pooled[at], elements[(outer * x.size + i) * x.inner + at % x.inner]);
        }
        if (is_mean) pooled[at] /= static_cast<double>(end - begin);
      }
      elements = std::move(pooled);
    }
    store_result(s, call, elements);
  };
}

}  // namespace

Kernels reduction_kernels() {
  return {plain<reduce>(tensor::kReduceOp), plain<arg_reduce>(tensor::kArgReduceOp), plain<softmax>(tensor::kSoftmaxOp),
          plain<layer_norm>(tensor::kLayerNormOp), plain<adaptive_pool>(tensor::kAdaptivePoolOp)};
}

}  // namespace pirogue::reference
