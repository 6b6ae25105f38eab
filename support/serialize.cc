#include "support/serialize.h"

#include <utility>

namespace pirogue {
namespace {

constexpr unsigned kDigitBits = 7, kHasMore = 1U << kDigitBits;

}  // namespace

void Encoder::transfer(int64_t& value) {
  uint64_t rest = static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63);
  for (; rest >= kHasMore; rest >>= kDigitBits) bytes += static_cast<char>(rest | kHasMore);
  bytes += static_cast<char>(rest);
}

size_t Encoder::transfer_count(size_t count) {
  pirogue::transfer(*this, count);
  return count;
}

void Encoder::transfer(std::string& text) {
  transfer_count(text.size());
  bytes += text;
}

void Encoder::transfer(Blob& blob) {
  transfer_count(write_blob_(blob.bytes));
  transfer_count(blob.bytes.size());
}

void Encoder::transfer(Tensor& tensor) {
  std::tuple<DType, Shape, Blob> parts = {
      tensor.dtype(), tensor.shape(), {{reinterpret_cast<const char*>(tensor.data()), tensor.byte_size()}}};
  std::apply([&](auto&... part) { (pirogue::transfer(*this, part), ...); }, parts);
}

Decoder::Decoder(std::string_view bytes, FileBytes file)
    : reader_(bytes), file_(std::make_shared<FileBytes>(std::move(file))) {}

void Decoder::transfer(int64_t& value) {
  uint64_t bits = 0;
  for (unsigned shift = 0, digit = kHasMore; digit >= kHasMore; shift += kDigitBits) {
    if (shift >= 64) fail("a number has more than 64 bits");
    digit = reader_.take<uint8_t>();
    bits |= uint64_t{digit % kHasMore} << shift;
  }
  value = static_cast<int64_t>(bits >> 1 ^ -(bits & 1));
}

size_t Decoder::transfer_count(size_t /*ignored*/) {
  size_t count = 0;
  pirogue::transfer(*this, count);
  return count;
}

void Decoder::transfer(std::string& text) { text = reader_.take(transfer_count(0)); }

void Decoder::transfer(Blob& blob) {
  ByteReader file(file_->view());
  file.take(transfer_count(0));
  blob.bytes = file.take(transfer_count(0));
}

void Decoder::transfer(Tensor& tensor) {
  const size_t dtype = transfer_count(0);
  if (dtype >= kAllDTypes.size()) fail("there is no dtype {}", dtype);
  Shape shape;
  Blob elements;
  pirogue::transfer(*this, shape);
  transfer(elements);
  const size_t bytes = checked_byte_size(DType(dtype), shape);
  if (bytes != elements.bytes.size()) fail("a tensor of {} bytes has {}", bytes, elements.bytes.size());
  if ((elements.bytes.data() - file_->view().data()) % kCacheLine != 0) fail("a tensor is not aligned");
  auto* data = reinterpret_cast<std::byte*>(const_cast<char*>(elements.bytes.data()));
  tensor = Tensor(DType(dtype), std::move(shape), {file_, data});
}

}  // namespace pirogue
