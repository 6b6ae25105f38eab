#include "pir/attribute.h"

#include <algorithm>
#include <variant>

#include "support/text.h"

namespace pirogue {
namespace {

std::string_view name_of(Attribute::Kind kind) {
  static constexpr std::array<std::string_view, 10> kNames = {
      "a bool",   "an integer",       "a float",           "a string",        "a dtype",
      "integers", "a list of floats", "a list of strings", "a list of sizes", "a tensor"};
  return kNames[static_cast<size_t>(kind)];
}

/// The shortest text that reads back as the same float, and never as an integer.
template <class Float>
std::string float_text(Float value) {
  const std::string text = fmt::format("{}", value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string tensor_text(const Tensor& tensor) {
  const auto as_f32 = [](double value) { return float_text(static_cast<float>(value)); };
  const std::string elements = tensor.dtype() == DType::F64 ? join(tensor.floats(), float_text<double>)
                               : is_float(tensor.dtype())   ? join(tensor.floats(), as_f32)
                                                            : join(tensor.ints());
  return fmt::format("dense<{}, [{}]>", Type::of(tensor), elements);
}

}  // namespace

size_t index_among(std::span<const char* const> spellings, std::string_view text) {
  const auto found = std::ranges::find(spellings, text);
  if (found == spellings.end()) fail("{} is not one of {}", quote(text), join(spellings));
  return found - spellings.begin();
}

struct Attribute::Storage {
  // In the order of Kind.
  std::variant<bool, int64_t, double, std::string, DType, Ints, Floats, Strings, Dims, Weight> value;
};

Attribute::Attribute(bool value) : storage_(new Storage{value}) {}
Attribute::Attribute(int64_t value) : storage_(new Storage{value}) {}
Attribute::Attribute(double value) : storage_(new Storage{value}) {}
Attribute::Attribute(std::string value) : storage_(new Storage{std::move(value)}) {}
Attribute::Attribute(DType value) : storage_(new Storage{value}) {}
Attribute::Attribute(Ints values) : storage_(new Storage{std::move(values)}) {}
Attribute::Attribute(Floats values) : storage_(new Storage{std::move(values)}) {}
Attribute::Attribute(Strings values) : storage_(new Storage{std::move(values)}) {}
Attribute::Attribute(Dims values) : storage_(new Storage{std::move(values)}) {}
Attribute::Attribute(Weight value) : storage_(new Storage{std::move(value)}) {}

Attribute::Kind Attribute::kind() const { return static_cast<Kind>(storage_->value.index()); }

template <class T>
const T& Attribute::get() const {
  if (const T* value = std::get_if<T>(&storage_->value)) return *value;
  fail("expected {}, found {}", name_of(kind_of<T>()), *this);
}

template const bool& Attribute::get() const;
template const int64_t& Attribute::get() const;
template const double& Attribute::get() const;
template const std::string& Attribute::get() const;
template const DType& Attribute::get() const;
template const Ints& Attribute::get() const;
template const Floats& Attribute::get() const;
template const Strings& Attribute::get() const;
template const Dims& Attribute::get() const;
template const Weight& Attribute::get() const;

bool Attribute::as_bool() const { return get<bool>(); }
int64_t Attribute::as_int() const { return get<int64_t>(); }
double Attribute::as_float() const { return get<double>(); }
const std::string& Attribute::as_string() const { return get<std::string>(); }
DType Attribute::as_dtype() const { return get<DType>(); }
const Ints& Attribute::as_ints() const { return get<Ints>(); }
const Floats& Attribute::as_floats() const { return get<Floats>(); }
const Strings& Attribute::as_strings() const { return get<Strings>(); }
const Dims& Attribute::as_dims() const { return get<Dims>(); }
const Weight& Attribute::as_weight() const { return get<Weight>(); }

Attribute Attribute::converted_to(Kind wanted) const {
  if (kind() == wanted) return *this;
  const auto is = [&](Kind from, Kind to) { return kind() == from && wanted == to; };
  if (is(Kind::Bool, Kind::Int)) return int64_t{as_bool()};
  if (is(Kind::Bool, Kind::Float)) return as_bool() ? 1.0 : 0.0;
  if (is(Kind::Int, Kind::Bool)) return as_int() != 0;
  if (is(Kind::Int, Kind::Float)) return static_cast<double>(as_int());
  if (is(Kind::Int, Kind::Ints)) return Ints{as_int()};
  if (is(Kind::Float, Kind::Floats)) return Floats{as_float()};
  if (is(Kind::Ints, Kind::Floats)) return Floats(as_ints().begin(), as_ints().end());
  if (is(Kind::Ints, Kind::Strings) && as_ints().empty()) return Strings{};
  fail("expected {}, found {}", name_of(wanted), *this);
}

std::string Attribute::str() const {
  switch (kind()) {
    case Kind::Bool:
      return as_bool() ? "true" : "false";
    case Kind::Int:
      return std::to_string(as_int());
    case Kind::Float:
      return float_text(as_float());
    case Kind::String:
      return quote(as_string());
    case Kind::DType:
      return fmt::format("{}", as_dtype());
    case Kind::Ints:
      return bracketed(as_ints());
    case Kind::Floats:
      return fmt::format("[{}]", join(as_floats(), float_text<double>));
    case Kind::Strings:
      return fmt::format("[{}]", join(as_strings(), quote));
    case Kind::Dims:
      return fmt::format("dims<{}>", join(as_dims()));
    case Kind::Tensor:
      break;
  }
  return is_weight() ? fmt::format("weight<{}>", Type::of(as_weight())) : tensor_text(as_tensor());
}

}  // namespace pirogue
