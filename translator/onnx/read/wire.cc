#include "translator/onnx/read/wire.h"

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstring>

#include "support/text.h"
#include "translator/onnx/model.pb.h"
#include "translator/onnx/read/outline.h"

namespace pirogue::onnx::reading {
namespace {

struct Sources {
  FileBytes model;
  ExternalData& external;
};

size_t parsed_count(const std::string& key, const std::string& text) {
  size_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size()) fail("the {} {} is not a number", key, quote(text));
  return count;
}

FileSpan external_bytes(const TensorDesc& desc, size_t wanted, const Sources& sources) {
  std::string location;
  size_t offset = 0, length = wanted;
  for (const Entry& entry : desc.external()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parsed_count(entry.key(), entry.value());
    if (entry.key() == "length") length = parsed_count(entry.key(), entry.value());
  }
  return sources.external.bytes(location, offset, length);
}

template <class Field>
std::string_view bytes_of(const Field& field) {
  return {reinterpret_cast<const char*>(field.data()), field.size() * sizeof(*field.data())};
}

/// Narrow elements are listed as wider integers, and half types as their bits.
template <class Field>
std::string low_bytes(const Field& field, size_t width) {
  std::string bytes;
  for (const auto& element : field) bytes.append(reinterpret_cast<const char*>(&element), width);
  return bytes;
}

std::string listed_bytes(const TensorDesc& desc, DType dtype) {
  if (dtype == DType::F32) return std::string(bytes_of(desc.floats()));
  if (dtype == DType::F64) return std::string(bytes_of(desc.doubles()));
  if (dtype == DType::I64) return std::string(bytes_of(desc.int64s()));
  if (dtype == DType::U32 || dtype == DType::U64) return low_bytes(desc.uint64s(), size_of(dtype));
  return low_bytes(desc.int32s(), size_of(dtype));
}

Weight decode(const TensorDesc& desc, const Sources& sources) {
  const DType dtype = supported_dtype(desc.dtype());
  const Shape shape(desc.dims().begin(), desc.dims().end());
  const size_t wanted = checked_byte_size(dtype, shape);
  const bool is_external = desc.location() == 1, is_in_file = is_external || desc.raw_size() > 0;
  const std::string listed = is_in_file ? "" : listed_bytes(desc, dtype);
  const auto [file, bytes] =
      is_external  ? external_bytes(desc, wanted, sources)
      : is_in_file ? FileSpan{sources.model, sources.model.view().substr(desc.raw_offset(), desc.raw_size())}
                   : FileSpan{{}, listed};
  if (bytes.size() != wanted) {
    fail("{} takes {} bytes, but it has {}", Type::of_shape(dtype, shape), wanted, bytes.size());
  }
  if (is_in_file && dtype != DType::Bool) return {dtype, shape, file, bytes};

  Tensor tensor = Tensor::copy_of(dtype, shape, bytes.data());
  if (dtype == DType::Bool) {
    for (std::byte& each : std::span(tensor.data(), wanted)) each = std::byte(each != std::byte{0});
  }
  return tensor;
}

Tensor decode(const SparseDesc& desc, const Sources& sources) {
  // Nothing in the file vouches for the size of what is not stored.
  constexpr size_t kMaxBytes = size_t{1} << 31;
  const Tensor values = decode(desc.values(), sources).load(), indices = decode(desc.indices(), sources).load();
  const Shape shape(desc.dims().begin(), desc.dims().end());
  if (checked_byte_size(values.dtype(), shape) > kMaxBytes) fail("a sparse tensor may fill at most 2 GiB");
  const Shape bounds = indices.shape().size() == 2 ? shape : Shape{element_count(shape)};
  const Ints coordinates = indices.ints();
  if (coordinates.size() != values.size() * bounds.size()) fail("the indices do not fit the values");
  Tensor dense(values.dtype(), shape);
  std::fill_n(dense.data(), dense.byte_size(), std::byte{0});
  const size_t width = size_of(values.dtype());
  auto coordinate = coordinates.begin();
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t place = 0;
    for (const int64_t bound : bounds) {
      if (*coordinate < 0 || *coordinate >= bound) fail("the index {} is outside a size of {}", *coordinate, bound);
      place = place * bound + *coordinate++;
    }
    std::memcpy(dense.data() + place * width, values.data() + i * width, width);
  }
  return dense;
}

size_t stated_bytes(const TensorDesc& desc) {
  const auto dtype = dtype_of_code(desc.dtype());
  if (!dtype) return desc.raw_size();
  return with_location([&] { return "the tensor " + quote(desc.name()); },
                       [&] { return checked_byte_size(*dtype, Shape(desc.dims().begin(), desc.dims().end())); });
}

size_t stated_bytes(const SparseDesc& desc) { return stated_bytes(desc.values()); }

/// Takes the contents of `desc`, and lets go of them once they are decoded.
template <class Desc>
Stored deferred(Desc& desc, const Sources& sources) {
  struct State {
    std::unique_ptr<Desc> desc = std::make_unique<Desc>();
    Weight decoded;
  };
  const auto state = std::make_shared<State>();
  state->desc->Swap(&desc);
  const auto load = [state, sources] {
    if (state->desc) state->decoded = decode(*state->desc, sources);
    state->desc.reset();
    return state->decoded;
  };
  return {load, stated_bytes(*state->desc)};
}

Stored store(SparseDesc& desc, const Sources& sources) { return deferred(desc, sources); }

Stored store(TensorDesc& desc, const Sources& sources) {
  const auto dtype = dtype_of_4_bit_code(desc.dtype());
  if (!dtype) return deferred(desc, sources);
  const Shape shape(desc.dims().begin(), desc.dims().end());
  desc.set_dtype(code_of_dtype(DType::U8));
  const auto count = static_cast<int64_t>(stated_bytes(desc));
  desc.clear_dims();
  desc.add_dims(count - count / 2);
  Stored stored = deferred(desc, sources);
  stored.unpacked.emplace(*dtype, shape);
  return stored;
}

Declared declared_of(const TypeDesc& desc) {
  Declared type;
  if (desc.has_sequence() || desc.has_maybe()) {
    type = declared_of((desc.has_sequence() ? desc.sequence() : desc.maybe()).element());
    (desc.has_sequence() ? type.is_sequence : type.is_optional) = true;
    return type;
  }
  type.dtype_code = desc.tensor().dtype();
  if (!desc.tensor().has_shape()) return type;
  type.sizes.emplace();
  for (const TypeDesc::Size& size : desc.tensor().shape().sizes()) {
    type.sizes->push_back({size.has_value() ? size.value() : -1, size.symbol()});
  }
  return type;
}

std::string domain_of(const std::string& name) { return name == "ai.onnx" ? "" : name; }

template <class Desc>
int64_t standard_opset(const Desc& desc) {
  // Of several imports of a domain, the highest counts.
  int64_t highest = 0;
  for (const Opset& opset : desc.opsets()) {
    if (domain_of(opset.domain()).empty()) highest = std::max(highest, opset.version());
  }
  return highest;
}

Graph graph_of(GraphDesc& desc, const Sources& sources);

Attr attr_of(AttrDesc& desc, const Sources& sources) {
  Attr attr{.name = desc.name(), .kind = desc.kind(), .reference = desc.reference()};
  if (attr.kind == kInteger) attr.integers = {desc.integer()};
  if (attr.kind == kReal) attr.reals = {desc.real()};
  if (attr.kind == kText) attr.texts = {desc.text()};
  if (attr.kind == kIntegers) attr.integers.assign(desc.integers().begin(), desc.integers().end());
  if (attr.kind == kReals) attr.reals.assign(desc.reals().begin(), desc.reals().end());
  if (attr.kind == kTexts) attr.texts.assign(desc.texts().begin(), desc.texts().end());
  if (attr.kind == kTensor) attr.tensor = store(*desc.mutable_tensor(), sources);
  if (attr.kind == kSparse) attr.tensor = store(*desc.mutable_sparse(), sources);
  if (attr.kind == kType) attr.type = declared_of(desc.type());
  if (attr.kind == kGraph) attr.graph = std::make_shared<Graph>(graph_of(*desc.mutable_graph(), sources));
  return attr;
}

template <class Desc>
std::vector<Node> nodes_of(Desc& owner, const Sources& sources) {
  std::vector<Node> nodes;
  for (NodeDesc& desc : *owner.mutable_nodes()) {
    nodes.push_back({{domain_of(desc.domain()), desc.type(), desc.overload()},
                     desc.name(),
                     {desc.inputs().begin(), desc.inputs().end()},
                     {desc.outputs().begin(), desc.outputs().end()}});
    for (AttrDesc& attr : *desc.mutable_attrs()) nodes.back().attrs.push_back(attr_of(attr, sources));
  }
  return nodes;
}

Graph graph_of(GraphDesc& desc, const Sources& sources) {
  Graph graph{.nodes = nodes_of(desc, sources)};
  for (const ValueDesc& port : desc.inputs()) graph.inputs.push_back({port.name(), declared_of(port.type())});
  for (const ValueDesc& port : desc.outputs()) graph.outputs.push_back({port.name(), declared_of(port.type())});
  const auto add = [&](std::string name, auto& tensor) {
    graph.initializers.emplace_back(std::move(name), store(tensor, sources));
  };
  for (TensorDesc& tensor : *desc.mutable_initializers()) add(tensor.name(), tensor);
  for (SparseDesc& tensor : *desc.mutable_sparse_initializers()) add(tensor.values().name(), tensor);
  return graph;
}

Function function_of(FunctionDesc& desc, const Sources& sources) {
  Function function{.body = {.nodes = nodes_of(desc, sources)}, .opset = standard_opset(desc)};
  for (const std::string& name : desc.inputs()) function.body.inputs.push_back({name});
  for (const std::string& name : desc.outputs()) function.body.outputs.push_back({name});
  for (AttrDesc& attr : *desc.mutable_defaults()) function.defaults.push_back(attr_of(attr, sources));
  return function;
}

Metadata metadata_in(const ModelDesc& desc) {
  Metadata metadata = {.producer = desc.producer(),
                       .producer_version = desc.producer_version(),
                       .description = desc.description(),
                       .domain = desc.domain(),
                       .graph_name = desc.graph().name(),
                       .graph_description = desc.graph().description()};
  if (desc.has_version()) metadata.version = desc.version();
  for (const Entry& entry : desc.properties()) metadata.properties[entry.key()] = entry.value();
  return metadata;
}

}  // namespace

DType supported_dtype(int64_t code) {
  static const std::map<int64_t, std::string_view> kLacking = {
      {0, "undefined"},       {8, "string"},      {14, "complex64"},      {15, "complex128"}, {17, "float8e4m3fn"},
      {18, "float8e4m3fnuz"}, {19, "float8e5m2"}, {20, "float8e5m2fnuz"}, {21, "uint4"},      {22, "int4"},
      {23, "float4e2m1"},     {24, "float8e8m0"}, {25, "uint2"},          {26, "int2"}};
  if (const auto dtype = dtype_of_code(code)) return *dtype;
  if (kLacking.contains(code)) fail("the element type {} is not supported", kLacking.at(code));
  fail("the element type {} is not supported", code);
}

File parse_file(const FileBytes& content, ExternalData& external) {
  const Sources sources = {content, external};
  const auto outline = without_raw_data(content);
  ModelDesc desc;
  const bool is_parsed = outline && desc.ParseFromString(*outline) && desc.has_graph();
  // Before IR version 3, a model imported nothing, and was of opset 1.
  if (is_parsed && desc.ir_version() < 3 && desc.opsets().empty()) desc.add_opsets()->set_version(1);
  if (!is_parsed || desc.opsets().empty()) {
    fail("the file is cut short or damaged, or is not an ONNX model");
  }
  File file{.ir_version = desc.ir_version(),
            .main = {.body = graph_of(*desc.mutable_graph(), sources), .opset = standard_opset(desc)},
            .metadata = metadata_in(desc)};
  for (FunctionDesc& function : *desc.mutable_functions()) {
    const NodeKind name = {domain_of(function.domain()), function.name(), function.overload()};
    if (!file.functions.emplace(name, function_of(function, sources)).second) {
      fail("two functions are named {}", quote(function.name()));
    }
  }
  return file;
}

}  // namespace pirogue::onnx::reading
