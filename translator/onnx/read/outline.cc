#include "translator/onnx/read/outline.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <array>
#include <climits>
#include <map>

#include "translator/onnx/model.pb.h"

namespace pirogue::onnx::reading {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

enum class Message : uint8_t { Model, Function, Graph, Node, Attr, Sparse, Tensor };

/// The fields that may hold tensors, and their types.
const std::map<std::pair<Message, int>, Message> kNested = {
    {{Message::Model, ModelDesc::kGraphFieldNumber}, Message::Graph},
    {{Message::Model, ModelDesc::kFunctionsFieldNumber}, Message::Function},
    {{Message::Function, FunctionDesc::kNodesFieldNumber}, Message::Node},
    {{Message::Function, FunctionDesc::kDefaultsFieldNumber}, Message::Attr},
    {{Message::Graph, GraphDesc::kNodesFieldNumber}, Message::Node},
    {{Message::Graph, GraphDesc::kInitializersFieldNumber}, Message::Tensor},
    {{Message::Graph, GraphDesc::kSparseInitializersFieldNumber}, Message::Sparse},
    {{Message::Node, NodeDesc::kAttrsFieldNumber}, Message::Attr},
    {{Message::Attr, AttrDesc::kTensorFieldNumber}, Message::Tensor},
    {{Message::Attr, AttrDesc::kGraphFieldNumber}, Message::Graph},
    {{Message::Attr, AttrDesc::kSparseFieldNumber}, Message::Sparse},
    {{Message::Sparse, SparseDesc::kValuesFieldNumber}, Message::Tensor},
    {{Message::Sparse, SparseDesc::kIndicesFieldNumber}, Message::Tensor},
};

void append_varint(uint64_t value, std::string& out) {
  std::array<uint8_t, 10> bytes;
  out.append(bytes.data(), CodedOutputStream::WriteVarint64ToArray(value, bytes.data()));
}

bool copy_message(Message type, std::string_view bytes, const FileBytes& file, int depth, std::string& out) {
  if (depth > CodedInputStream::GetDefaultRecursionLimit()) return false;
  CodedInputStream in(reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size()));
  for (size_t start = 0; start < bytes.size(); start = in.CurrentPosition()) {
    const uint32_t tag = in.ReadTag();
    const int field = WireFormatLite::GetTagFieldNumber(tag);
    const auto nested = kNested.find({type, field});
    const bool is_tensor = type == Message::Tensor, is_raw = is_tensor && field == TensorDesc::kRawFieldNumber;
    if (WireFormatLite::GetTagWireType(tag) != WireFormatLite::WIRETYPE_LENGTH_DELIMITED ||
        (!is_raw && nested == kNested.end())) {
      if (!WireFormatLite::SkipField(&in, tag)) return false;
      // The file may not state the offsets itself.
      if (!is_tensor || field < TensorDesc::kRawOffsetFieldNumber) {
        out += bytes.substr(start, in.CurrentPosition() - start);
      }
      continue;
    }

    int size = 0;
    if (!in.ReadVarintSizeAsInt(&size) || !in.Skip(size)) return false;
    const std::string_view payload = bytes.substr(in.CurrentPosition() - size, size);
    if (is_raw) {
      TensorDesc span;
      span.set_raw_offset(payload.data() - file.view().data());
      span.set_raw_size(size);
      span.AppendToString(&out);
      file.drop_pages(payload);
      continue;
    }
    std::string inner;
    if (!copy_message(nested->second, payload, file, depth + 1, inner)) return false;
    append_varint(tag, out);
    append_varint(inner.size(), out);
    out += inner;
  }
  return true;
}

}  // namespace

std::optional<std::string> without_raw_data(const FileBytes& file) {
  std::string outline;
  if (file.view().size() > INT_MAX || !copy_message(Message::Model, file.view(), file, 0, outline)) return std::nullopt;
  return outline;
}

}  // namespace pirogue::onnx::reading
