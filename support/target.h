#pragma once

#include "support/dtype.h"

namespace pirogue {

/// x86-64 as every CPU has it; with AVX2, FMA and F16C; and with AVX-512.
enum class Isa : uint8_t { Baseline, Avx2, Avx512 };

/// The best that this CPU has and that the variable PIROGUE_MAX_ISA allows.
Isa cpu_isa();
/// Whether that is less than the CPU has.
bool is_isa_limited();

/// Whether the CPU's own products of a half type, which only oneDNN uses, are faster than those of f32.
bool multiplies_faster(DType half);

inline int64_t vector_bytes() { return int64_t{16} << static_cast<int>(cpu_isa()); }
inline int64_t float_lanes() { return vector_bytes() / static_cast<int64_t>(sizeof(float)); }

}  // namespace pirogue
