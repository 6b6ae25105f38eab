#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "support/files.h"
#include "support/tensor.h"

/// Plain data as bytes. An integer or an enum is a zigzag varint; a string, a vector, a map or an optional is its count
/// and then its items; and a struct is the members that its function `fields` ties, in that order.
namespace pirogue {

/// Bytes that lie apart from the data that refers to them, so that they can be used in place.
struct Blob {
  std::string_view bytes;
};

class Encoder {
 public:
  static constexpr bool kReads = false;
  /// Stores a blob, and gives its offset.
  using BlobWriter = std::function<uint64_t(std::string_view bytes)>;

  explicit Encoder(BlobWriter write_blob = nullptr) : write_blob_(std::move(write_blob)) {}

  void transfer(int64_t& value);
  void transfer(std::string& text);
  void transfer(Blob& blob);
  void transfer(Tensor& tensor);
  size_t transfer_count(size_t count);

  std::string bytes;

 private:
  BlobWriter write_blob_;
};

/// No count, offset or dtype is believed before it is checked.
class Decoder {
 public:
  static constexpr bool kReads = true;

  /// Blobs are views of `file`, and tensors keep it alive.
  explicit Decoder(std::string_view bytes, FileBytes file = {});

  void transfer(int64_t& value);
  void transfer(std::string& text);
  void transfer(Blob& blob);
  void transfer(Tensor& tensor);
  size_t transfer_count(size_t ignored);

  /// Of the lists that are being read.
  int depth = 0;

 private:
  ByteReader reader_;
  std::shared_ptr<const FileBytes> file_;
};

template <class A, class B>
auto fields(std::pair<A, B>& pair) {
  return std::tie(const_cast<std::remove_const_t<A>&>(pair.first), pair.second);
}

template <class Archive, class T>
void transfer(Archive& archive, T& value);

/// Calls `add` for each item that is read.
template <class Item, class Archive, class Items, class Add>
void transfer_items(Archive& archive, Items&& items, const Add& add) {
  constexpr int kMaxDepth = 1024;
  const size_t count = archive.transfer_count(std::size(items));
  if constexpr (Archive::kReads) {
    if (++archive.depth > kMaxDepth) fail("lists nest deeper than {}", kMaxDepth);
    for (size_t i = 0; i < count; ++i) {
      Item item{};
      transfer(archive, item);
      add(std::move(item));
    }
    --archive.depth;
  } else if constexpr (std::is_same_v<Item, bool>) {
    for (bool item : items) transfer(archive, item);
  } else {
    for (auto& item : items) transfer(archive, item);
  }
}

/// Writes `value`, or reads into one that is empty.
template <class Archive, class T>
void transfer(Archive& archive, T& value) {
  if constexpr (requires { archive.transfer(value); }) {
    archive.transfer(value);
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    auto number = static_cast<int64_t>(value);
    archive.transfer(number);
    if constexpr (Archive::kReads) value = static_cast<T>(number);
  } else if constexpr (requires { fields(value); }) {
    std::apply([&](auto&... field) { (transfer(archive, field), ...); }, fields(value));
  } else if constexpr (requires { value.has_value(); }) {
    using Item = typename T::value_type;
    transfer_items<Item>(archive, std::span(value ? &*value : nullptr, value.has_value()),
                         [&](Item item) { value = std::move(item); });
  } else if constexpr (requires { typename T::mapped_type; }) {
    using Item = std::pair<typename T::key_type, typename T::mapped_type>;
    transfer_items<Item>(archive, value, [&](Item item) { value.insert(value.end(), std::move(item)); });
  } else {
    using Item = typename T::value_type;
    transfer_items<Item>(archive, value, [&](Item item) { value.push_back(std::move(item)); });
  }
}

template <class T>
std::string encode(const T& value, Encoder::BlobWriter write_blob = nullptr) {
  Encoder encoder(std::move(write_blob));
  transfer(encoder, const_cast<T&>(value));
  return std::move(encoder.bytes);
}

template <class T>
T decode(std::string_view bytes, FileBytes file = {}) {
  Decoder decoder(bytes, std::move(file));
  T value{};
  transfer(decoder, value);
  return value;
}

}  // namespace pirogue
