// Ops that take or return indices. An out-of-range index is reported at the next synchronisation.

#include <cctype>

#include "dialects/tensor/ops.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/reduction_grid.h"
#include "kernels/cuda/source.h"
#include "kernels/cuda/strided_copy.h"
#include "kernels/loop_nest.h"

namespace pirogue::cuda {
namespace {

std::shared_ptr<const Task> index_function(const std::string& instance) {
  return device_function("indexing.cuh", instance, "IndexArguments");
}

/// For a gather or a scatter, in elements.
IndexArguments index_arguments(const Operation& op, const Signature& s, Queue& queue) {
  const auto [outer, size, inner] = around_axis(s.input_shape(0), op.attr(kAxisAttr));
  return {.outer = outer,
          .size = size,
          .inner = inner,
          .index_count = element_count(s.input_shape(1)),
          .negative_wraps = op.attr(kNegativeWrapsAttr),
          .fault = queue.signals().fault_of({&op})};
}

Grid grid_over_indices(const IndexArguments& a) { return grid_for(a.outer * a.index_count * a.inner); }

/// Rescales `a.inner` to the widest vector that divides it, and returns that vector's type.
std::string vectorize_inner(IndexArguments& a, DType dtype) {
  const size_t run = a.inner * size_of(dtype), piece = widest_access(run);
  a.inner = static_cast<int64_t>(run / piece);
  return type_of_size(piece);
}

Launch gather(const Operation& op, const Signature& s, Queue& queue) {
  IndexArguments a = index_arguments(op, s, queue);
  if (a.size == 0) return {};
  const std::string type = vectorize_inner(a, s.output_dtype());
  return {[&queue, a, function = index_function(fmt::format("gather<{}, {}>", type, template_type(s.input_dtype(1))))](
              const Call& call) mutable {
    std::tie(a.from, a.indices, a.to) = std::tuple(call.inputs[0], call.inputs[1], call.outputs[0]);
    queue.add(function, words_of(grid_over_indices(a), a));
  }};
}

Launch one_hot(const Operation& op, const Signature& s, Queue& queue) {
  IndexArguments a = {.size = s.output_shape().back(),
                      .index_count = element_count(s.input_shape(0)),
                      .fault = op.attr(kLenientAttr) ? nullptr : queue.signals().fault_of({&op})};
  const int64_t one = 1;
  store_elements(s.output_dtype(), &one, 1, &a.one);
  const auto function = index_function(
      fmt::format("one_hot<{}, {}>", type_of_size(size_of(s.output_dtype())), template_type(s.input_dtype(0))));
  return {[&queue, a, function](const Call& call) mutable {
    std::tie(a.indices, a.to) = std::tuple(call.inputs[0], call.outputs[0]);
    queue.add(function, words_of(grid_for(a.index_count * a.size), a));
  }};
}

/// True if the result depends on the order of updates, and the quadratic cost of fixing that order is acceptable.
bool combines_in_order(Reduction kind, DType dtype, int64_t index_count) {
  constexpr int64_t kMaxIndices = 1 << 15;
  return is_float(dtype) && (kind == Reduction::Sum || kind == Reduction::Prod) && index_count <= kMaxIndices;
}

/// The kernel for a reducing scatter: deterministic, or with atomics.
std::string combining_scatter(Reduction reduction, const Signature& s, bool is_in_order) {
  std::string kind(name_of(reduction));
  kind[0] = static_cast<char>(std::toupper(kind[0]));
  const std::string type = template_type(s.output_dtype()), index_type = template_type(s.input_dtype(1));
  if (is_in_order) return fmt::format("scatter_in_order<{}, {}, k{}>", type, index_type, kind);
  const size_t size = size_of(s.output_dtype());
  return fmt::format("scatter_combine<{}, {}, {}, k{}>", type,
                     size == sizeof(uint64_t) ? "unsigned long long" : type_of_size(size), index_type, kind);
}

Launch scatter(const Operation& op, const Signature& s, Queue& queue) {
  IndexArguments a = index_arguments(op, s, queue);
  if (a.index_count == 0) return {[](const Call&) {}};
  const Shape indices = s.input_shape(1), updates = s.input_shape(2);
  Shape update_shape = s.input_shape(0);
  update_shape.insert(update_shape.erase(update_shape.begin() + s.inputs[0].type.axis(op.attr(kAxisAttr))),
                      indices.begin(), indices.end());
  const Reduction kind = op.attr(kKindAttr);
  const bool sets = kind == Reduction::Set, is_in_order = combines_in_order(kind, s.output_dtype(), a.index_count);
  const std::string index_type = template_type(s.input_dtype(1));
  const auto find_last_writers =
      sets || is_in_order
          ? index_function(fmt::format("{}<{}>", sets ? "find_last_writers" : "link_duplicates", index_type))
          : nullptr;
  const auto write =
      index_function(sets ? fmt::format("scatter_set<{}, {}>", vectorize_inner(a, s.output_dtype()), index_type)
                          : combining_scatter(kind, s, is_in_order));
  // Scratch holds `last_writers` and any links between duplicates, then the updates if they are broadcast.
  const int64_t writer_count = is_in_order ? a.size + a.index_count : sets ? a.size : 0;
  const size_t writer_bytes = whole_cache_lines(writer_count * sizeof *a.last_writers),
               size = size_of(s.output_dtype());
  const size_t broadcast_bytes =
      element_count(updates) == element_count(update_shape) ? 0 : element_count(update_shape) * size;
  const auto run = [=, &queue](const Call& call) mutable {
    a.from = broadcast_bytes > 0 ? advanced(call.scratch, 1, writer_bytes) : call.inputs[2];
    std::tie(a.indices, a.to, a.last_writers) =
        std::tuple(call.inputs[1], call.outputs[0], static_cast<unsigned long long*>(call.scratch));
    if (broadcast_bytes > 0) {
      copy_strided(queue, size, update_shape, {call.inputs[2], broadcast_strides(updates, update_shape)},
                   {a.from, dense_strides(update_shape)});
    }
    if (find_last_writers) {
      queue.fill_with_zeros(a.last_writers, writer_bytes);
      queue.add(find_last_writers, words_of(grid_for(a.index_count), a));
    }
    queue.add(write, words_of(grid_over_indices(a), a));
  };
  return {run, writer_bytes + broadcast_bytes};
}

// CUDA has no 8-bit atomics.
std::vector<Operation*> claim_scatter(Operation& op) {
  if (size_of(op.result()->dtype()) == 1 && op.attr(kKindAttr) != Reduction::Set) return {};
  return {&op};
}

Launch arg_reduce(const Operation& op, const Signature& s, Queue& queue) {
  const AroundAxis x = around_axis(s.input_shape(0), op.attr(kAxisAttr));
  const auto function = device_function(
      "indexing.cuh",
      fmt::format("arg_reduce<{}, {}>", template_type(s.input_dtype(0)), op.attr(kKindAttr) == Reduction::Max),
      "ArgReduceArguments");
  return {[&queue, x, function,
           shared = reduction_grid(queue, x.outer * x.inner, x.size, x.inner == 1, false)](const Call& call) {
    const ArgReduceArguments a = {call.inputs[0],    static_cast<int64_t*>(call.outputs[0]),
                                  x.outer * x.inner, x.size,
                                  x.inner,           shared.thread_groups};
    queue.add(function, words_of(shared.grid, a));
  }};
}

}  // namespace

Kernels indexing_kernels() {
  return {{tensor::kGatherOp, kEveryDType, per_shape<gather>},
          {tensor::kOneHotOp, kEveryDType, per_shape<one_hot>},
          {.op = tensor::kScatterOp, .dtypes = kEveryDType, .compile = per_shape<scatter>, .claim = claim_scatter},
          {tensor::kArgReduceOp, kEveryDType, per_shape<arg_reduce>}};
}

}  // namespace pirogue::cuda
