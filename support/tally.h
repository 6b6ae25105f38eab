#pragma once

#include <cstdint>
#include <map>
#include <string>

/// Counts, for the whole process, of what a device did that only its speed would otherwise show.
namespace pirogue {

/// Any thread may call these two.
void tally(const std::string& event);
/// Something was done in a slower way than was meant.
void tally_fallback(const std::string& what, const std::string& reason);

/// A fallback's text begins with `fallback: `.
std::map<std::string, int64_t> tallies();

}  // namespace pirogue
