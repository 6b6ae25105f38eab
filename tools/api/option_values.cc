#include "tools/api/option_values.h"

#include <charconv>
#include <sstream>

#include "support/text.h"
#include "support/threads.h"

namespace pirogue {

DType precision_named(std::string_view name) {
  if (name == "int8") return DType::I8;
  if (name != "f32" && name != "bf16" && name != "f16") fail("{} is not f32, bf16, f16 or int8", quote(name));
  return dtype_named(name).value();
}

std::optional<std::pair<std::string, Shape>> parse_named_shape(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos || text.ends_with('x')) return std::nullopt;
  Shape shape;
  std::istringstream sizes(text.substr(equals + 1));
  for (std::string size; std::getline(sizes, size, 'x');) {
    const auto [end, error] = std::from_chars(size.data(), size.data() + size.size(), shape.emplace_back());
    if (error != std::errc() || *end != 0 || shape.back() < -1) return std::nullopt;
  }
  return std::pair(text.substr(0, equals), shape);
}

int checked_threads(const Options& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    fail("threads must be from 1 to {}, or 0 for all that are allowed; found {}", kMaxThreads, options.threads);
  }
  return options.threads;
}

}  // namespace pirogue
