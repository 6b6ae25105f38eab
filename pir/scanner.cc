#include "pir/scanner.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "support/text.h"

namespace pirogue {
namespace {

bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '.'; }

}  // namespace

Scanner::Scanner(std::string_view text) : text_(text) {
  if (text_.starts_with("\xEF\xBB\xBF")) text_.remove_prefix(3);
}

char Scanner::peek() {
  while (position_ < text_.size()) {
    if (rest().starts_with("//")) {
      position_ = std::min(text_.find_first_of("\r\n", position_), text_.size());
    } else if (std::isspace(static_cast<unsigned char>(text_[position_]))) {
      line_ += text_[position_++] == '\n';
    } else {
      return text_[position_];
    }
  }
  return 0;
}

void Scanner::consume(size_t length) {
  position_ += length;
  last_line_ = line_;
}

bool Scanner::accept(std::string_view token) {
  peek();
  if (!rest().starts_with(token)) return false;
  const std::string_view after = rest().substr(token.size());
  if (is_word_character(token.back()) && !after.empty() && is_word_character(after.front())) return false;
  consume(token.size());
  return true;
}

void Scanner::expect(std::string_view token) {
  if (!accept(token)) fail_expecting(quote(token));
}

void Scanner::fail_expecting(std::string_view what) {
  if (at_end()) fail("expected {}, found the end of the file", what);
  consume(0);
  fail("expected {}, found {}", what, quote(rest().substr(0, std::min<size_t>(rest().find_first_of("\r\n"), 20))));
}

std::string Scanner::word() {
  if (!is_word_character(peek())) fail_expecting("a name");
  const std::string_view text = rest();
  std::string word(text.begin(), std::ranges::find_if_not(text, is_word_character));
  consume(word.size());
  return word;
}

std::string Scanner::string() {
  expect("\"");
  std::string text;
  while (!rest().starts_with('"')) {
    const std::string_view next = rest().substr(0, 4);
    if (next.empty() || next[0] == '\n') fail("a string is not closed");
    if (next[0] != '\\') {
      text += next[0];
      consume(1);
    } else if (next.starts_with("\\\"") || next.starts_with("\\\\")) {
      text += next[1];
      consume(2);
    } else {
      unsigned char byte = 0;
      const bool is_hex =
          next.size() == 4 && next[1] == 'x' && std::from_chars(&next[2], next.end(), byte, 16).ptr == next.end();
      if (!is_hex) fail("unknown escape {} in a string", quote(next));
      text += static_cast<char>(byte);
      consume(4);
    }
  }
  consume(1);
  return text;
}

Attribute Scanner::number() {
  peek();
  const char* begin = text_.data() + position_;
  double real = 0;
  int64_t whole = 0;
  const auto as_real = std::from_chars(begin, text_.end(), real);
  const auto as_whole = std::from_chars(begin, text_.end(), whole);
  const bool is_whole = as_whole.ptr == as_real.ptr;
  if ((is_whole ? as_whole.ec : as_real.ec) != std::errc()) fail_expecting("a number in range");
  consume(as_real.ptr - begin);
  return is_whole ? Attribute(whole) : Attribute(real);
}

}  // namespace pirogue
