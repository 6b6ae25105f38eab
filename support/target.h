#pragma once

#include "support/dtype.h"

namespace pirogue {

/// x86-64 as every CPU has it; with AVX2, FMA and F16C; and with AVX-512.
enum class Isa : uint8_t { Baseline, Avx2, Avx512 };

/// The best that this CPU has and that the variable PIROGUE_MAX_ISA allows.
Isa cpu_isa();
/// Whether that is less than the CPU has.
bool is_isa_limited();

/// What code generators and tiling need to know of the CPU, within that instruction set.
struct CpuTarget {
  /// The processor to compile for, as `-march` spells it. Null for the host's own.
  const char* march = nullptr;
  /// What it has beside those of `march`, as LLVM spells it.
  const char* features = "";
  int64_t vector_bytes = 16;
  int64_t vector_registers = 16;
  /// Whether it has instructions that convert between f16 and f32.
  bool converts_f16 = false;
  /// The narrowest element that a masked load or store takes.
  int64_t min_masked_bits = INT64_MAX;
  /// Whether its matrix or dot-product instructions for that type, which only oneDNN uses, beat f32 multiply-adds.
  bool has_fast_bf16 = false, has_fast_f16 = false;
  bool has_amx = false;
  /// Whether it has an instruction that adds four products of bytes to each lane.
  bool has_vnni = false;
  /// One core's data caches, which set block sizes and never a result. They are at least these defaults, for which
  /// the kernels were tuned.
  int64_t l1_bytes = 48 << 10, l2_bytes = 1 << 20;
};

const CpuTarget& cpu_target();

inline int64_t vector_bytes() { return cpu_target().vector_bytes; }
inline int64_t float_lanes() { return vector_bytes() / static_cast<int64_t>(sizeof(float)); }
inline bool multiplies_faster(DType dtype) {
  return (dtype == DType::BF16 && cpu_target().has_fast_bf16) || (dtype == DType::F16 && cpu_target().has_fast_f16);
}

}  // namespace pirogue
