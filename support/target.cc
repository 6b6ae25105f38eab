#include "support/target.h"

#include <cpuid.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "support/error.h"
#include "support/text.h"

namespace pirogue {
namespace {

Isa host_isa() {
  return __builtin_cpu_supports("x86-64-v4")   ? Isa::Avx512
         : __builtin_cpu_supports("x86-64-v3") ? Isa::Avx2
                                               : Isa::Baseline;
}

// GCC 12 has no name for it.
bool has_amx_for_f16() {
  constexpr unsigned kFeatureLeaf = 7, kAmxF16 = 1U << 21;
  unsigned features = 0, other = 0;
  return __builtin_cpu_supports("amx-tile") && __get_cpuid_count(kFeatureLeaf, 1, &features, &other, &other, &other) &&
         (features & kAmxF16);
}

// GCC 12 has no name for it either.
bool has_avx_vnni() {
  constexpr unsigned kFeatureLeaf = 7, kAvxVnni = 1U << 4;
  unsigned features = 0, other = 0;
  return __get_cpuid_count(kFeatureLeaf, 1, &features, &other, &other, &other) && (features & kAvxVnni);
}

struct IsaLimit {
  std::string_view name;
  Isa isa;
  bool allows_vnni;
};

IsaLimit isa_limit() {
  constexpr std::array<IsaLimit, 5> kLimits = {{{"baseline", Isa::Baseline, false},
                                                {"avx2", Isa::Avx2, false},
                                                {"avx2_vnni", Isa::Avx2, true},
                                                {"avx512_core", Isa::Avx512, false},
                                                {"avx512", Isa::Avx512, true}}};
  const char* name = std::getenv("PIROGUE_MAX_ISA");
  if (!name || !*name) return kLimits.back();
  const auto* found = std::ranges::find(kLimits, std::string_view(name), &IsaLimit::name);
  if (found == kLimits.end()) {
    fail("PIROGUE_MAX_ISA is {}, not one of {}", quote(name),
         join(kLimits, [](const IsaLimit& limit) { return limit.name; }));
  }
  return *found;
}

CpuTarget describe_cpu() {
  CpuTarget target;
  target.l1_bytes = std::max<int64_t>(target.l1_bytes, sysconf(_SC_LEVEL1_DCACHE_SIZE));
  target.l2_bytes = std::max<int64_t>(target.l2_bytes, sysconf(_SC_LEVEL2_CACHE_SIZE));
  if (is_isa_limited()) target.march = cpu_isa() == Isa::Avx2 ? "x86-64-v3" : "x86-64";
  const bool is_vnni_there =
      cpu_isa() == Isa::Avx512 ? __builtin_cpu_supports("avx512vnni") : cpu_isa() == Isa::Avx2 && has_avx_vnni();
  target.has_vnni = is_vnni_there && isa_limit().allows_vnni;
  if (target.has_vnni && target.march) target.features = "+avxvnni";
  if (is_vnni_there && !target.has_vnni && !target.march) {
    target.march = cpu_isa() == Isa::Avx2 ? "x86-64-v3" : "x86-64-v4";
  }
  if (cpu_isa() >= Isa::Avx2) {
    target.vector_bytes = 32;
    target.converts_f16 = true;
    target.min_masked_bits = 32;
  }
  if (cpu_isa() >= Isa::Avx512) {
    target.vector_bytes = 64;
    target.vector_registers = 32;
    target.min_masked_bits = 8;
    // AVX-512's bf16 dot product does twice the work of an f32 multiply-add, but on Intel's cores it takes up to four
    // times as long.
    target.has_amx = __builtin_cpu_supports("amx-bf16");
    target.has_fast_bf16 = __builtin_cpu_is("amd") ? __builtin_cpu_supports("avx512bf16") : target.has_amx;
    target.has_fast_f16 = has_amx_for_f16();
  }
  return target;
}

}  // namespace

Isa cpu_isa() {
  static const Isa isa = std::min(host_isa(), isa_limit().isa);
  return isa;
}

bool is_isa_limited() { return cpu_isa() < host_isa(); }

const CpuTarget& cpu_target() {
  static const CpuTarget target = describe_cpu();
  return target;
}

}  // namespace pirogue
