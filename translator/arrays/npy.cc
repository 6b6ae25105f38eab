#include "translator/arrays/npy.h"

#include <algorithm>
#include <charconv>

#include "support/files.h"
#include "support/text.h"

namespace pirogue::arrays {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

/// What follows `'key':` in the header, which is a Python dict.
std::string_view field(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(fmt::format("'{}'", key)));
  if (colon == std::string_view::npos) fail("the .npy header has no {}", key);
  return header.substr(std::min(header.find_first_not_of(' ', colon + 1), header.size()));
}

Shape parse_shape(std::string_view text) {
  if (!text.starts_with('(') || text.find(')') == std::string_view::npos) fail("the .npy header's shape is damaged");
  text = text.substr(1, text.find(')') - 1);
  Shape shape;
  for (size_t at = 0; (at = text.find_first_not_of(", L", at)) != std::string_view::npos;) {
    const auto [end, error] = std::from_chars(&text[at], text.end(), shape.emplace_back());
    if (error != std::errc()) fail("the .npy header's shape is damaged");
    at = end - text.data();
  }
  return shape;
}

/// By the letter that NumPy gives each kind of dtype.
[[noreturn]] void refuse_dtype(std::string_view descr) {
  switch (descr.size() > 1 ? descr[1] : 0) {
    case 'O':
      fail("an array of Python objects, as a ragged list or a dict gives, is not supported; save an array of numbers");
    case 'V':
      fail(
          "a structured array, or one of raw bytes, is not supported; save each field as an array, and bf16 as uint16");
    case 'S':
    case 'U':
      fail("an array of text is not supported; save an array of numbers");
    case 'c':
      fail("an array of complex numbers is not supported; save their parts along a last axis of size 2");
    default:
      fail("the NumPy dtype '{}' is not supported", descr);
  }
}

Tensor from_fortran_order(const Tensor& stored) {
  const Shape& shape = stored.shape();
  const size_t size = size_of(stored.dtype());
  const int64_t count = stored.size();
  Tensor tensor(stored.dtype(), shape);
  for (int64_t from = 0; from < count; ++from) {
    int64_t rest = from, to = 0;
    for (const int64_t length : shape) {
      to = to * length + rest % length;
      rest /= length;
    }
    std::copy_n(stored.data() + from * size, size, tensor.data() + to * size);
  }
  return tensor;
}

}  // namespace

std::string type_code(DType dtype) {
  const char kind = dtype == DType::Bool                      ? 'b'
                    : is_signed(dtype)                        ? 'i'
                    : is_float(dtype) && dtype != DType::BF16 ? 'f'
                                                              : 'u';
  return fmt::format("{}{}", kind, size_of(dtype));
}

Tensor from_numpy(std::string_view descr, const Shape& shape, bool is_fortran, std::string_view bytes) {
  const auto* dtype = std::ranges::find(kAllDTypes, descr.substr(std::min<size_t>(1, descr.size())), type_code);
  if (dtype == kAllDTypes.end()) refuse_dtype(descr);
  const Tensor tensor = Tensor::copy_of(*dtype, shape, ByteReader(bytes).take(checked_byte_size(*dtype, shape)).data());
  for (size_t at = 0; descr[0] == '>' && at < tensor.byte_size(); at += size_of(*dtype)) {
    std::reverse(tensor.data() + at, tensor.data() + at + size_of(*dtype));
  }
  return is_fortran ? from_fortran_order(tensor) : tensor;
}

Tensor parse_npy(std::string_view bytes) {
  if (!bytes.starts_with(kMagic)) fail("this is not a .npy file");
  ByteReader in(bytes.substr(kMagic.size()));
  const bool is_version_1 = in.take(2)[0] == 1;
  const std::string_view header = in.take(is_version_1 ? in.take<uint16_t>() : in.take<uint32_t>());
  const bool is_fortran =
      header.find("fortran_order") != std::string_view::npos && field(header, "fortran_order").starts_with("True");
  std::string_view descr = field(header, "descr");
  // A list of fields, in place of a string.
  if (descr.starts_with('[')) refuse_dtype("|V");
  descr.remove_prefix(std::min<size_t>(1, descr.size()));
  return from_numpy(descr.substr(0, descr.find('\'')), parse_shape(field(header, "shape")), is_fortran,
                    in.take(in.left()));
}

std::string format_npy(const Tensor& tensor) {
  constexpr size_t kAlignment = 64, kPrefixSize = kMagic.size() + 4;
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   size_of(tensor.dtype()) == 1 ? '|' : '<', type_code(tensor.dtype()),
                                   join(tensor.shape()), tensor.shape().size() == 1 ? "," : "");
  header.append(kAlignment - 1 - (kPrefixSize + header.size()) % kAlignment, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(header.size()),
                                          static_cast<char>(header.size() >> 8)};
  return std::string(kMagic).append(version_and_length).append(header).append(tensor.bytes());
}

}  // namespace pirogue::arrays
