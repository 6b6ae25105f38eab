#include "support/target.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>
#include <utility>

#include "support/error.h"
#include "support/host_cpu.h"
#include "support/text.h"
#include "support/thread_state.h"

namespace pirogue {
namespace {

using enum Architecture;

constexpr std::string_view kNative = "native";

struct IsaLimit {
  std::string_view name;
  Isa isa;
  bool allows_dot_product;
};

/// The last is no limit.
std::span<const IsaLimit> isa_limits() {
  static constexpr std::array<IsaLimit, 5> kX86 = {{{"baseline", Isa::Baseline, false},
                                                    {"avx2", Isa::Avx2, false},
                                                    {"avx2_vnni", Isa::Avx2, true},
                                                    {"avx512_core", Isa::Avx512, false},
                                                    {"avx512", Isa::Avx512, true}}};
  static constexpr std::array<IsaLimit, 2> kArm = {
      {{"baseline", Isa::Baseline, false}, {"dotprod", Isa::Baseline, true}}};
  return host_architecture() == X86_64 ? std::span<const IsaLimit>(kX86) : kArm;
}

IsaLimit read_isa_limit() {
  const std::span<const IsaLimit> limits = isa_limits();
  const char* name = std::getenv("PIROGUE_MAX_ISA");
  if (!name || !*name) return limits.back();
  const auto found = std::ranges::find(limits, std::string_view(name), &IsaLimit::name);
  if (found == limits.end()) {
    fail("PIROGUE_MAX_ISA is {}, not one of {}", quote(name),
         join(limits, [](const IsaLimit& limit) { return limit.name; }));
  }
  return *found;
}

const IsaLimit& isa_limit() {
  static const IsaLimit limit = read_isa_limit();
  return limit;
}

struct Feature {
  std::string_view name;
  Architecture architecture;
  /// The first that has it.
  Isa isa;
  /// An instruction set may come without it, and the next one has its own.
  bool is_dot_product = false;
};

constexpr auto kFeatures = std::to_array<Feature>({
    {"sse2", X86_64, Isa::Baseline},
    {"sse3", X86_64, Isa::Avx2},
    {"ssse3", X86_64, Isa::Avx2},
    {"sse4.1", X86_64, Isa::Avx2},
    {"sse4.2", X86_64, Isa::Avx2},
    {"popcnt", X86_64, Isa::Avx2},
    {"cx16", X86_64, Isa::Avx2},
    {"sahf", X86_64, Isa::Avx2},
    {"avx", X86_64, Isa::Avx2},
    {"avx2", X86_64, Isa::Avx2},
    {"bmi", X86_64, Isa::Avx2},
    {"bmi2", X86_64, Isa::Avx2},
    {"f16c", X86_64, Isa::Avx2},
    {"fma", X86_64, Isa::Avx2},
    {"lzcnt", X86_64, Isa::Avx2},
    {"movbe", X86_64, Isa::Avx2},
    {"avxvnni", X86_64, Isa::Avx2, true},
    {"avx512f", X86_64, Isa::Avx512},
    {"avx512bw", X86_64, Isa::Avx512},
    {"avx512cd", X86_64, Isa::Avx512},
    {"avx512dq", X86_64, Isa::Avx512},
    {"avx512vl", X86_64, Isa::Avx512},
    {"avx512vnni", X86_64, Isa::Avx512, true},
    {"neon", Aarch64, Isa::Baseline},
    {"dotprod", Aarch64, Isa::Baseline, true},
});

CpuTarget with_dot_product(CpuTarget target) {
  target.has_dot_product = true;
  return target;
}

bool cpu_runs(const CpuTarget& target) { return std::ranges::all_of(required_features(target), cpu_reports); }

/// Whatever PIROGUE_MAX_ISA says.
Isa best_isa() {
  for (const Isa isa : {Isa::Avx512, Isa::Avx2}) {
    if (cpu_runs(isa_target(X86_64, isa))) return isa;
  }
  return Isa::Baseline;
}

CpuTarget native_target() {
  CpuTarget target = isa_target(host_architecture(), std::min(best_isa(), isa_limit().isa));
  target.name = kNative;
  target.l1_bytes = std::max<int64_t>(target.l1_bytes, sysconf(_SC_LEVEL1_DCACHE_SIZE));
  target.l2_bytes = std::max<int64_t>(target.l2_bytes, sysconf(_SC_LEVEL2_CACHE_SIZE));
  const bool is_dot_product_there = target.byte_dot != ByteDot::None && cpu_runs(with_dot_product(target));
  target.has_dot_product = is_dot_product_there && isa_limit().allows_dot_product;
  if (!is_isa_limited() && target.has_dot_product == is_dot_product_there) target.host_use = HostUse::Tuning;
  return target;
}

CpuTarget describe_host() {
  CpuTarget target = native_target();
  target.name = "host";
  target.has_onednn = target.architecture == X86_64;
  // On Arm they would bring SVE, for which no kernel is written.
  if (target.host_use == HostUse::Tuning && target.architecture == X86_64) target.host_use = HostUse::AllFeatures;
  if (target.isa >= Isa::Avx512) {
    // AVX-512's bf16 dot product does twice the work of an f32 multiply-add, but on Intel's cores it takes up to four
    // times as long.
    target.has_amx = cpu_reports("amx-bf16");
    target.has_fast_bf16 = is_amd_cpu() ? cpu_reports("avx512bf16") : target.has_amx;
    target.has_fast_f16 = cpu_reports("amx-fp16");
  }
  return target;
}

}  // namespace

CpuTarget isa_target(Architecture architecture, Isa isa) {
  if (architecture == Aarch64) {
    // The caches are those of a Cortex-A76.
    return {.name = "aarch64",
            .architecture = Aarch64,
            .vector_registers = 32,
            .converts_f16 = true,
            .multiplies_by_lane = true,
            .byte_dot = ByteDot::SignedBySigned,
            .l1_bytes = 64 << 10,
            .l2_bytes = 512 << 10};
  }
  if (isa == Isa::Baseline) return {.name = "x86-64"};
  const bool is_wide = isa == Isa::Avx512;
  return {.name = is_wide ? "x86-64-v4" : "x86-64-v3",
          .isa = isa,
          .vector_bytes = is_wide ? 64 : 32,
          .vector_registers = is_wide ? 32 : 16,
          .converts_f16 = true,
          .min_masked_bits = is_wide ? 8 : 32,
          .byte_dot = ByteDot::UnsignedBySigned};
}

CpuTarget named_target(std::string_view name) {
  if (name == kNative) return native_target();
  std::array targets = {isa_target(X86_64, Isa::Avx2), isa_target(X86_64, Isa::Avx512),
                        isa_target(Aarch64, Isa::Baseline), with_dot_product(isa_target(Aarch64, Isa::Baseline))};
  targets.back().name += "-dotprod";
  const auto* found = std::ranges::find(targets, name, &CpuTarget::name);
  if (found == targets.end()) {
    fail("there is no target {}; the targets are {}, {}", quote(name), kNative,
         join(targets, [](const CpuTarget& target) { return target.name; }));
  }
  return *found;
}

std::vector<std::string> required_features(const CpuTarget& target) {
  std::vector<std::string> names;
  for (const Feature& feature : kFeatures) {
    if (feature.architecture == target.architecture &&
        (feature.is_dot_product ? target.has_dot_product && feature.isa == target.isa : feature.isa <= target.isa)) {
      names.emplace_back(feature.name);
    }
  }
  return names;
}

bool host_has(std::string_view feature) {
  const auto* found = std::ranges::find(kFeatures, feature, &Feature::name);
  return found != kFeatures.end() && found->isa <= isa_limit().isa &&
         (!found->is_dot_product || isa_limit().allows_dot_product) && cpu_reports(feature);
}

// Never destroyed: a thread may still run a model at exit.
const CpuTarget& host_target() {
  static const CpuTarget& target = *new CpuTarget(describe_host());
  return target;
}

bool is_isa_limited() { return isa_limit().isa < best_isa(); }

const CpuTarget& cpu_target() { return thread_state.target ? *thread_state.target : host_target(); }

TargetScope::TargetScope(CpuTarget target)
    : target_(std::move(target)), outer_(std::exchange(thread_state.target, &target_)) {}

TargetScope::~TargetScope() { thread_state.target = outer_; }

}  // namespace pirogue
