#include "support/dtype.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

namespace pirogue {
namespace {

constexpr std::array<std::string_view, kAllDTypes.size()> kNames = {"bool", "i8",  "i16", "i32",  "i64", "u8", "u16",
                                                                    "u32",  "u64", "f16", "bf16", "f32", "f64"};

/// A 16-bit IEEE-style float. It rounds straight from double, since going through f32 would round twice.
template <int kFractionBits>
class Half {
 public:
  explicit Half(double value) : bits_((std::signbit(value) ? kSign : 0) | encode(std::abs(value))) {}

  explicit operator double() const {
    const int magnitude = bits_ & ~kSign;
    const int exponent = magnitude >> kFractionBits;
    const int significand = (magnitude & (kOne - 1)) | (exponent > 0 ? kOne : 0);
    double value = significand * power_of_two(std::max(exponent, 1) - kBias - kFractionBits);
    if (magnitude >= kInfinity) value = magnitude == kInfinity ? INFINITY : NAN;
    return (bits_ & kSign) ? -value : value;
  }

 private:
  static constexpr int kSign = 0x8000;
  static constexpr int kOne = 1 << kFractionBits;
  static constexpr int kInfinity = kSign - kOne;
  static constexpr int kBias = (kInfinity >> kFractionBits) / 2;

  static double power_of_two(int exponent) {
    return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
  }

  static int encode(double magnitude) {
    if (std::isnan(magnitude)) return kInfinity | (kOne >> 1);
    const int exponent = std::max(static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> 52) - 1023, 1 - kBias);
    if (exponent > kBias) return kInfinity;
    // Adding 2^52 rounds to an integer. A significand that rounds up to 2 carries into the exponent, and from the
    // largest exponent to infinity.
    const auto significand = static_cast<int>(magnitude * power_of_two(kFractionBits - exponent) + 0x1p52 - 0x1p52);
    return ((exponent + kBias - 1) << kFractionBits) + significand;
  }

  uint16_t bits_;
};

/// A stored bool. Files may hold any byte for true, which C++'s own bool does not allow.
class Flag {
 public:
  explicit Flag(double value) : byte_(value != 0) {}
  explicit operator double() const { return byte_ != 0; }

 private:
  uint8_t byte_;
};

template <class Visitor>
auto with_element_type(DType dtype, const Visitor& visit) {
  // clang-format off
  switch (dtype) {
    case DType::Bool: return visit(Flag(0));
    case DType::I8:   return visit(int8_t{});
    case DType::I16:  return visit(int16_t{});
    case DType::I32:  return visit(int32_t{});
    case DType::I64:  return visit(int64_t{});
    case DType::U8:   return visit(uint8_t{});
    case DType::U16:  return visit(uint16_t{});
    case DType::U32:  return visit(uint32_t{});
    case DType::U64:  return visit(uint64_t{});
    case DType::F16:  return visit(Half<10>(0));
    case DType::BF16: return visit(Half<7>(0));
    case DType::F32:  return visit(float{});
    case DType::F64:  break;
  }
  // clang-format on
  return visit(double{});
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    const auto real = static_cast<double>(value);
    if constexpr (std::is_same_v<To, uint64_t>) {
      // The upper half of u64 lies past where `truncate` saturates.
      if (real >= 0x1p63) return (uint64_t{1} << 63) + static_cast<uint64_t>(truncate(real - 0x1p63));
    }
    return static_cast<To>(truncate(real));
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<double>(value));
  } else {
    return static_cast<To>(value);
  }
}

template <class Wide>
void load(DType dtype, const void* from, size_t count, Wide* to) {
  with_element_type(dtype, [&]<class T>(T) {
    std::transform(static_cast<const T*>(from), static_cast<const T*>(from) + count, to, convert<Wide, T>);
  });
}

template <class Wide>
void store(DType dtype, const Wide* from, size_t count, void* to) {
  with_element_type(dtype,
                    [&]<class T>(T) { std::transform(from, from + count, static_cast<T*>(to), convert<T, Wide>); });
}

template <class Wide>
Wide through(DType dtype, Wide value) {
  return with_element_type(dtype, [&]<class T>(T) { return convert<Wide>(convert<T>(value)); });
}

}  // namespace

size_t size_of(DType dtype) {
  return with_element_type(dtype, [](auto element) { return sizeof(element); });
}

std::string_view name_of(DType dtype) { return kNames[static_cast<size_t>(dtype)]; }

std::optional<DType> dtype_named(std::string_view name) {
  for (const DType dtype : kAllDTypes) {
    if (name_of(dtype) == name) return dtype;
  }
  return std::nullopt;
}

void load_elements(DType dtype, const void* from, size_t count, double* to) { load(dtype, from, count, to); }
void load_elements(DType dtype, const void* from, size_t count, int64_t* to) { load(dtype, from, count, to); }
void store_elements(DType dtype, const double* from, size_t count, void* to) { store(dtype, from, count, to); }
void store_elements(DType dtype, const int64_t* from, size_t count, void* to) { store(dtype, from, count, to); }

double round_to(DType dtype, double value) { return through(dtype, value); }
int64_t wrap_to(DType dtype, int64_t value) { return through(dtype, value); }

int64_t truncate(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return std::numeric_limits<int64_t>::max();
  return static_cast<int64_t>(std::max(value, -0x1p63));
}

}  // namespace pirogue
