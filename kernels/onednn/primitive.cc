#include "kernels/onednn/primitive.h"

#include <algorithm>
#include <utility>

#include "kernels/loop_nest.h"
#include "kernels/onednn/openmp_scope.h"
#include "support/halves.h"
#include "support/target.h"

namespace pirogue::onednn {
namespace {

/// oneDNN does not tell the size of the code that it generates; this is typical of a convolution.
constexpr size_t kCodeBytes = size_t{64} << 10;

dnnl::memory::data_type data_type_of(DType dtype) {
  using enum dnnl::memory::data_type;
  return dtype == DType::BF16 ? bf16 : dtype == DType::F16 ? f16 : f32;
}

const dnnl::stream& stream() {
  thread_local const dnnl::stream stream(cpu_engine());
  return stream;
}

/// Whether the threads of a primitive may wait for each other. Some do so in spin loops that the bridge cannot see: the
/// reductions of weight gradients, and all that is built on oneDNN's own GEMM. So that is assumed of any but these.
bool synchronizes(const dnnl::primitive_desc_base& desc) {
  using enum dnnl::primitive::kind;
  if (desc.get_kind() == pooling || desc.get_kind() == reorder) return false;
  // A deconvolution is named as in "conv:any+jit:avx2".
  std::string_view name = desc.impl_info_str();
  name.remove_prefix(name.rfind('+') + 1);
  const bool is_direct = name.starts_with("brg") || name.starts_with("jit");
  return !is_direct || desc.get_prop_kind() == dnnl::prop_kind::backward_weights;
}

}  // namespace

const dnnl::engine& cpu_engine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

Desc strided(const Shape& sizes, const Ints& strides, DType dtype) { return {sizes, data_type_of(dtype), strides}; }
Desc dense(const Shape& sizes, DType dtype) { return strided(sizes, dense_strides(sizes), dtype); }
Desc any_layout(const Shape& sizes, DType dtype) { return {sizes, data_type_of(dtype), dnnl::memory::format_tag::any}; }

Desc channels_last(const Shape& sizes, DType dtype) {
  using enum dnnl::memory::format_tag;
  return {sizes, data_type_of(dtype), std::array{nwc, nhwc, ndhwc}.at(sizes.size() - 3)};
}

// An older oneDNN, or the operating system, may not enable instructions that the CPU has.
DType primitive_dtype(DType stored) {
  using enum dnnl::cpu_isa;
  const auto for_bf16 = cpu_target().has_amx ? avx512_core_amx : avx512_core_bf16;
  const auto needed = static_cast<unsigned>(stored == DType::BF16 ? for_bf16 : avx512_core_amx_fp16);
  const bool is_allowed = (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & needed) == needed;
  return multiplies_faster(stored) && is_allowed ? stored : DType::F32;
}

bool is_f32(const Desc& desc) { return desc.get_data_type() == dnnl::memory::data_type::f32; }

dnnl::primitive_attr base_attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  // The default follows the environment, which may be meant for another framework.
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return attributes;
}

BoundPrimitive::BoundPrimitive(const dnnl::primitive_desc_base& desc, dnnl::primitive primitive, DType stored)
    : primitive_(std::move(primitive)),
      stored_(stored),
      threads_(ThreadLimit::current()),
      synchronizes_(synchronizes(desc)) {
  if (desc.scratchpad_desc().get_size() > 0) discarded(DNNL_ARG_SCRATCHPAD, desc.scratchpad_desc());
}

size_t BoundPrimitive::take_scratch(size_t bytes) {
  return std::exchange(scratch_bytes_, scratch_bytes_ + whole_cache_lines(bytes));
}

void BoundPrimitive::add_call_argument(int argument, const Desc& desc, CallArgument::From from, size_t index) {
  call_arguments_.push_back({from, index, desc.get_size(), dnnl::memory(desc, cpu_engine(), DNNL_MEMORY_NONE)});
  arguments_.push_back({argument, call_arguments_.back().memory.get()});
  if (from == CallArgument::From::Scratch || !is_half(stored_) || !is_f32(desc)) return;
  call_arguments_.back().bytes /= 2;
  call_arguments_.back().copy = take_scratch(desc.get_size());
}

BoundPrimitive& BoundPrimitive::input(int argument, const Desc& desc, size_t index, int64_t first) {
  add_call_argument(argument, desc, CallArgument::From::Input, index);
  call_arguments_.back().skipped_bytes = first * size_of(stored_);
  return *this;
}

BoundPrimitive& BoundPrimitive::output(int argument, const Desc& desc, int64_t first) {
  add_call_argument(argument, desc, CallArgument::From::Output, 0);
  call_arguments_.back().skipped_bytes = first * size_of(stored_);
  return *this;
}

BoundPrimitive& BoundPrimitive::fixed(int argument, const dnnl::memory& memory) {
  fixed_.push_back(memory);
  arguments_.push_back({argument, memory.get()});
  return *this;
}

BoundPrimitive& BoundPrimitive::discarded(int argument, const Desc& desc) {
  add_call_argument(argument, desc, CallArgument::From::Scratch, take_scratch(desc.get_size()));
  return *this;
}

void BoundPrimitive::share_scratch(int argument, const Desc& desc, BoundPrimitive& other, int others) {
  const size_t offset = other.discarded(others, desc).call_arguments_.back().index;
  other.scratch_start_ = take_scratch(other.scratch_bytes_);
  add_call_argument(argument, desc, CallArgument::From::Scratch, other.scratch_start_ + offset);
}

BoundPrimitive& BoundPrimitive::computed_input(int argument, const Desc& desc, BoundPrimitive earlier, int result) {
  share_scratch(argument, desc, before_.emplace_back(std::move(earlier)), result);
  return *this;
}

BoundPrimitive BoundPrimitive::reorder(const Desc& from, const Desc& to) const {
  return BoundPrimitive(dnnl::reorder::primitive_desc(cpu_engine(), from, cpu_engine(), to, base_attributes()),
                        stored_);
}

BoundPrimitive& BoundPrimitive::reordered_input(int argument, const Desc& from, const Desc& to, size_t index) {
  if (from == to) return input(argument, from, index);
  return computed_input(argument, to, reorder(from, to).input(DNNL_ARG_FROM, from, index), DNNL_ARG_TO);
}

BoundPrimitive& BoundPrimitive::reordered_output(int argument, const Desc& from, const Desc& to) {
  if (from == to) return output(argument, to);
  share_scratch(argument, from, after_.emplace_back(reorder(from, to).output(DNNL_ARG_TO, to)), DNNL_ARG_FROM);
  return *this;
}

void BoundPrimitive::execute() const {
  const OpenMpScope openmp(threads_,
                           synchronizes_ ? ThreadGroup::Tasks::Synchronized : ThreadGroup::Tasks::Independent);
  const dnnl_status_t status =
      dnnl_primitive_execute(primitive_.get(), stream().get(), static_cast<int>(arguments_.size()), arguments_.data());
  if (status != dnnl_success) fail("oneDNN failed");
  if (openmp.skipped_barrier) {
    fail("this oneDNN has a barrier where Pirogue expects none; use one thread, or oneDNN 3.13");
  }
}

void BoundPrimitive::run_on_rows(const Call& call, int64_t first, int64_t rows) const {
  const auto address = [&](const CallArgument& each) {
    if (each.from == CallArgument::From::Scratch) return static_cast<std::byte*>(call.scratch) + each.index;
    void* start =
        each.from == CallArgument::From::Input ? const_cast<void*>(call.inputs[each.index]) : call.outputs[each.index];
    return static_cast<std::byte*>(start) + each.skipped_bytes + each.bytes / rows * first;
  };
  const auto copy_of = [&](const CallArgument& each) {
    return reinterpret_cast<float*>(static_cast<std::byte*>(call.scratch) + *each.copy);
  };
  const auto count_of = [&](const CallArgument& each) { return static_cast<int64_t>(each.bytes / size_of(stored_)); };
  for (const CallArgument& each : call_arguments_) {
    if (each.copy && each.from == CallArgument::From::Input) {
      widen_halves(stored_, address(each), count_of(each), copy_of(each));
    }
    dnnl_memory_set_data_handle(each.memory.get(), each.copy ? static_cast<void*>(copy_of(each)) : address(each));
  }
  execute();
  for (const CallArgument& each : call_arguments_) {
    if (each.copy && each.from == CallArgument::From::Output) {
      narrow_floats(stored_, copy_of(each), count_of(each), address(each));
    }
  }
}

void BoundPrimitive::run(const Call& call) const {
  const Call own = {call.inputs, call.outputs, static_cast<std::byte*>(call.scratch) + scratch_start_};
  for (const BoundPrimitive& earlier : before_) earlier.run(own);
  run_on_rows(own, 0, 1);
  for (const BoundPrimitive& later : after_) later.run(own);
}

Launch BoundPrimitive::into_launch() && {
  const size_t scratch_bytes = scratch_bytes_, held_bytes = kCodeBytes * (1 + before_.size() + after_.size());
  return {[self = std::move(*this)](const Call& call) { self.run(call); }, scratch_bytes, held_bytes};
}

Launch in_sequence(std::vector<BoundPrimitive> parts) {
  if (parts.size() == 1) return std::move(parts[0]).into_launch();
  const size_t scratch_bytes = std::ranges::max(parts, {}, &BoundPrimitive::scratch_bytes).scratch_bytes();
  const size_t held_bytes = kCodeBytes * parts.size();
  const auto run = [parts = std::move(parts)](const Call& call) {
    for (const BoundPrimitive& part : parts) {
      poll_limits();
      part.run(call);
    }
  };
  return {run, scratch_bytes, held_bytes};
}

Kernel declining_unsupported(Kernel prepare) {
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
