#include "kernels/registry.h"

#include <algorithm>
#include <utility>

#include "dialects/attributes.h"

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

std::vector<DType> operand_dtypes(const Operation& op) {
  std::vector<DType> dtypes;
  for (const Value* operand : op.operands()) {
    if (!operand->type().is_tensor()) break;
    dtypes.push_back(operand->dtype());
  }
  return dtypes;
}

}  // namespace

KernelKey key_of(const Operation& op, std::string backend) {
  return {op.name(), std::move(backend), dtype_of(op), op.has_attr(kLayoutAttr) ? op.attr(kLayoutAttr) : "",
          operand_dtypes(op)};
}

KernelKey chosen_key(const Operation& call) {
  KernelKey key = {call.attr(kOpAttr), call.attr(kBackendAttr), call.attr(kDtypeAttr), call.attr(kLayoutAttr)};
  for (const Operation& op : call.region()) {
    if (op.name() == key.op && key.operands.empty()) key.operands = operand_dtypes(op);
  }
  return key;
}

void KernelRegistry::add(Backend backend) {
  const std::string name = backend.name;
  if (backends_.contains(name)) fail("the back end {} is registered twice", name);
  if (backend.priority <= 0 && !names_.empty()) fail("the back end {} needs a priority above 0", name);
  for (const auto& [other, known] : backends_) {
    const bool is_namesake = backend.device && known.device && backend.device->name() == known.device->name();
    if (is_namesake && backend.device != known.device) {
      fail("the back ends {} and {} have different devices named {}", name, other, known.device->name());
    }
  }
  const auto priority = [&](const std::string& other) { return backends_.at(other).priority; };
  names_.insert(std::ranges::upper_bound(names_, backend.priority, std::greater<>(), priority), name);
  emitters_.merge(backend.emitters);
  const std::vector<KernelDef> kernels = std::exchange(backend.kernels, {});
  backends_[name] = std::move(backend);
  for (const KernelDef& kernel : kernels) add(name, kernel);
}

void KernelRegistry::add(const std::string& backend, const KernelDef& kernel) {
  if (!backends_.contains(backend)) fail("there is no back end {} to add a kernel for {} to", backend, kernel.op);
  if (!kernel.compile) fail("the kernel for {} in the back end {} has no `compile`", kernel.op, backend);
  for (const DType dtype : kernel.dtypes) {
    for (const std::string& layout : kernel.layouts) {
      for (const std::vector<DType>& operands : kernel.operand_dtypes) {
        if (!kernels_.try_emplace({kernel.op, backend, dtype, layout, operands}, kernel).second) {
          fail("the back end {} has two kernels for {} on {}", backend, kernel.op, dtype);
        }
      }
    }
  }
}

void KernelRegistry::remove(const std::string& backend) {
  std::erase_if(kernels_, [&](const auto& entry) { return entry.first.backend == backend; });
  std::erase(names_, backend);
  backends_.erase(backend);
}

const Device* KernelRegistry::device() const {
  const auto found = std::ranges::find_if(names_, [&](const std::string& name) { return is_on_device(name); });
  return found == names_.end() ? nullptr : device_of(*found);
}

const KernelDef* KernelRegistry::find(const KernelKey& key) const {
  for (KernelKey wider = key;; wider.operands.pop_back()) {
    if (const auto found = kernels_.find(wider); found != kernels_.end()) return &found->second;
    if (wider.operands.empty()) return nullptr;
  }
}

}  // namespace pirogue
