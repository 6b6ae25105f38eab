#pragma once

#include <map>
#include <memory>
#include <optional>

#include "executor/frame.h"
#include "kernels/registry.h"
#include "pir/program.h"

namespace pirogue {

struct CompileOptions {
  /// Zero means what the CPU quota and affinity allow.
  int threads = 0;
  bool optimize = true;
  /// bf16 or f16 to keep weights and activations in that type. Inputs and outputs keep theirs.
  DType precision = DType::F32;
  /// Optimisations to leave out, by the names of their passes.
  Strings disabled_passes;
  /// What each concurrent caller may keep of kernels prepared for shapes that it has met.
  size_t cache_bytes = size_t{64} << 20;
  /// Runs instructions in a random order that their dependencies allow, which shows up a missing dependency.
  std::optional<uint64_t> shuffle_seed;
};

using NamedTensors = std::map<std::string, Tensor>;

/// A compiled program. It serves any input shapes, and any number of threads at once.
class Executable {
 public:
  /// Takes a program at any stage. Its context and `registry` must outlive this.
  Executable(Program program, const KernelRegistry& registry, const CompileOptions& options = {});
  Executable(Executable&&) noexcept;
  Executable& operator=(Executable&&) noexcept;
  ~Executable();

  /// At the stage `plan`.
  const Program& program() const;

  /// Gives the outputs in the program's order. Inputs are never changed, and after an error the next call works.
  std::vector<Tensor> run(const NamedTensors& inputs, const Observer& observer = {}, const Limits& limits = {}) const;

 private:
  class Compiled;
  std::unique_ptr<Compiled> compiled_;
};

}  // namespace pirogue
