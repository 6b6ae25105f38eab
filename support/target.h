#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/dtype.h"

namespace pirogue {

enum class Architecture : uint8_t { X86_64, Aarch64 };

/// An architecture as every CPU has it, which on AArch64 includes NEON; x86-64 with AVX2, FMA and F16C; and with
/// AVX-512.
enum class Isa : uint8_t { Baseline, Avx2, Avx512 };

/// The bytes that `expr.dot` multiplies, if there is code for it.
enum class ByteDot : uint8_t { None, UnsignedBySigned, SignedBySigned };

/// What LLVM takes from the CPU that it runs on.
enum class HostUse : uint8_t { Nothing, Tuning, AllFeatures };

/// All that code generators, tiling and packing know of a CPU.
struct CpuTarget {
  std::string name;
  Architecture architecture = Architecture::X86_64;
  Isa isa = Isa::Baseline;
  HostUse host_use = HostUse::Nothing;
  int64_t vector_bytes = 16;
  int64_t vector_registers = 16;
  /// Whether it has instructions that convert between f16 and f32.
  bool converts_f16 = false;
  /// The narrowest element that a masked load or store takes.
  int64_t min_masked_bits = INT64_MAX;
  /// Whether a multiply-add takes one factor from a lane of a register, where x86-64 broadcasts it from memory.
  bool multiplies_by_lane = false;
  ByteDot byte_dot = ByteDot::None;
  /// Whether one instruction adds four products of bytes to each lane: VNNI, or Arm's SDOT.
  bool has_dot_product = false;
  /// Whether layers that suit no generated kernel are left to oneDNN. Only the host's may be, on x86-64.
  bool has_onednn = false;
  /// Whether its matrix or dot-product instructions for that type, which only oneDNN uses, beat f32 multiply-adds.
  bool has_fast_bf16 = false, has_fast_f16 = false;
  bool has_amx = false;
  /// One core's data caches, which set block sizes and never a result. On x86-64 they are at least these defaults, for
  /// which the kernels were tuned.
  int64_t l1_bytes = 48 << 10, l2_bytes = 1 << 20;

  bool operator==(const CpuTarget&) const = default;
};

/// The target that runs on every CPU with that instruction set.
CpuTarget isa_target(Architecture architecture, Isa isa);
/// `x86-64-v3`, `x86-64-v4`, `aarch64` or `aarch64-dotprod`, which depend in nothing on this CPU; or `native`, which is
/// tuned for it and uses only its `required_features`.
CpuTarget named_target(std::string_view name);
/// What a CPU must have to run code for `target`, as LLVM spells it. That is not all if it uses all the host's
/// features.
std::vector<std::string> required_features(const CpuTarget& target);

/// Whether this CPU and its operating system have a feature that `required_features` may name, and the variable
/// PIROGUE_MAX_ISA allows it.
bool host_has(std::string_view feature);
/// This CPU, within what that variable allows.
const CpuTarget& host_target();
/// Whether its `isa` is less than the CPU has.
bool is_isa_limited();

/// The target of the innermost `TargetScope`, or else `host_target()`.
const CpuTarget& cpu_target();

/// Sets the target of this thread and its tasks.
class TargetScope {
 public:
  explicit TargetScope(CpuTarget target);
  TargetScope(const TargetScope&) = delete;
  TargetScope& operator=(const TargetScope&) = delete;
  ~TargetScope();

 private:
  CpuTarget target_;
  const CpuTarget* outer_;
};

inline Isa cpu_isa() { return cpu_target().isa; }
inline int64_t vector_bytes() { return cpu_target().vector_bytes; }
inline int64_t float_lanes() { return vector_bytes() / static_cast<int64_t>(sizeof(float)); }
inline bool multiplies_faster(DType dtype) {
  return (dtype == DType::BF16 && cpu_target().has_fast_bf16) || (dtype == DType::F16 && cpu_target().has_fast_f16);
}

}  // namespace pirogue
