#pragma once

#include <string_view>

#include "support/target.h"

/// On x86-64, also compiles a function for each of these features, and picks a version at load time.
#ifdef __x86_64__
#define PIROGUE_X86_CLONES(...) [[gnu::target_clones(__VA_ARGS__, "default")]]
#else
#define PIROGUE_X86_CLONES(...)
#endif

/// What differs between the architectures that Pirogue itself runs on.
namespace pirogue {

Architecture host_architecture();
/// Whether this CPU has a feature, as LLVM spells it, and the operating system saves its registers. False for a name
/// that no target needs.
bool cpu_reports(std::string_view feature);
bool is_amd_cpu();
/// For each trip of a loop that waits for another thread.
void spin_pause();

}  // namespace pirogue
