#include "tools/cli/literal.h"

#include <cmath>

#include "tools/cli/json.h"

namespace pirogue::cli {
namespace {

/// As one JSON list, so that `1,2,3` needs no brackets.
Json items_of(const std::string& text) { return Json::parse("[" + text + "]", nullptr, false); }

int64_t integer_of(const Json& item, DType dtype) {
  if (item.is_boolean() && dtype == DType::Bool) return item.get<bool>() ? 1 : 0;
  if (item.is_number_integer()) {
    const auto value = item.get<int64_t>();
    // What is above the range of i64 travels as its bits.
    const bool has_right_sign = value >= 0 || item.is_number_unsigned() == (dtype == DType::U64);
    if (has_right_sign && wrap_to(dtype, value) == value) return value;
  }
  fail("the input is {}, which cannot hold {}", dtype, item.dump());
}

double real_of(const Json& item, DType dtype) {
  if (item.is_number() && std::isfinite(round_to(dtype, item.get<double>()))) return item.get<double>();
  fail("the input is {}, which cannot hold {}", dtype, item.dump());
}

void flatten(const Json& item, std::span<const int64_t> shape, std::vector<const Json*>& elements) {
  if (item.is_array() == shape.empty() || (item.is_array() && std::ssize(item) != shape[0])) {
    fail("its lists are not all of one length");
  }
  if (shape.empty()) return elements.push_back(&item);
  for (const Json& inner : item) flatten(inner, shape.subspan(1), elements);
}

}  // namespace

bool is_literal(const std::string& text) {
  return !text.empty() && (!items_of(text).is_discarded() || (text.starts_with('[') && text.ends_with(']')));
}

Tensor parse_literal(const std::string& text, const Port& port) {
  const Json items = items_of(text);
  if (items.is_discarded()) fail("this is not a list of numbers, as in [[1,2],[3,4]]");
  const Json& whole = items.size() == 1 ? items[0] : items;
  Shape shape;
  for (const Json* item = &whole; item && item->is_array(); item = item->empty() ? nullptr : &item->front()) {
    shape.push_back(std::ssize(*item));
  }
  checked_byte_size(port.dtype, shape);
  std::vector<const Json*> elements;
  flatten(whole, shape, elements);
  while (port.shape && shape.size() < port.shape->size()) shape.insert(shape.begin(), 1);
  Floats reals;
  Ints integers;
  for (const Json* element : elements) {
    is_float(port.dtype) ? reals.push_back(real_of(*element, port.dtype))
                         : integers.push_back(integer_of(*element, port.dtype));
  }
  return is_float(port.dtype) ? Tensor::of_floats(port.dtype, shape, reals)
                              : Tensor::of_ints(port.dtype, shape, integers);
}

}  // namespace pirogue::cli
