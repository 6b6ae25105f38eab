#include "translator/arrays/unpickler.h"

#include <algorithm>
#include <array>

#include "support/text.h"

namespace pirogue::arrays {
namespace {

using enum Pickled::Kind;

constexpr std::array<std::string_view, 11> kAllowed = {"__builtin__.bytes",
                                                       "__builtin__.tuple",
                                                       "_codecs.encode",
                                                       "builtins.tuple",
                                                       "collections.OrderedDict",
                                                       "numpy._core.multiarray._reconstruct",
                                                       "numpy._core.multiarray.scalar",
                                                       "numpy.core.multiarray._reconstruct",
                                                       "numpy.core.multiarray.scalar",
                                                       "numpy.dtype",
                                                       "numpy.ndarray"};

[[noreturn]] void fail_as_damaged() { fail("the pickle is damaged, or does not hold arrays by name"); }

/// The lowest 64 bits.
int64_t little_endian(std::string_view bytes) {
  uint64_t value = !bytes.empty() && (bytes.back() & 0x80) != 0 ? ~uint64_t{0} : 0;
  for (size_t i = bytes.size(); i-- > 0;) value = value << 8 | static_cast<uint8_t>(bytes[i]);
  return static_cast<int64_t>(value);
}

}  // namespace

const Pickled& Pickled::item(size_t index) const {
  if (index >= items.size()) fail_as_damaged();
  return *items[index];
}

const Pickled& Pickled::of_kind(Kind wanted) const {
  if (kind != wanted) fail_as_damaged();
  return *this;
}

const Pickled* Pickled::find(std::string_view key) const {
  for (size_t i = 0; i < of_kind(Dict).items.size(); i += 2) {
    if (items[i]->text == key) return items[i + 1];
  }
  return nullptr;
}

Unpickler::Unpickler(std::string_view bytes) : in_(bytes) {
  for (char opcode = 0; (opcode = in_.take<char>()) != '.';) step(opcode);
  top();
}

void Unpickler::step(char opcode) {
  const auto number = [&](int64_t value) { push({.number = value}); };
  const auto text = [&](size_t size) { push({.kind = Text, .text = in_.take(size)}); };
  // clang-format off
  switch (opcode) {
    case '\x80': in_.take(1); return;  // the protocol
    case '\x95': in_.take(8); return;  // the length of a frame
    case '(':    return marks_.push_back(stack_.size());
    case 'q':    return remember(in_.take<uint8_t>());
    case 'r':    return remember(in_.take<uint32_t>());
    case '\x94': return remember(memo_.size());
    case 'h':    return recall(in_.take<uint8_t>());
    case 'j':    return recall(in_.take<uint32_t>());

    case 'N': case '\x89': return number(0);
    case '\x88': return number(1);
    case 'K':    return number(in_.take<uint8_t>());
    case 'M':    return number(in_.take<uint16_t>());
    case 'J':    return number(in_.take<int32_t>());
    case '\x8a': return number(little_endian(in_.take(in_.take<uint8_t>())));
    case 'G':    in_.take(sizeof(double)); return number(0);
    case 'C': case 'U': case '\x8c': return text(in_.take<uint8_t>());
    case 'B': case 'T': case 'X':    return text(in_.take<uint32_t>());
    case '\x8d': case '\x8e':        return text(in_.take<uint64_t>());

    case ')': case ']': return push({.kind = Sequence});
    case '\x85': case '\x86': case '\x87': return push({.kind = Sequence, .items = pop(opcode - '\x84')});
    case 't':    return push({.kind = Sequence, .items = pop_to_mark()});
    case '}':    return push({.kind = Dict});
    case 'a':    return extend(pop(1), false);
    case 'e':    return extend(pop_to_mark(), false);
    case 's':    return extend(pop(2), true);
    case 'u':    return extend(pop_to_mark(), true);
    default:     break;
  }
  // clang-format on
  if (opcode == 'c') {
    const std::string_view module = take_line();
    push_name(module, take_line());
  } else if (opcode == '\x93') {
    const auto parts = pop(2);
    push_name(parts[0]->text, parts[1]->text);
  } else if (opcode == 'R') {
    const auto parts = pop(2);
    const std::string_view name = parts[0]->of_kind(Name).text;
    if (parts[1]->of_kind(Sequence).items.size() > 3) fail_as_damaged();
    push({.kind = name == "OrderedDict" ? Dict : Call,
          .text = name,
          .items = name == "OrderedDict" ? decltype(parts){} : parts[1]->items});
  } else if (opcode == 'b') {
    const Pickled* state = pop(1)[0];
    top().state = state;
  } else {
    fail("the pickle's instruction {:#04x} is not supported", static_cast<uint8_t>(opcode));
  }
}

void Unpickler::push_name(std::string_view module, std::string_view name) {
  const std::string whole = fmt::format("{}.{}", module, name);
  if (std::ranges::count(kAllowed, whole) == 0) {
    fail("the pickle asks for {}, and only arrays are read from one", quote(whole));
  }
  push({.kind = Name, .text = name});
}

Pickled& Unpickler::top() {
  if (stack_.empty()) fail_as_damaged();
  return *stack_.back();
}

std::vector<const Pickled*> Unpickler::pop(size_t count) {
  if (count > stack_.size()) fail_as_damaged();
  std::vector<const Pickled*> items(stack_.end() - static_cast<int64_t>(count), stack_.end());
  stack_.resize(stack_.size() - count);
  return items;
}

std::vector<const Pickled*> Unpickler::pop_to_mark() {
  if (marks_.empty() || marks_.back() > stack_.size()) fail_as_damaged();
  const size_t count = stack_.size() - marks_.back();
  marks_.pop_back();
  return pop(count);
}

void Unpickler::extend(const std::vector<const Pickled*>& items, bool are_pairs) {
  if (top().kind != (are_pairs ? Dict : Sequence) || (are_pairs && items.size() % 2 != 0)) fail_as_damaged();
  top().items.insert(top().items.end(), items.begin(), items.end());
}

// Python numbers memo entries consecutively, from 0 or from 1.
void Unpickler::remember(size_t index) {
  if (index > memo_.size() + 1) fail_as_damaged();
  memo_.resize(std::max(memo_.size(), index + 1));
  memo_[index] = &top();
}

void Unpickler::recall(size_t index) {
  if (index >= memo_.size() || !memo_[index]) fail_as_damaged();
  stack_.push_back(memo_[index]);
}

std::string_view Unpickler::take_line() {
  const char* start = in_.take(0).data();
  size_t size = 0;
  while (in_.take<char>() != '\n') ++size;
  return {start, size};
}

}  // namespace pirogue::arrays
