#include "dialects/tensor/transforms/unroll_loops.h"

#include "dialects/tensor/transforms/trip_count.h"
#include "pir/op_view.h"
#include "pir/rewriter.h"
#include "pir/walk.h"

namespace pirogue::tensor {
namespace {

constexpr int64_t kMaxTrips = 4, kMaxOpCount = 64;

bool unroll(Rewriter& b, LoopOp loop) {
  const auto count = trip_count(*loop);
  const auto trips = count ? count->constant() : std::nullopt;
  if (!trips || *trips > kMaxTrips) return false;
  int64_t size = 0;
  walk(*loop, [&](const Operation& op) { size += !op.has(Trait::Constant | Trait::Terminator); });
  if (*trips > 1 && *trips * size > kMaxOpCount) return false;

  Values state = loop.initial_values();
  for (int64_t trip = 0; trip < *trips; ++trip) {
    ValueMap map;
    map.set(loop.carries(), state);
    state = b.clone_body(loop.body(), map);
    state.erase(state.begin());  // the condition
  }
  return b.replace(state);
}

}  // namespace

void unroll_loops(Block& block) { apply_patterns(block, {unroll}); }

}  // namespace pirogue::tensor
