#include "kernels/registry.h"

#include <algorithm>

namespace pirogue {
namespace {

DType dtype_of(const Operation& op) {
  for (const Values& values : {op.results(), op.operands()}) {
    for (const Value* value : values) {
      if (value->type().is_tensor() && is_float(value->dtype())) return value->dtype();
    }
  }
  for (const Values& values : {op.operands(), op.results()}) {
    for (const Value* value : values) {
      if (value->type().is_tensor()) return value->dtype();
    }
  }
  return DType::F32;
}

}  // namespace

KernelKey key_of(const Operation& op, std::string backend) {
  return {op.name(), std::move(backend), dtype_of(op), op.has_attr("layout") ? op.attr("layout").as_string() : ""};
}

KernelKey chosen_key(const Operation& call) {
  return {call.attr("op").as_string(), call.attr("backend").as_string(), call.attr("dtype").as_dtype(),
          call.attr("layout").as_string()};
}

void KernelRegistry::add(Backend backend) {
  if (std::ranges::count(names_, backend.name) > 0) fail("the back end {} is registered twice", backend.name);
  const auto place = std::ranges::upper_bound(priorities_, backend.priority, std::greater<>());
  names_.insert(names_.begin() + (place - priorities_.begin()), backend.name);
  priorities_.insert(place, backend.priority);
  emitters_.merge(backend.emitters);
  loop_compilers_[backend.name] = backend.compile_loops;
  for (const KernelDef& def : backend.kernels) {
    for (const DType dtype : def.dtypes) {
      for (const std::string& layout : def.layouts) kernels_[{def.op, backend.name, dtype, layout}] = def;
    }
  }
}

const KernelDef* KernelRegistry::find(const KernelKey& key) const {
  const auto found = kernels_.find(key);
  return found == kernels_.end() ? nullptr : &found->second;
}

}  // namespace pirogue
