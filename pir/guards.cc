#include "pir/guards.h"

#include <utility>

namespace pirogue {
namespace {

thread_local GuardScope* innermost = nullptr;

}  // namespace

GuardScope::GuardScope() : outer_(std::exchange(innermost, this)) {}
GuardScope::~GuardScope() { innermost = outer_; }

void GuardScope::record(Guard::Relation relation, const Dim& left, const Dim& right) {
  if (!innermost || (left.is_constant() && right.is_constant()) || provably_equal(left, right)) return;
  innermost->guards_.push_back({relation, left, right});
}

bool provably_different(const Dim& a, const Dim& b) {
  GuardScope::record(Guard::Relation::Equal, a, b);
  return a.is_constant() && b.is_constant() && a != b;
}

bool may_assume_positive(const Dim& size) {
  if (!innermost || size.is_constant() || size.is_unknown()) return provably_less(0, size);
  GuardScope::record(Guard::Relation::LessEqual, 1, size);
  return true;
}

bool provably_exceeds(const Dim& size, const Dim& limit) {
  GuardScope::record(Guard::Relation::LessEqual, size, limit);
  return provably_less(limit, size);
}

}  // namespace pirogue
