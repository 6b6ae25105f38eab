#include "dialects/paddle/signature.h"

#include <algorithm>
#include <string>

namespace pirogue::paddle {
namespace {

using Words = std::vector<std::string_view>;
constexpr auto kNone = std::string_view::npos;

Words split(std::string_view text, std::string_view separator) {
  Words words;
  for (size_t end = 0; end != kNone && !text.empty(); text.remove_prefix(end == kNone ? 0 : end + separator.size())) {
    end = text.find(separator);
    words.push_back(text.substr(0, end));
  }
  return words;
}

/// Truncates `text` at `mark`, and returns what followed the mark.
std::optional<std::string_view> cut(std::string_view& text, std::string_view mark) {
  const size_t position = text.find(mark);
  if (position == kNone) return std::nullopt;
  const std::string_view rest = text.substr(position + mark.size());
  text = text.substr(0, position);
  return rest;
}

std::optional<Words> cut_list(std::string_view& text, std::string_view open, std::string_view close) {
  auto inside = cut(text, open);
  if (!inside) return std::nullopt;
  if (!close.empty()) cut(*inside, close);
  return split(*inside, ", ");
}

Attribute literal(std::string_view word) {
  if (word == "true" || word == "false") return word == "true";
  if (word == "dtype") return word;
  if (word.starts_with('[')) return Ints{std::stol(std::string(word.substr(1)))};
  if (word.find_first_of(".e") != kNone) return std::stod(std::string(word));
  return int64_t{std::stol(std::string(word))};
}

std::optional<DType> cut_dtype(std::string_view& word) {
  const auto name = cut(word, ":");
  return name ? dtype_named(*name) : std::nullopt;
}

Signature::Slot slot_named(const Row& row, std::string_view word) {
  const bool is_optional = cut(word, "?").has_value(), is_list = cut(word, "[]").has_value(),
             is_array = cut(word, "<>").has_value();
  if (std::ranges::count(row.inputs, word) == 0) fail("there is no slot {}", word);
  return {word, is_list, is_optional, is_array};
}

Signature::Operand operand_named(const Row& row, std::string_view word) {
  if (word.starts_with('_')) return {.filler = cut_dtype(word)};
  if (!word.starts_with('@')) return {.slots = {slot_named(row, word)}};
  const Words words = split(word.substr(1), "/");
  if (!find_attr(row, words[0])) fail("there is no attribute {}", words[0]);
  Signature::Operand operand{.attr = words[0]};
  for (size_t i = std::ranges::count(row.inputs, words[0]) > 0 ? 0 : 1; i < words.size(); ++i) {
    operand.slots.push_back(slot_named(row, words[i]));
  }
  return operand;
}

Signature::Result result_named(std::string_view word) {
  const auto dtype = cut_dtype(word);
  const std::string_view replaces = cut(word, "=").value_or("");
  return {base_of(word), replaces, is_variadic(word), dtype};
}

void imply_defaults(Signature& signature, std::string_view pattern) {
  const size_t count_before = signature.operands.size() + signature.implied.size();
  for (const AttrDef& attr : signature.row->attrs) {
    if (pattern.starts_with('*') ? attr.name.ends_with(pattern.substr(1)) : attr.name == pattern) {
      signature.implied.push_back({attr.name, attr.fallback});
    }
  }
  if (signature.operands.size() + signature.implied.size() > count_before) return;
  const auto is_named = [&](const Signature::Operand& operand) {
    return !operand.slots.empty() && operand.slots[0].name == pattern;
  };
  if (std::erase_if(signature.operands, is_named) == 0) fail("there is no attribute or slot {}", pattern);
}

void add_attr(Signature& signature, std::string_view word) {
  if (word.starts_with('-')) return imply_defaults(signature, word.substr(1));
  if (word == "place") return signature.attrs.push_back({.name = word, .wire = word, .inert = 0});
  const std::string_view wire = cut(word, ":").value_or("");
  if (const auto value = cut(word, "~")) return signature.attrs.push_back({word, wire, "", literal(*value)});
  const auto implied = cut(word, "==");
  const std::string_view source = cut(word, "=").value_or(word);
  if (!find_attr(*signature.row, source)) fail("there is no attribute {}", source);
  if (implied) return signature.implied.push_back({source, literal(*implied)});
  signature.attrs.push_back({word, wire, source});
}

void add_other_attrs(Signature& signature) {
  for (const AttrDef& attr : signature.row->attrs) {
    if (attr.name == kScalarAsVector) signature.implied.push_back({attr.name, false});
    const bool is_listed = std::ranges::count(signature.attrs, attr.name, &Signature::Attr::source) +
                               std::ranges::count(signature.implied, attr.name, &NamedAttribute::name) +
                               std::ranges::count(signature.operands, attr.name, &Signature::Operand::attr) >
                           0;
    if (!is_listed && attr.name != kResultCount) signature.attrs.push_back({attr.name, "", attr.name});
  }
}

bool is_in_files(std::string_view slot) { return !is_lod_slot(slot) && slot != kCounter; }

Signature parse(const Row& row, std::string_view text, Era era) {
  const auto results = cut_list(text, "-> ", ""), attrs = cut_list(text, "{", "}"), operands = cut_list(text, "(", ")");
  cut(text, " ");
  Signature signature{.row = &row, .name = text.empty() ? row.type : text};
  for (const std::string_view word : operands.value_or(row.inputs)) {
    if (is_in_files(word)) signature.operands.push_back(operand_named(row, word));
  }
  if (era == Era::Paddle2 || !results) {
    for (const std::string_view slot : row.outputs) {
      if (is_in_files(slot)) signature.results.push_back(result_named(slot));
    }
  }
  for (const std::string_view word : results.value_or(Words{})) signature.results.push_back(result_named(word));
  for (const std::string_view word : attrs.value_or(Words{})) add_attr(signature, word);
  add_other_attrs(signature);
  return signature;
}

}  // namespace

std::vector<Signature> signatures_of(const Row& row, Era era) {
  const std::string_view text = era == Era::Paddle2 ? row.spelling.paddle2 : row.spelling.paddle3;
  if (text == "-") return {};
  std::vector<Signature> signatures;
  for (const std::string_view one : text.empty() ? Words{""} : split(text, " or ")) {
    signatures.push_back(with_location([&] { return fmt::format("the spelling of {}", row.type); },
                                       [&] { return parse(row, one, era); }));
  }
  return signatures;
}

}  // namespace pirogue::paddle
