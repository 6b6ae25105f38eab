#include "kernels/onednn/primitive.h"

#include <algorithm>

#include "kernels/loop_nest.h"

namespace pirogue::onednn {
namespace {

constexpr auto kF32 = dnnl::memory::data_type::f32;
/// oneDNN does not tell the size of the code that it generates; this is typical of a convolution.
constexpr size_t kCodeBytes = size_t{64} << 10;

const dnnl::stream& stream() {
  thread_local const dnnl::stream stream(cpu_engine());
  return stream;
}

}  // namespace

const dnnl::engine& cpu_engine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

Desc strided(const Shape& sizes, const Ints& strides) { return {sizes, kF32, strides}; }
Desc dense(const Shape& sizes) { return strided(sizes, dense_strides(sizes)); }
Desc any_layout(const Shape& sizes) { return {sizes, kF32, dnnl::memory::format_tag::any}; }

Desc channels_last(const Shape& sizes) {
  using enum dnnl::memory::format_tag;
  return {sizes, kF32, std::array{nwc, nhwc, ndhwc}.at(sizes.size() - 3)};
}

dnnl::primitive_attr base_attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

BoundPrimitive::BoundPrimitive(const dnnl::primitive_desc_base& desc, dnnl::primitive primitive)
    : primitive_(std::move(primitive)), scratch_bytes_(desc.scratchpad_desc().get_size()), held_bytes_(kCodeBytes) {
  if (scratch_bytes_ > 0) add_moving(DNNL_ARG_SCRATCHPAD, desc.scratchpad_desc(), Moving::From::Scratch, 0);
}

void BoundPrimitive::add_moving(int argument, const Desc& desc, Moving::From from, size_t index) {
  moving_.push_back({from, index, desc.get_size(), dnnl::memory(desc, cpu_engine(), DNNL_MEMORY_NONE)});
  arguments_.push_back({argument, moving_.back().memory.get()});
}

BoundPrimitive& BoundPrimitive::input(int argument, const Desc& desc, size_t index) {
  add_moving(argument, desc, Moving::From::Input, index);
  return *this;
}

BoundPrimitive& BoundPrimitive::output(int argument, const Desc& desc) {
  add_moving(argument, desc, Moving::From::Output, 0);
  return *this;
}

BoundPrimitive& BoundPrimitive::fixed(int argument, const dnnl::memory& memory) {
  fixed_.push_back(memory);
  arguments_.push_back({argument, memory.get()});
  return *this;
}

BoundPrimitive& BoundPrimitive::reordered_input(int argument, const Desc& from, const Desc& to, size_t index) {
  const dnnl::memory copy(to, cpu_engine());
  BoundPrimitive& reorder =
      preludes_.emplace_back(dnnl::reorder::primitive_desc(cpu_engine(), from, cpu_engine(), to, base_attributes()));
  reorder.input(DNNL_ARG_FROM, from, index).fixed(DNNL_ARG_TO, copy);
  scratch_bytes_ = std::max(scratch_bytes_, reorder.scratch_bytes_);
  held_bytes_ += to.get_size();
  return fixed(argument, copy);
}

bool BoundPrimitive::run_on_rows(const Call& call, int64_t first, int64_t rows) const {
  for (const auto& [from, index, bytes, memory] : moving_) {
    void* start = from == Moving::From::Input    ? const_cast<void*>(call.inputs[index])
                  : from == Moving::From::Output ? call.outputs[index]
                                                 : call.scratch;
    const size_t offset = from == Moving::From::Scratch ? 0 : bytes / rows * first;
    dnnl_memory_set_data_handle(memory.get(), static_cast<std::byte*>(start) + offset);
  }
  return dnnl_primitive_execute(primitive_.get(), stream().get(), static_cast<int>(arguments_.size()),
                                arguments_.data()) == dnnl_success;
}

void BoundPrimitive::run(const Call& call) const {
  for (const BoundPrimitive& prelude : preludes_) prelude.run(call);
  if (!run_on_rows(call, 0, 1)) fail("oneDNN failed");
}

Launch BoundPrimitive::into_launch() && {
  const size_t scratch_bytes = scratch_bytes_, held_bytes = held_bytes_;
  return {[self = std::move(*this)](const Call& call) { self.run(call); }, scratch_bytes, held_bytes};
}

Kernel declining_the_rest(Kernel prepare) {
  return [prepare = std::move(prepare)](const Signature& signature) -> Launch {
    for (size_t i = 0; i < signature.inputs.size(); ++i) {
      if (element_count(signature.input_shape(i)) == 0) return {};
    }
    try {
      return prepare(signature);
    } catch (const dnnl::error& error) {
      if (error.status == dnnl_out_of_memory) fail("out of memory in oneDNN");
      return {};
    }
  };
}

}  // namespace pirogue::onednn
