#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "support/error.h"

namespace pirogue {

enum class DType : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64 };

inline constexpr std::array kAllDTypes = {DType::Bool, DType::I8,  DType::I16, DType::I32, DType::I64,
                                          DType::U8,   DType::U16, DType::U32, DType::U64, DType::F16,
                                          DType::BF16, DType::F32, DType::F64};

constexpr bool is_float(DType dtype) { return dtype >= DType::F16; }
constexpr bool is_half(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }
/// The dtype that arithmetic on `dtype` is done in.
constexpr DType wide(DType dtype) { return is_half(dtype) ? DType::F32 : dtype; }
constexpr bool is_signed(DType dtype) { return dtype >= DType::I8 && dtype <= DType::I64; }
constexpr bool is_unsigned(DType dtype) { return dtype >= DType::U8 && dtype <= DType::U64; }
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }

size_t size_of(DType dtype);
std::string_view name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);

/// Elements in their widest form: `double` for floats, `int64_t` for the rest (u64 travels as its bits).
/// Either form is accepted for any dtype, and is converted as the two functions below convert.
void load_elements(DType dtype, const void* from, size_t count, double* to);
void load_elements(DType dtype, const void* from, size_t count, int64_t* to);
void store_elements(DType dtype, const double* from, size_t count, void* to);
void store_elements(DType dtype, const int64_t* from, size_t count, void* to);

/// The value that `dtype` holds for a real number. Floats round to nearest even; integers truncate, as `truncate`.
double round_to(DType dtype, double value);
/// The value that a bool or integer `dtype` holds for an integer: its low bits.
int64_t wrap_to(DType dtype, int64_t value);
/// Rounds towards zero, saturating at the ends of int64; NaN gives 0.
int64_t truncate(double value);

}  // namespace pirogue

template <>
struct fmt::formatter<pirogue::DType> : pirogue::TextFormatter {
  static auto format(pirogue::DType dtype, fmt::format_context& out) { return write(pirogue::name_of(dtype), out); }
};
