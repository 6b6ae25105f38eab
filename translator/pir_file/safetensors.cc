#include "translator/pir_file/safetensors.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "support/files.h"
#include "support/text.h"
#include "translator/json_integers.h"
#include "translator/wrong_files.h"

namespace pirogue::pir_file {
namespace {

constexpr const char* kMetadata = "__metadata__";
constexpr const char* kIdKey = "pirogue.weights";

std::string safetensors_name(DType dtype) {
  std::string name(name_of(dtype));
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return name;
}

Weight read_entry(const nlohmann::json& entry, const FileBytes& content, std::string_view data, ByteReader& unclaimed) {
  const std::string name = entry.at("dtype");
  const auto* dtype = std::ranges::find(kAllDTypes, name, safetensors_name);
  if (dtype == kAllDTypes.end()) fail("the dtype {} is not supported", quote(name));
  const Shape shape = integers_of(entry.at("shape"));
  const Ints offsets = integers_of(entry.at("data_offsets"));
  const size_t size = checked_byte_size(*dtype, shape);
  if (offsets.size() != 2 || offsets[0] < 0 || offsets[0] + size != static_cast<size_t>(offsets[1])) {
    fail("the offsets {} do not fit {}{}", bracketed(offsets), *dtype, bracketed(shape));
  }
  // Entries that overlap would take more memory than the file has bytes.
  unclaimed.take(size);
  ByteReader in(data);
  in.take(offsets[0]);
  return {*dtype, shape, content, in.take(size)};
}

}  // namespace

WeightsFile read_safetensors(const FileBytes& content) {
  const std::string_view bytes = content.view();
  refuse_placeholder(bytes);
  ByteReader in(bytes);
  const std::string_view header_text = in.take(in.take<uint64_t>());
  const std::string_view data = in.take(in.left());
  ByteReader unclaimed(data);
  WeightsFile file;
  try {
    const nlohmann::json header = nlohmann::json::parse(header_text);
    for (const auto& item : header.items()) {
      if (item.key() == kMetadata) {
        file.id = item.value().value(kIdKey, "");
      } else {
        file.weights[item.key()] =
            with_location(quote(item.key()), [&] { return read_entry(item.value(), content, data, unclaimed); });
      }
    }
  } catch (const nlohmann::json::exception& error) {
    fail("this is not a safetensors file: {}", error.what());
  }
  return file;
}

void write_safetensors(const WeightsFile& content, const std::function<void(std::string_view)>& write) {
  // Widest elements first, so that every tensor is aligned with no gaps, which the format forbids.
  std::vector<std::pair<std::string, Weight>> entries(content.weights.begin(), content.weights.end());
  std::ranges::stable_sort(entries, std::greater<>(), [](const auto& entry) { return size_of(entry.second.dtype()); });
  nlohmann::json header = {{kMetadata, {{kIdKey, content.id}}}};
  size_t offset = 0;
  for (const auto& [key, tensor] : entries) {
    header[key] = {{"dtype", safetensors_name(tensor.dtype())},
                   {"shape", tensor.shape()},
                   {"data_offsets", {offset, offset + tensor.byte_size()}}};
    offset += tensor.byte_size();
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t length = text.size();
  write({reinterpret_cast<const char*>(&length), sizeof length});
  write(text);
  for (const auto& [key, tensor] : entries) write(tensor.load().bytes());
}

}  // namespace pirogue::pir_file
