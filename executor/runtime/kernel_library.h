#pragma once

#include "executor/runtime/plan.h"
#include "kernels/device.h"

namespace pirogue::runtime {

/// The code behind a plan's kernel symbols. Any thread may call it.
class KernelLibrary {
 public:
  KernelLibrary() = default;
  KernelLibrary(const KernelLibrary&) = delete;
  KernelLibrary& operator=(const KernelLibrary&) = delete;
  virtual ~KernelLibrary() = default;

  /// A hint, before the first call that has these inputs runs its thunks: their code may be generated now.
  virtual void anticipate(const NamedTensors& /*inputs*/) const {}
  /// The general path, for shapes that a thunk's shape function does not cover. Given the kernel's inputs, appends each
  /// value that it computes, or fails with the reason that the inputs are wrong. A packed input comes with no shape.
  virtual void infer(const Thunk& thunk, std::vector<Shaped>& values) const = 0;
  /// For a branch or a loop, `values` are the inputs alone, and a null launch declines them.
  virtual Launch prepare(const Thunk& thunk, const std::vector<Shaped>& values, Stream* stream) const = 0;
};

}  // namespace pirogue::runtime
