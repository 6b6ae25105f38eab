#include "kernels/fused/cpu_schedule.h"

#include <algorithm>
#include <map>

#include "dialects/expr/index_algebra.h"
#include "dialects/expr/transforms/schedule.h"
#include "dialects/expr/transforms/simplify.h"
#include "pir/walk.h"

namespace pirogue::fused {
namespace {

using expr::Loop;
using Nest = std::vector<Loop>;

/// Vectors of a transposed tile. Each lane keeps a cache line in use.
constexpr int64_t kVectorsInTile = 2;

/// `depth` loops, from `outermost` in.
Nest nest_from(const Loop& outermost, size_t depth) {
  Nest nest = {outermost};
  while (nest.size() < depth) nest.push_back(expr::loops_in(nest.back().body()).back());
  return nest;
}

/// `outermost`, and the loops that are nested in it perfectly.
Nest whole_nest(const Loop& outermost) {
  Nest nest = {outermost};
  while (const auto inner = expr::nested_loop(nest.back())) nest.push_back(*inner);
  return nest;
}

/// Puts `loop` in the place of `nest[level]`, of a nest that is now `depth` deep.
void renew(Nest& nest, size_t level, const Loop& loop, size_t depth) {
  const Nest inner = nest_from(loop, depth - level);
  nest.erase(nest.begin() + static_cast<int64_t>(level), nest.end());
  nest.insert(nest.end(), inner.begin(), inner.end());
}

void merge_nest(Nest& nest, Block& kernel) {
  for (size_t level = nest.size(); level-- > 1;) {
    if (!expr::is_free_to_merge(nest[level - 1])) continue;
    renew(nest, level - 1, expr::merge(nest[level - 1]), nest.size() - 1);
    expr::simplify_loops(kernel);
  }
}

/// The loops along a row, one for each pass.
std::vector<Loop> passes_of(const expr::LoopKernel& kernel) {
  return expr::loops_in(kernel.nest.empty() ? kernel.program.body() : kernel.nest.back().body());
}

/// How the loads and stores of tensors move along a loop.
struct Steps {
  int dense = 0, scattered = 0;

  int merit() const { return dense - 2 * scattered; }
};

Steps steps_along(const Loop& loop) {
  expr::IndexAlgebra algebra;
  Steps steps;
  walk(loop.body(), [&](const Operation& op) {
    if ((!op.is("expr.load") && !op.is("expr.store")) || op.operand(0)->producer()) return;
    const Dim stride = algebra.stride(op.operand(1), loop.counter());
    if (stride != 0) ++(stride == 1 ? steps.dense : steps.scattered);
  });
  return steps;
}

/// The trips of a loop that is too short to fill a vector.
std::optional<int64_t> few_trips(const Loop& loop) { return expr::constant_index(loop.end()); }

int64_t lanes_for(Block& kernel, int64_t vector_bytes) {
  size_t widest = size_of(DType::F32);
  walk(kernel, [&](const Operation& op) {
    if (op.is("expr.store") && op.parent() && op.parent()->is("expr.for")) {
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

bool prefers_rows(const expr::LoopKernel& kernel) {
  if (kernel.nest.empty()) return true;
  int merit = 0;
  for (const Loop& pass : passes_of(kernel)) {
    const Loop innermost = whole_nest(pass).back();
    if (few_trips(innermost)) return false;
    merit += steps_along(innermost).merit();
  }
  return merit >= steps_along(kernel.nest.back()).merit();
}

std::vector<Count> share_among_threads(expr::LoopKernel& kernel, int64_t granule_of_last) {
  std::vector<Count> shares;
  for (const Loop& loop : kernel.nest) {
    // The inside of a tile.
    if (!expr::constant_index(loop.begin())) continue;
    const int64_t granule = &loop == &kernel.nest.back() ? granule_of_last : 1, span = granule * loop.step();
    const auto number = static_cast<int64_t>(kernel.sizes.size() + 2 * shares.size());
    shares.emplace_back(
        [end = count_of(loop.end()), span](const Ints& sizes) { return (end(sizes) + span - 1) / span; });
    Builder b(kernel.program.body().front());
    Value* part = b("expr.size", {}, {{"index", number}, {"may_be_zero", true}});
    expr::parallelize(loop, part, b("expr.size", {}, {{"index", number + 1}}), granule);
  }
  return shares;
}

}  // namespace

Count count_of(Value* value) {
  expr::IndexAlgebra algebra;
  std::map<std::string, int64_t> places;
  const Dim dim = algebra.of(value);
  dim.substitute([&](const std::string& symbol) {
    const Operation* size = algebra.value_of(symbol)->producer("expr.size");
    if (!size) fail("a count depends on more than sizes");
    places[symbol] = size->attr("index").as_int();
    return 1;
  });
  return [dim, places](const Ints& sizes) {
    return dim.substitute([&](const std::string& symbol) { return sizes[places.at(symbol)]; }).value();
  };
}

void merge_loops(expr::LoopKernel& kernel) {
  merge_nest(kernel.nest, kernel.program.body());
  for (const Loop& pass : passes_of(kernel)) {
    Nest nest = whole_nest(pass);
    merge_nest(nest, kernel.program.body());
  }
}

std::vector<Count> schedule_for_cpu(expr::LoopKernel& kernel, int64_t vector_bytes) {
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
  std::vector<Count> shares = share_among_threads(kernel, along_rows ? 1 : lanes);
  if (along_rows) {
    for (const Loop& pass : passes_of(kernel)) expr::vectorize(whole_nest(pass).back(), lanes);
  } else if (!nest.empty()) {
    expr::vectorize(nest.back(), lanes);
  }
  nest.clear();
  expr::simplify_loops(kernel.program.body());
  return shares;
}

}  // namespace pirogue::fused
