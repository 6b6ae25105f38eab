#pragma once

#include "pir/dim.h"

namespace pirogue {

/// A relation between two sizes that must hold at run time.
struct Guard {
  enum class Relation : uint8_t { Equal, LessEqual, Broadcasts } relation;
  Dim left, right;
};

/// Inference lets a check pass where symbols leave it open. While this lives, each such check on this thread is
/// recorded, so that the inferred types are right wherever the guards hold. The checks are `provably_different`,
/// `provably_exceeds` and `broadcast`.
class GuardScope {
 public:
  GuardScope();
  GuardScope(const GuardScope&) = delete;
  GuardScope& operator=(const GuardScope&) = delete;
  ~GuardScope();

  const std::vector<Guard>& guards() const { return guards_; }
  static void record(Guard::Relation relation, const Dim& left, const Dim& right);

 private:
  std::vector<Guard> guards_;
  GuardScope* outer_;
};

/// Whether `size` is provably above zero, or a guard now says that it is.
bool may_assume_positive(const Dim& size);

/// `provably_less(limit, size)`, for a check.
bool provably_exceeds(const Dim& size, const Dim& limit);

}  // namespace pirogue
