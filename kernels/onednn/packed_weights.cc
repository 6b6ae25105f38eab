#include "kernels/onednn/packed_weights.h"

#include <algorithm>

#include "support/halves.h"
#include "support/text.h"

namespace pirogue::onednn {
namespace {

std::string layout_of(const Desc& desc) {
  return fmt::format("{}{}{}{}{}{}", static_cast<int>(desc.get_data_type()), bracketed(desc.get_dims()),
                     bracketed(desc.get_padded_dims()), bracketed(desc.get_strides()), bracketed(desc.get_inner_blks()),
                     bracketed(desc.get_inner_idxs()));
}

void reorder(const Desc& from, const Tensor& source, const Desc& to, const Tensor& result) {
  BoundPrimitive primitive(dnnl::reorder::primitive_desc(cpu_engine(), from, cpu_engine(), to, base_attributes()));
  primitive.fixed(DNNL_ARG_FROM, dnnl::memory(from, cpu_engine(), source.data()))
      .fixed(DNNL_ARG_TO, dnnl::memory(to, cpu_engine(), result.data()));
  primitive.run({.scratch = allocate_bytes(primitive.scratch_bytes()).get()});
}

/// `stored` is in f32 for a half weight that the primitive takes in f32.
Packing packing_of(const Desc& stored, const Desc& wanted) {
  const auto pack = [=](const Tensor& original) {
    const Tensor source = is_f32(stored) ? in_f32(original) : original;
    Tensor packed(DType::U8, {static_cast<int64_t>(wanted.get_size())});
    reorder(stored, source, wanted, packed);
    return packed;
  };
  const auto unpack = [=](const Tensor& packed, const Tensor& original) {
    const bool is_widened = is_f32(stored) && is_half(original.dtype());
    const Tensor plain = is_widened ? Tensor(DType::F32, original.shape()) : original;
    reorder(wanted, packed, stored, plain);
    if (is_widened) narrow_floats(original.dtype(), floats_of(plain), plain.size(), original.data());
  };
  return {fmt::format("onednn {} to {}", layout_of(stored), layout_of(wanted)), pack, unpack};
}

}  // namespace

void PackedWeights::bind(BoundPrimitive& primitive, const Desc& stored, const Desc& wanted) {
  if (constant_) {
    primitive.fixed(DNNL_ARG_WEIGHTS, packed_as(stored, wanted));
  } else {
    primitive.reordered_input(DNNL_ARG_WEIGHTS, stored, wanted, 1);
  }
}

dnnl::memory PackedWeights::packed_as(const Desc& stored, const Desc& wanted) {
  const std::scoped_lock lock(mutex_);
  auto found = std::ranges::find(packed_, wanted, &std::pair<Desc, Tensor>::first);
  if (found == packed_.end()) {
    const bool is_as_stored = stored == wanted && is_f32(stored) != is_half(constant_->dtype());
    found = packed_.emplace(found, wanted,
                            is_as_stored ? constant_->load() : constant_->packed(packing_of(stored, wanted)));
  }
  return {wanted, cpu_engine(), found->second.data()};
}

}  // namespace pirogue::onednn
