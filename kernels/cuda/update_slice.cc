// `tensor.update_slice` reads dynamic bounds on the device, so that a loop which writes at its counter needs no
// synchronisation with the host.

#include <algorithm>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/source.h"
#include "kernels/cuda/strided_copy.h"

namespace pirogue::cuda {
namespace {

enum Operand : uint8_t { kWhole, kValue, kStarts, kEnds };

bool is_constant_bound(const Operation& op, size_t operand) {
  return operand >= kStarts && op.operand(kStarts)->constant() && op.operand(kEnds)->constant();
}

[[noreturn]] void fail_value(const Fault& fault, const Limits&) {
  fail("cannot assign a value with a size of {} to a part whose size there is {}", fault.size, fault.index);
}

/// False if the value has more axes than the region.
bool describe_axes(const Operation& op, const Signature& s, UpdateArguments& a) {
  const Shape whole = s.input_shape(kWhole);
  const Ints sliced = tensor::distinct_axes(s.inputs[kWhole].type, op.attr(kAxesAttr));
  const Ints indexed = tensor::distinct_axes(s.inputs[kWhole].type, op.attr(kIndexedAttr));
  Shape value = s.input_shape(kValue);
  for (int64_t axis = std::ssize(whole); axis-- > 0;) {
    UpdateArguments::Axis& own = a.axes[a.rank++] = {whole[axis], 1, -1, 1, std::ranges::count(indexed, axis)};
    if (const auto found = std::ranges::find(sliced, axis); found != sliced.end()) {
      own.bound = found - sliced.begin();
      own.step = op.attr(kStepsAttr)[own.bound];
    }
    if (own.is_indexed || value.empty()) continue;
    own.value_size = value.back();
    value.pop_back();
  }
  return element_count(value) == 1;
}

Launch update_slice(const Operation& op, const Signature& s, Queue& queue) {
  if (is_constant_bound(op, kStarts)) return fused::update_slice(op, s, copy_strided);
  UpdateArguments a = {.bad_index = queue.signals().fault_of({&op}),
                       .bad_value = queue.signals().fault_of({&op}, fail_value)};
  const int64_t value_count = element_count(s.input_shape(kValue));
  if (s.input_shape(kWhole).size() > kMaxAxes || value_count == 0 || !describe_axes(op, s, a)) return {};
  int64_t min_count = 1;
  for (const auto& axis : std::span(a.axes).first(a.rank)) min_count *= axis.bound < 0 ? axis.size : axis.value_size;
  const std::string instance = fmt::format("update_slice<{}, {}, {}>", type_of_size(size_of(s.output_dtype())),
                                           template_type(s.input_dtype(kStarts)), template_type(s.input_dtype(kEnds)));
  return {[&queue, a, grid = grid_for(min_count),
           function = device_function("movement.cuh", instance, "UpdateArguments")](const Call& call) mutable {
    std::tie(a.value, a.starts, a.ends) = std::tuple(call.inputs[kValue], call.inputs[kStarts], call.inputs[kEnds]);
    a.to = call.outputs[0];
    queue.add(function, words_of(grid, a));
  }};
}

}  // namespace

Kernels update_slice_kernels() {
  return {{.op = tensor::kUpdateSliceOp,
           .dtypes = kEveryDType,
           .compile = per_shape<update_slice>,
           .reads_on_host = is_constant_bound}};
}

}  // namespace pirogue::cuda
