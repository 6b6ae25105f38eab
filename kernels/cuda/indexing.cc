// Ops that take or give indices. An index that is out of range is reported when the host next waits.

#include <cctype>

#include "dialects/tensor/ops.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/source.h"
#include "kernels/cuda/strided_copy.h"
#include "kernels/cuda/teams.h"
#include "kernels/loop_nest.h"

namespace pirogue::cuda {
namespace {

std::shared_ptr<const Task> index_function(const std::string& instance) {
  return device_function("indexing.cuh", instance, "IndexArguments");
}

/// For a gather or a scatter, in elements.
IndexArguments picks_of(const Operation& op, const Signature& s, Queue& queue) {
  const auto [outer, size, inner] = around_axis(s.input_shape(0), op.attr(kAxisAttr));
  return {.outer = outer,
          .size = size,
          .inner = inner,
          .picks = element_count(s.input_shape(1)),
          .negative_wraps = op.attr(kNegativeWrapsAttr),
          .fault = queue.signals().fault_of({&op})};
}

Grid grid_over_picks(const IndexArguments& a) { return grid_for(a.outer * a.picks * a.inner); }

/// Counts `a.inner` in the widest pieces that it divides into, and gives their type.
std::string move_in_pieces(IndexArguments& a, DType dtype) {
  const size_t run = a.inner * size_of(dtype), piece = widest_access(run);
  a.inner = static_cast<int64_t>(run / piece);
  return type_of_size(piece);
}

Launch gather(const Operation& op, const Signature& s, Queue& queue) {
  IndexArguments a = picks_of(op, s, queue);
  if (a.size == 0) return {};
  const std::string type = move_in_pieces(a, s.output_dtype());
  return {[&queue, a, function = index_function(fmt::format("gather<{}, {}>", type, template_type(s.input_dtype(1))))](
              const Call& call) mutable {
    std::tie(a.from, a.indices, a.to) = std::tuple(call.inputs[0], call.inputs[1], call.outputs[0]);
    queue.add(function, words_of(grid_over_picks(a), a));
  }};
}

Launch one_hot(const Operation& op, const Signature& s, Queue& queue) {
  IndexArguments a = {.size = s.output_shape().back(),
                      .picks = element_count(s.input_shape(0)),
                      .fault = op.attr(kLenientAttr) ? nullptr : queue.signals().fault_of({&op})};
  const int64_t one = 1;
  store_elements(s.output_dtype(), &one, 1, &a.one);
  const auto function = index_function(
      fmt::format("one_hot<{}, {}>", type_of_size(size_of(s.output_dtype())), template_type(s.input_dtype(0))));
  return {[&queue, a, function](const Call& call) mutable {
    std::tie(a.indices, a.to) = std::tuple(call.inputs[0], call.outputs[0]);
    queue.add(function, words_of(grid_for(a.picks * a.size), a));
  }};
}

/// Whether the order of the updates changes the result, and can be fixed: that takes time in the square of their
/// number.
bool combines_in_order(Reduction kind, DType dtype, int64_t picks) {
  constexpr int64_t kMaxPicks = 1 << 15;
  return is_float(dtype) && (kind == Reduction::Sum || kind == Reduction::Prod) && picks <= kMaxPicks;
}

/// The kernel that combines updates with what is there, in order or by atomics.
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
  IndexArguments a = picks_of(op, s, queue);
  if (a.picks == 0) return {[](const Call&) {}};
  const Shape indices = s.input_shape(1), updates = s.input_shape(2);
  Shape places = s.input_shape(0);
  places.insert(places.erase(places.begin() + s.inputs[0].type.axis(op.attr(kAxisAttr))), indices.begin(),
                indices.end());
  const Reduction kind = op.attr(kKindAttr);
  const bool sets = kind == Reduction::Set, is_in_order = combines_in_order(kind, s.output_dtype(), a.picks);
  const std::string index_type = template_type(s.input_dtype(1));
  const auto find_winners =
      sets || is_in_order ? index_function(fmt::format("{}<{}>", sets ? "find_winners" : "chain_picks", index_type))
                          : nullptr;
  const auto write =
      index_function(sets ? fmt::format("scatter_set<{}, {}>", move_in_pieces(a, s.output_dtype()), index_type)
                          : combining_scatter(kind, s, is_in_order));
  // Scratch memory holds the winners and any chains, and then the updates if they are broadcast.
  const int64_t winners = is_in_order ? a.size + a.picks : sets ? a.size : 0;
  const size_t winner_bytes = whole_cache_lines(winners * sizeof *a.winners), size = size_of(s.output_dtype());
  const size_t spread_bytes = element_count(updates) == element_count(places) ? 0 : element_count(places) * size;
  const auto run = [=, &queue](const Call& call) mutable {
    a.from = spread_bytes > 0 ? advanced(call.scratch, 1, winner_bytes) : call.inputs[2];
    std::tie(a.indices, a.to, a.winners) =
        std::tuple(call.inputs[1], call.outputs[0], static_cast<unsigned long long*>(call.scratch));
    if (spread_bytes > 0) {
      copy_strided(queue, size, places, {call.inputs[2], broadcast_strides(updates, places)},
                   {a.from, dense_strides(places)});
    }
    if (find_winners) {
      queue.fill_with_zeros(a.winners, winner_bytes);
      queue.add(find_winners, words_of(grid_for(a.picks), a));
    }
    queue.add(write, words_of(grid_over_picks(a), a));
  };
  return {run, winner_bytes + spread_bytes};
}

// There is no atomic on single bytes.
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
           shared = team_grid(queue, x.outer * x.inner, x.size, x.inner == 1, false)](const Call& call) {
    const ArgReduceArguments a = {
        call.inputs[0], static_cast<int64_t*>(call.outputs[0]), x.outer * x.inner, x.size, x.inner, shared.teams};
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
