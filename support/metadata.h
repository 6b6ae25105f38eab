#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace pirogue {

/// What a model says about itself. It has no effect on a run. A Paddle model has none.
struct Metadata {
  std::string producer, producer_version, description, domain, graph_name, graph_description;
  /// The model's own version.
  std::optional<int64_t> version;
  /// ONNX's `metadata_props`, where a recogniser may keep its dictionary.
  std::map<std::string, std::string> properties;

  bool operator==(const Metadata&) const = default;
};

/// The size of an axis as a file states it: a number, a name, or neither.
struct StatedSize {
  /// Negative if it is open.
  int64_t value = -1;
  std::string name;
};

/// The members that are text, by their names in `.pir` files, in `inspect` and in Python.
inline constexpr std::array<std::pair<std::string_view, std::string Metadata::*>, 6> kMetadataTexts = {
    {{"producer", &Metadata::producer},
     {"producer_version", &Metadata::producer_version},
     {"description", &Metadata::description},
     {"domain", &Metadata::domain},
     {"graph_name", &Metadata::graph_name},
     {"graph_description", &Metadata::graph_description}}};

}  // namespace pirogue
