#pragma once

#include <fmt/core.h>

#include <concepts>
#include <stdexcept>
#include <string>

namespace pirogue {

/// The one exception of the project: a bad model, a bad input, or something unsupported.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn]] void throw_error(fmt::string_view format, fmt::format_args arguments);

template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... arguments) {
  throw_error(format, fmt::make_format_args(arguments...));
}

/// Runs `body`, and prefixes any error with `location`. A callable one is evaluated only then.
template <class Location, class Body>
decltype(auto) with_location(const Location& location, Body&& body) {
  try {
    return body();
  } catch (const Error& error) {
    if constexpr (std::invocable<Location>) {
      fail("{}: {}", location(), error.what());
    } else {
      fail("{}: {}", location, error.what());
    }
  }
}

template <class T>
concept Printable = requires(const T& value) {
  { value.str() } -> std::same_as<std::string>;
};

/// Formats `{}` as plain text, with only the light header of fmt.
struct TextFormatter {
  static constexpr auto parse(fmt::format_parse_context& spec) { return spec.begin(); }
  static auto write(std::string_view text, fmt::format_context& out) { return fmt::format_to(out.out(), "{}", text); }
};

}  // namespace pirogue

template <pirogue::Printable T>
struct fmt::formatter<T> : pirogue::TextFormatter {
  auto format(const T& value, fmt::format_context& out) const { return write(value.str(), out); }
};
