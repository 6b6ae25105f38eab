#pragma once

#include <string>
#include <string_view>

#include "pir/attribute.h"

namespace pirogue {

/// The words and signs of the text form. It skips a byte-order mark, white space and `//` comments.
class Scanner {
 public:
  explicit Scanner(std::string_view text);

  /// The next character, or zero at the end.
  char peek();
  bool at_end() { return peek() == 0 && position_ == text_.size(); }
  /// Whether what comes next is on the line of what came last.
  bool on_same_line() { return peek() != 0 && line_ == last_line_; }
  /// The line of what was last read or found wrong.
  int line() const { return last_line_; }

  /// Consumes a sign or a whole word, if it is next.
  bool accept(std::string_view token);
  void expect(std::string_view token);
  [[noreturn]] void fail_expecting(std::string_view what);

  /// A run of letters, digits, `_` and `.`.
  std::string word();
  std::string string();
  /// An integer, or a float if it is written as one.
  Attribute number();
  int64_t integer() { return number().as_int(); }

  /// Calls `item` for each entry of a comma-separated list, which may be empty, and consumes `close`.
  template <class Item>
  void list_until(std::string_view close, const Item& item) {
    if (accept(close)) return;
    do {
      item();
    } while (accept(","));
    expect(close);
  }

 private:
  std::string_view rest() const { return text_.substr(position_); }
  void consume(size_t length);

  std::string_view text_;
  size_t position_ = 0;
  int line_ = 1, last_line_ = 1;
};

}  // namespace pirogue
