#include "kernels/cuda/signals.h"

#include <algorithm>

#include "dialects/tensor/slice_range.h"
#include "kernels/fused/late_error.h"

namespace pirogue::cuda {

Fault* Signals::new_fault() {
  constexpr size_t kPerPage = std::tuple_size_v<Page>;
  if (used_ == pages_.size() * kPerPage) {
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, sizeof(Page), cudaHostAllocMapped), "pin memory");
    pages_.emplace_back(new (memory) Page{});
  }
  return &(*pages_.back())[used_++ % kPerPage];
}

void Signals::explain_index(const Fault& fault, const Limits&) { tensor::fail_index(fault.index, fault.size); }

Fault* Signals::fault_of(const std::vector<const Operation*>& ops, Explain explain) {
  Strings locations;
  for (const Operation* op : ops) locations.push_back(fused::location_of(*op));
  return fault_at(locations, explain);
}

Fault* Signals::fault_at(const Strings& locations, Explain explain) {
  auto& [source, fault] = *by_source_.try_emplace({locations, explain}).first;
  if (!fault) in_order_.emplace_back(fault = new_fault(), &source);
  return fault;
}

bool Signals::has_fault() const {
  return std::ranges::any_of(in_order_, [](const auto& entry) { return entry.first->size != 0; });
}

void Signals::raise_fault(const Limits& limits) const {
  for (const auto& [fault, source] : in_order_) {
    if (fault->size == 0) continue;
    try {
      source->second({fault->index, fault->size, fault->number}, limits);
    } catch (const Error& error) {
      throw LateError(fmt::format("{}: {}", source->first.at(fault->number), error.what()));
    }
  }
}

}  // namespace pirogue::cuda
