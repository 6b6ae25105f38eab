#include "kernels/fused/late_error.h"

namespace pirogue::fused {
namespace {

std::string location_of(const Operation& op) {
  const Operation* parent = op.parent();
  if (!parent) return op.describe();
  if (!parent->has(Trait::Sealed)) return fmt::format("{}: {}", location_of(*parent), op.describe());
  return op.origin().empty() ? location_of(*parent)
                             : fmt::format("{}: fused with {}", location_of(*parent), op.origin());
}

}  // namespace

LateError late_error(const Operation& op, const Error& error) {
  return LateError{fmt::format("{}: {}", location_of(op), error.what())};
}

}  // namespace pirogue::fused
