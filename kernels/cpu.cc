#include "kernels/cpu.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "pir/error.h"
#include "pir/text.h"

namespace pirogue {
namespace {

Isa host_isa() {
  return __builtin_cpu_supports("x86-64-v4")   ? Isa::Avx512
         : __builtin_cpu_supports("x86-64-v3") ? Isa::Avx2
                                               : Isa::Baseline;
}

Isa allowed_isa() {
  constexpr std::array<std::string_view, 3> kNames = {"baseline", "avx2", "avx512"};
  const char* limit = std::getenv("PIROGUE_MAX_ISA");
  if (!limit || !*limit) return Isa::Avx512;
  const auto* found = std::ranges::find(kNames, std::string_view(limit));
  if (found == kNames.end()) fail("PIROGUE_MAX_ISA is {}, not one of {}", quote(limit), join(kNames));
  return static_cast<Isa>(found - kNames.begin());
}

}  // namespace

Isa cpu_isa() {
  static const Isa isa = std::min(host_isa(), allowed_isa());
  return isa;
}

bool is_isa_limited() { return cpu_isa() < host_isa(); }

}  // namespace pirogue
