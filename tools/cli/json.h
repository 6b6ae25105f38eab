#pragma once

#include <nlohmann/json.hpp>

namespace pirogue::cli {

using Json = nlohmann::ordered_json;

/// Names in a model need not be UTF-8, and JSON must be.
inline std::string text_of(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace pirogue::cli
