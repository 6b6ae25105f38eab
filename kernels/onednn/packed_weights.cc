#include "kernels/onednn/packed_weights.h"

#include <algorithm>

#include "support/halves.h"

namespace pirogue::onednn {

void PackedWeights::bind(BoundPrimitive& primitive, const Desc& stored, const Desc& wanted) {
  if (!constant_) {
    primitive.reordered_input(DNNL_ARG_WEIGHTS, stored, wanted, 1);
    return;
  }
  const bool is_widened = is_f32(stored) && is_half(constant_->dtype());
  if (stored == wanted && !is_widened) {
    primitive.fixed(DNNL_ARG_WEIGHTS, dnnl::memory(stored, cpu_engine(), loaded_.data()));
    return;
  }
  const std::scoped_lock lock(mutex_);
  auto packed = std::ranges::find(packed_, wanted, &dnnl::memory::get_desc);
  if (packed == packed_.end()) {
    const Tensor source = is_widened ? in_f32(loaded_) : loaded_;
    const auto& elements = storage_.emplace_back(allocate_bytes(wanted.get_size()));
    dnnl::memory from(stored, cpu_engine(), source.data()), to(wanted, cpu_engine(), elements.get());
    dnnl::reorder(from, to).execute(dnnl::stream(cpu_engine()), from, to);
    packed = packed_.insert(packed_.end(), to);
  }
  primitive.fixed(DNNL_ARG_WEIGHTS, *packed);
}

}  // namespace pirogue::onednn
