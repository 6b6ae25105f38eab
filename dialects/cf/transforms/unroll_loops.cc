#include "dialects/cf/transforms/unroll_loops.h"

#include "dialects/cf/transforms/trip_count.h"
#include "pir/rewriter.h"
#include "pir/walk.h"

namespace pirogue::cf {
namespace {

constexpr int64_t kMaxTrips = 4, kMaxOpCount = 64;

bool unroll(Rewriter& b, const Operation& loop) {
  const auto count = loop.has(Trait::Loop) ? trip_count(loop) : std::nullopt;
  const auto trips = count ? count->constant() : std::nullopt;
  if (!trips || *trips > kMaxTrips) return false;
  int64_t size = 0;
  walk(loop.region(), [&](const Operation& op) { size += !op.has(Trait::Constant | Trait::Terminator); });
  if (*trips > 1 && *trips * size > kMaxOpCount) return false;

  // A condition, then the carried values.
  Values state = loop.operands();
  for (int64_t trip = 0; trip < *trips; ++trip) {
    ValueMap map;
    map.set(loop.region().arguments(), Values(state.begin() + 1, state.end()));
    state = b.clone_body(loop.region(), map);
  }
  return b.replace(Values(state.begin() + 1, state.end()));
}

}  // namespace

void unroll_loops(Block& block) { rewrite(block, unroll); }

}  // namespace pirogue::cf
