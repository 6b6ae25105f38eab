#include "kernels/fused/cpu_schedule.h"

#include <algorithm>
#include <bit>

#include "dialects/expr/index_algebra.h"
#include "dialects/expr/ops.h"
#include "dialects/expr/transforms/schedule.h"
#include "dialects/expr/transforms/simplify.h"
#include "pir/walk.h"

namespace pirogue::fused {
namespace {

/// Vectors of a transposed tile. Each lane keeps a cache line in use.
constexpr int64_t kVectorsInTile = 2;

int64_t lanes_for(Block& kernel, int64_t vector_bytes) {
  size_t widest = size_of(DType::F32);
  walk(kernel, [&](const Operation& op) {
    if (op.is(expr::kStoreOp) && op.parent() && op.parent()->is(expr::kForOp)) {
      widest = std::max(widest, size_of(op.operand(2)->dtype()));
    }
    if (op.results().size() == 1 && op.result()->dtype() == DType::F64) widest = size_of(DType::F64);
  });
  return vector_bytes / static_cast<int64_t>(widest);
}

/// Where a load runs along an outer loop and the stores along the innermost, the latter is cut into tiles, and each
/// tile is finished before the next is begun.
void tile_transposed(Nest& nest, int64_t lanes) {
  if (nest.size() < 2 || steps_along(nest.back()).scattered == 0) return;
  const auto across = std::ranges::find_if(nest, [](const Loop& loop) { return steps_along(loop).dense > 0; });
  const auto level = static_cast<size_t>(across - nest.begin()), last = nest.size() - 1;
  if (level >= last) return;
  renew(nest, last, expr::split(nest[last], kVectorsInTile * lanes), nest.size() + 1);
  for (size_t at = last; at-- > level;) renew(nest, at, expr::reorder(nest[at]), nest.size());
}

/// Takes a sum in blocks along each loop of `pass`. Gives its innermost loop, which will make `lanes` trips at once.
Loop with_sum_in_blocks(const Loop& pass, int64_t lanes) {
  if (!is_float_sum(pass)) return whole_nest(pass).back();
  for (Loop loop = pass;; loop = expr::loops_in(loop.body()).back()) {
    const bool is_innermost = !expr::nested_loop(loop);
    if (!few_trips(loop)) loop = expr::sum_in_blocks(loop, kTermsInBlock * (is_innermost ? lanes : 1), DType::F64);
    if (is_innermost) return loop;
  }
}

std::vector<CpuSchedule::SharedLoop> share_among_threads(expr::LoopKernel& kernel, int64_t granule_of_last) {
  std::vector<CpuSchedule::SharedLoop> shared;
  for (const Loop& loop : kernel.nest) {
    // The inside of a tile.
    if (!expr::constant_index(loop.begin())) continue;
    const int64_t granule = &loop == &kernel.nest.back() ? granule_of_last : 1, span = granule * loop.step();
    const auto number = static_cast<int64_t>(kernel.sizes.size() + 2 * shared.size());
    shared.push_back({polynomial_of(loop.end()), span});
    Builder b(kernel.program.body().front());
    Value* part = b(expr::kSizeOp, {}, {{kIndexAttr, number}, {kMayBeZeroAttr, true}});
    expr::parallelize(loop, part, b(expr::kSizeOp, {}, {{kIndexAttr, number + 1}}), granule);
  }
  return shared;
}

}  // namespace

CpuSchedule schedule_for_cpu(expr::LoopKernel& kernel, int64_t vector_bytes) {
  Nest& nest = kernel.nest;
  const int64_t lanes = lanes_for(kernel.program.body(), vector_bytes);
  merge_loops(kernel);
  const bool has_passes = !passes_of(kernel).empty(), along_rows = has_passes && prefers_rows(kernel);
  if (!has_passes && nest.size() > 1 && few_trips(nest.back())) {
    expr::unroll(nest.back(), *few_trips(nest.back()));
    nest.pop_back();
    expr::simplify_loops(kernel.program.body());
  } else if (!has_passes) {
    tile_transposed(nest, lanes);
  }
  // A column reduction visits each cache line once, so it must use the whole line.
  const int64_t width = has_passes ? lanes * std::max<int64_t>(kCacheLine / vector_bytes, 1) : lanes;
  CpuSchedule schedule = {share_among_threads(kernel, along_rows ? 1 : width)};
  if (along_rows) {
    for (const Loop& pass : passes_of(kernel)) expr::vectorize(with_sum_in_blocks(pass, lanes), lanes);
  } else if (!nest.empty()) {
    for (const Loop& pass : has_passes ? passes_of(kernel) : Nest()) with_sum_in_blocks(pass, 1);
    for (const Loop& piece : expr::cut_at_branches(nest.back())) expr::vectorize(piece, width);
  }
  nest.clear();
  expr::simplify_loops(kernel.program.body());
  for (const Operation& op : kernel.program.body()) {
    if (op.is(expr::kAllocOp)) schedule.locals.push_back({polynomial_of(op.operand(0)), size_of(op.result()->dtype())});
  }
  return schedule;
}

void schedule_small(expr::LoopKernel& kernel) {
  merge_loops(kernel);
  if (kernel.nest.empty() || (!passes_of(kernel).empty() && prefers_rows(kernel))) {
    for (const Loop& pass : passes_of(kernel)) vectorize_whole(whole_nest(pass).back());
  } else {
    for (const Loop& piece : expr::cut_at_branches(kernel.nest.back())) vectorize_whole(piece);
  }
  kernel.nest.clear();
  expr::tidy(kernel.program.body());
}

void vectorize_whole(const Loop& loop) {
  expr::IndexAlgebra algebra;
  const Dim trips = algebra.of(loop.end()) - algebra.of(loop.begin());
  // `expr.reduce` takes a power of two, be it of a carry or of the mask of a branch.
  bool reduces = !loop.carried().empty();
  walk(loop.body(), [&](const Operation& op) { reduces = reduces || op.is(expr::kIfOp); });
  for (int64_t left = trips.is_constant() ? trips.value() : 0; left > 1;) {
    const auto lanes = reduces ? static_cast<int64_t>(std::bit_floor<uint64_t>(left)) : left;
    expr::vectorize(loop, lanes, expr::Remainder::ScalarLoop);
    left -= lanes;
  }
}

}  // namespace pirogue::fused
