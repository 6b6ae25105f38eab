#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "kernels/registry.h"
#include "pir/pass_manager.h"
#include "pir/precision.h"

namespace pirogue {

/// Where the way from a file to an executable can be stopped. `Paddle` is the program as it was read.
enum class Stage : uint8_t { Paddle, Tensor, Kernel, Plan };
inline constexpr std::array<std::string_view, 4> kStageNames = {"paddle", "tensor", "kernel", "plan"};

/// Adds the passes that consult `registry`, which must live as long as `context`.
void add_executor_passes(Context& context, const KernelRegistry& registry);

struct CompileOptions {
  /// Zero means what the CPU quota and affinity allow.
  int threads = 0;
  /// Without it, only the passes run that a program cannot do without.
  bool optimize = true;
  /// Inputs and outputs keep their dtypes.
  Precision precision;
  /// Optimisations to leave out, by the names of their passes.
  Strings disabled_passes;
  /// What each concurrent caller may keep of kernels prepared for shapes that it has met.
  size_t cache_bytes = size_t{64} << 20;
  /// Runs instructions in a random order that their dependencies allow, which shows up a missing dependency.
  std::optional<uint64_t> shuffle_seed;
  /// Holds each result of a shape function to the ops' own inference, which shows up a missing guard.
  bool checks_shapes = false;
};

/// The passes that take a program to `stage`, with those of `context` that ask to join them. Fails if one that is
/// needed is disabled.
Strings passes_to(const Context& context, Stage stage, const CompileOptions& options = {});
/// `passes`, each with what it takes from `options`.
PassManager configured(const Context& context, const Strings& passes, const CompileOptions& options);

}  // namespace pirogue
