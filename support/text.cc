#include "support/text.h"

#include <algorithm>
#include <cctype>

namespace pirogue {

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < 0x20 || byte == 0x7f) {
      quoted += fmt::format("\\x{:02x}", byte);
      continue;
    }
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + '"';
}

bool is_identifier(std::string_view text) {
  const auto is_letter = [](unsigned char c) { return c < 0x80 && (std::isalpha(c) || c == '_'); };
  const auto may_follow = [&](unsigned char c) { return is_letter(c) || std::isdigit(c) || c == '.'; };
  return !text.empty() && is_letter(text.front()) && std::ranges::all_of(text, may_follow);
}

}  // namespace pirogue
