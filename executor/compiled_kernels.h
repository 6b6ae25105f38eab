#pragma once

#include <atomic>

#include "executor/runtime/kernel_library.h"
#include "executor/runtime/launch_cache.h"
#include "kernels/registry.h"
#include "pir/program.h"

namespace pirogue {

/// What a kernel stands for, however it goes about it.
struct Work {
  /// A contraction counts a multiplication and an addition for each term, and an element-wise op one for each element.
  double operations = 0;
  /// Of its inputs and its outputs.
  double bytes = 0;
  /// Whether the fallback back end did it, since the kernel declined the shapes.
  bool is_fallback = false;
};

/// For the op of a thunk that has a `KernelCall`: a `kernel.call`, a view, a branch or a loop.
Site site_of_thunk(const Operation& op);
/// Absent for a view.
std::optional<KernelKey> key_of_thunk(const Operation& op);

/// Links a plan's kernel symbols to the back ends of a registry, and remembers the op behind each thunk.
class CompiledKernels : public runtime::KernelLibrary {
 public:
  /// Compiles the kernels of `plan`, which was emitted from `program`. With `checks_shapes`, what a shape function
  /// gives is held to the ops' own inference.
  CompiledKernels(const Program& program, const runtime::Plan& plan, const KernelRegistry& registry,
                  bool checks_shapes);

  const KernelRegistry& registry() const { return registry_; }

  void anticipate(const NamedTensors& inputs) const override;
  void infer(const runtime::Thunk& thunk, std::vector<runtime::Shaped>& values) const override;
  Launch prepare(const runtime::Thunk& thunk, const std::vector<runtime::Shaped>& values,
                 Stream* stream) const override;

  const Operation& op_of(const runtime::Thunk& thunk) const { return *entries_[thunk.id].op; }
  Work work_of(const runtime::Thunk& thunk, const runtime::Prepared& prepared) const;
  /// How often a shape took the general path.
  int64_t inference_count() const { return inference_count_; }
  /// How often a kernel was prepared.
  int64_t preparation_count() const { return preparation_count_; }

 private:
  struct Entry {
    const Operation* op = nullptr;
    Site site;
    Kernel kernel;
  };
  struct Parallel {
    Entry* entry;
    const KernelDef* def;
  };

  void link(const std::vector<runtime::Thunk>& thunks, const std::vector<Operation*>& ops);
  void compile_entry(Entry& entry, const KernelDef& def);

  const Program& program_;
  const KernelRegistry& registry_;
  bool checks_shapes_;
  /// By `Thunk::id`. Kernels keep references to their sites.
  std::vector<Entry> entries_;
  std::vector<Parallel> parallel_;
  std::atomic<size_t> weight_bytes_ = 0;
  mutable std::atomic<int64_t> inference_count_ = 0, preparation_count_ = 0;
};

}  // namespace pirogue
