#pragma once

#include <deque>
#include <string>
#include <vector>

#include "support/files.h"

namespace pirogue::arrays {

/// One object of a pickle. A call is recorded as its name and arguments, and never executed.
struct Pickled {
  enum class Kind : uint8_t { Number, Text, Sequence, Dict, Name, Call };

  /// These fail if there is no such part.
  const Pickled& item(size_t index) const;
  const Pickled& of_kind(Kind wanted) const;
  /// In a dict. Null if it has none.
  const Pickled* find(std::string_view key) const;

  Kind kind = Kind::Number;
  /// None and floats count as 0.
  int64_t number = 0;
  /// Text or bytes; or the name, without its module.
  std::string_view text;
  /// A dict has each key, and then its value.
  std::vector<const Pickled*> items;
  /// The argument of `__setstate__` on a call's result.
  const Pickled* state = nullptr;
};

/// Reads protocols 2 to 4. Its objects point into `bytes`.
class Unpickler {
 public:
  explicit Unpickler(std::string_view bytes);
  const Pickled& root() const { return *stack_.back(); }

 private:
  void step(char opcode);
  void push(Pickled object) { stack_.push_back(&objects_.emplace_back(std::move(object))); }
  void push_name(std::string_view module, std::string_view name);
  Pickled& top();
  std::vector<const Pickled*> pop(size_t count);
  std::vector<const Pickled*> pop_to_mark();
  void extend(const std::vector<const Pickled*>& items, bool are_pairs);
  void remember(size_t index);
  void recall(size_t index);
  std::string_view take_line();

  ByteReader in_;
  std::deque<Pickled> objects_;
  std::vector<Pickled*> stack_, memo_;
  std::vector<size_t> marks_;
};

}  // namespace pirogue::arrays
