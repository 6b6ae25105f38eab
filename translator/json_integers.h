#pragma once

#include <nlohmann/json.hpp>

#include "support/error.h"

namespace pirogue {

/// The library's `get` would truncate 1.5, and is undefined for 1e99.
inline int64_t integer_of(const nlohmann::json& number) {
  if (number.is_number_float()) fail("expected an integer, found {}", number.dump());
  return number.get<int64_t>();
}

inline std::vector<int64_t> integers_of(const nlohmann::json& list) {
  std::vector<int64_t> integers;
  for (const auto& each : list.get_ref<const nlohmann::json::array_t&>()) integers.push_back(integer_of(each));
  return integers;
}

}  // namespace pirogue
