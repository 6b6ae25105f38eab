#include "support/host_cpu.h"

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <array>
#include <vector>

namespace pirogue {

#ifdef __x86_64__

namespace {

enum Register : uint8_t { kEax, kEbx, kEcx, kEdx };

/// The bits of XCR0 for the registers that a feature needs.
constexpr uint32_t kYmm = 0x6, kZmm = 0xe6, kTiles = 0x60000;
constexpr unsigned kExtended = 0x80000001;

struct CpuidBit {
  std::string_view feature;
  unsigned leaf, subleaf;
  Register in;
  unsigned mask;
  uint32_t state = 0;
};

constexpr auto kBits = std::to_array<CpuidBit>({
    {"sse2", 1, 0, kEdx, bit_SSE2},
    {"sse3", 1, 0, kEcx, bit_SSE3},
    {"ssse3", 1, 0, kEcx, bit_SSSE3},
    {"sse4.1", 1, 0, kEcx, bit_SSE4_1},
    {"sse4.2", 1, 0, kEcx, bit_SSE4_2},
    {"popcnt", 1, 0, kEcx, bit_POPCNT},
    {"cx16", 1, 0, kEcx, bit_CMPXCHG16B},
    {"movbe", 1, 0, kEcx, bit_MOVBE},
    {"avx", 1, 0, kEcx, bit_AVX, kYmm},
    {"f16c", 1, 0, kEcx, bit_F16C, kYmm},
    {"fma", 1, 0, kEcx, bit_FMA, kYmm},
    {"bmi", 7, 0, kEbx, bit_BMI},
    {"bmi2", 7, 0, kEbx, bit_BMI2},
    {"avx2", 7, 0, kEbx, bit_AVX2, kYmm},
    {"avx512f", 7, 0, kEbx, bit_AVX512F, kZmm},
    {"avx512bw", 7, 0, kEbx, bit_AVX512BW, kZmm},
    {"avx512cd", 7, 0, kEbx, bit_AVX512CD, kZmm},
    {"avx512dq", 7, 0, kEbx, bit_AVX512DQ, kZmm},
    {"avx512vl", 7, 0, kEbx, bit_AVX512VL, kZmm},
    {"avx512vnni", 7, 0, kEcx, bit_AVX512VNNI, kZmm},
    {"amx-bf16", 7, 0, kEdx, 1U << 22, kTiles},
    {"avxvnni", 7, 1, kEax, bit_AVXVNNI, kYmm},
    {"avx512bf16", 7, 1, kEax, bit_AVX512BF16, kZmm},
    {"amx-fp16", 7, 1, kEax, 1U << 21, kTiles},
    {"sahf", kExtended, 0, kEcx, bit_LAHF_LM},
    {"lzcnt", kExtended, 0, kEcx, bit_LZCNT},
});

/// Zeros for a leaf that the CPU lacks.
std::array<unsigned, 4> cpuid(unsigned leaf, unsigned subleaf) {
  std::array<unsigned, 4> r{};
  __get_cpuid_count(leaf, subleaf, &r[kEax], &r[kEbx], &r[kEcx], &r[kEdx]);
  return r;
}

uint32_t saved_state() {
  uint32_t low = 0, high = 0;
  if (cpuid(1, 0)[kEcx] & bit_OSXSAVE) asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

// A virtual machine traps each CPUID, so each leaf is read once.
std::vector<std::string_view> read_features() {
  const uint32_t state = saved_state();
  std::vector<std::string_view> features;
  std::array<unsigned, 4> registers{};
  const CpuidBit* last = nullptr;
  for (const CpuidBit& bit : kBits) {
    if (!last || last->leaf != bit.leaf || last->subleaf != bit.subleaf) registers = cpuid(bit.leaf, bit.subleaf);
    if ((registers[bit.in] & bit.mask) && (state & bit.state) == bit.state) features.push_back(bit.feature);
    last = &bit;
  }
  return features;
}

}  // namespace

Architecture host_architecture() { return Architecture::X86_64; }

bool cpu_reports(std::string_view feature) {
  static const auto& features = *new std::vector(read_features());
  return std::ranges::find(features, feature) != features.end();
}

bool is_amd_cpu() { return __builtin_cpu_is("amd"); }

void spin_pause() { __builtin_ia32_pause(); }

#else

Architecture host_architecture() { return Architecture::Aarch64; }

bool cpu_reports(std::string_view feature) {
  return getauxval(AT_HWCAP) & (feature == "neon" ? HWCAP_ASIMD : feature == "dotprod" ? HWCAP_ASIMDDP : 0);
}

bool is_amd_cpu() { return false; }

// YIELD does nothing on a core without SMT. ISB takes about as long as x86-64's PAUSE.
void spin_pause() { asm volatile("isb"); }

#endif

}  // namespace pirogue
