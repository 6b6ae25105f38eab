#include "dialects/expr/specialization.h"

#include <algorithm>

namespace pirogue::expr {

Specialization specialize(const Type& type) {
  if (!type.has_rank()) return {kDynamic};
  Specialization sizes;
  for (const Dim& dim : type.dims()) {
    const int64_t max_fixed = std::ssize(sizes) + 1 == type.rank() ? kMaxFixedSize : 1;
    sizes.push_back(dim.is_constant() && dim.value() <= max_fixed ? dim.value() : kDynamic);
  }
  return sizes;
}

Specialization ones_of(Specialization sizes) {
  std::ranges::replace_if(sizes, [](int64_t size) { return size != 1; }, kDynamic);
  return sizes;
}

}  // namespace pirogue::expr
