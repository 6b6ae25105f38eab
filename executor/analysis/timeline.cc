#include "executor/analysis/timeline.h"

#include "dialects/kernel/kernel.h"
#include "dialects/kernel/ops.h"

namespace pirogue {

void Timeline::number(Block& block) {
  for (Operation& op : block) {
    const size_t begin = lane_of(op) > 0 ? clock_ : ++clock_;
    ops_.push_back(&op);
    if (!op.has(Trait::Sealed)) {
      for (const auto& region : op.regions()) number(*region);
    }
    spans_[&op] = {begin, clock_};
  }
}

int64_t lane_of(const Operation& op) { return op.is(kernel::kCallOp) ? op.attr(kLaneAttr) : 0; }

double typical_bytes(const Type& type) {
  constexpr int64_t kTypicalSize = 256;
  if (!type.has_rank()) return kTypicalSize * kTypicalSize;
  auto bytes = static_cast<double>(size_of(type.dtype()));
  for (const Dim& dim : type.dims()) {
    const Dim size = dim.substitute([](const std::string&) { return kTypicalSize; });
    bytes *= static_cast<double>(size.is_constant() ? size.value() : kTypicalSize);
  }
  return bytes;
}

Values direct_reads(const Operation& op) {
  return op.is(kernel::kCallOp) ? kernel::inputs_of(kernel::ops_of(op)) : op.operands();
}

Value* owner_of(Value* value) {
  while (value->producer() && value->producer()->has(Trait::View)) value = value->producer()->operand(0);
  return value;
}

Operation* in_place_update(Operation& op) {
  Operation& first = op.is(kernel::kCallOp) ? op.region().front() : op;
  return first.has(Trait::InPlace) ? &first : nullptr;
}

}  // namespace pirogue
