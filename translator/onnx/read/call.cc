#include "translator/onnx/read/call.h"

#include <algorithm>
#include <cctype>

#include "support/text.h"
#include "translator/onnx/read/translator.h"
#include "translator/onnx/read/wire.h"

namespace pirogue::onnx::reading {

bool equal_but_for_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

int64_t Call::opset() const { return translator_.opset(); }

Term Call::any(size_t input) const {
  if (!has(input)) refuse_because(fmt::format("input {} is missing", input));
  return {translator_.builder(), inputs_[input]};
}

Term Call::operator[](size_t input) const {
  const Term x = any(input);
  if (!x.type().is_tensor()) fail("input {} must be a tensor, found {}", input, x.type());
  return x;
}

Terms Call::rest(size_t first) const {
  Terms terms;
  for (size_t input = first; input < inputs_.size(); ++input) terms.push_back(any(input));
  return terms;
}

Term Call::constant(Weight value) const {
  return {translator_.builder(), tensor::constant(translator_.builder(), std::move(value))};
}

Terms Call::create(std::string_view op, const Terms& operands, const Attributes& attributes) const {
  Builder& b = translator_.builder();
  return tensor::terms_of(b, b.create(op, tensor::values_of(operands), attributes).results());
}

const Attr& Call::attr(std::string_view name, AttrKind kind) const {
  const auto found = attrs_.find(name);
  if (found == attrs_.end()) refuse_because(fmt::format("the attribute {} is missing", name));
  if (found->second->kind != kind) refuse_because(fmt::format("the attribute {} is of the wrong kind", name));
  return *found->second;
}

int64_t Call::positive(std::string_view name, std::optional<int64_t> usual) const {
  constexpr int64_t kLargest = 1 << 20;
  const int64_t value = usual ? integer(name, *usual) : integer(name);
  if (value < 1 || value > kLargest) refuse(name);
  return value;
}

std::string_view Call::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  if (!has(name)) return *choices.begin();
  const auto* found = std::ranges::find_if(
      choices, [&](std::string_view each) { return equal_but_for_case(each, attr(name, kText).texts[0]); });
  if (found == choices.end()) refuse(name);
  return *found;
}

DType Call::dtype(std::string_view name, std::optional<DType> usual) const {
  if (usual && integer(name, 0) == 0) return *usual;
  const int64_t code = integer(name);
  if (!dtype_of_code(code)) translator_.note_refusal();
  return with_location(name, [&] { return supported_dtype(code); });
}

std::optional<Term> Call::integers(std::string_view name, size_t input) const {
  if (has(name)) return list(integers(name));
  if (!has(input)) return std::nullopt;
  const Term given = (*this)[input];
  if (!is_integer(given.dtype())) fail("{} must be integers, found {}", name, given.type());
  return (given.type().has_rank() && given.rank() == 1 ? given : given.flatten()).cast(DType::I64);
}

void Call::refuse_if_set(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) {
    if (flag(name)) refuse(name);
  }
}

void Call::refuse(std::string_view name) const {
  if (!has(name)) refuse_because(fmt::format("the attribute {} is missing", name));
  const Attr& attr = *attrs_.find(name)->second;
  const std::string value = join(attr.integers) + join(attr.reals) + join(attr.texts, quote);
  refuse_because(fmt::format("{} = {} is not supported", name, attr.kind >= kReals ? "[" + value + "]" : value));
}

void Call::refuse_because(std::string_view reason) const { translator_.refuse(reason); }

}  // namespace pirogue::onnx::reading
