#pragma once

#include <string>
#include <string_view>

#include "support/error.h"

namespace pirogue {

/// `text` in double quotes, with quotes, backslashes and control characters escaped.
std::string quote(std::string_view text);

/// Whether `text` is a letter or `_`, followed by letters, digits, `_` and `.`.
bool is_identifier(std::string_view text);

template <class Range, class Show>
std::string join(const Range& items, const Show& show) {
  std::string text;
  std::string_view separator;
  for (const auto& item : items) {
    text += separator;
    text += show(item);
    separator = ", ";
  }
  return text;
}

template <class Range>
std::string join(const Range& items) {
  return join(items, [](const auto& item) { return fmt::format("{}", item); });
}

template <class Range>
std::string bracketed(const Range& items) {
  return fmt::format("[{}]", join(items));
}

}  // namespace pirogue
