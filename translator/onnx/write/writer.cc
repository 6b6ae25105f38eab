#include "translator/onnx/write/writer.h"

#include <pirogue/version.h>

#include <algorithm>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/window.h"
#include "pir/clone.h"
#include "support/text.h"
#include "translator/onnx/codes.h"
#include "translator/onnx/model.pb.h"
#include "translator/onnx/write/block_writer.h"

namespace pirogue::onnx {
namespace {

/// The oldest IR version that supports the opset.
int64_t ir_version_for(int64_t opset) {
  return opset < 15 ? 7 : opset < 19 ? 8 : opset < 21 ? 9 : opset < 23 ? 10 : 11;
}

void declare(ValueDesc& value, const std::string& name, const Type& type) {
  value.set_name(name);
  TypeDesc::Dense& tensor = *value.mutable_type()->mutable_tensor();
  tensor.set_dtype(code_of_dtype(type.dtype()));
  TypeDesc::Sizes& shape = *tensor.mutable_shape();
  for (const Dim& dim : type.has_rank() ? type.dims() : Dims{Dim::unknown()}) {
    TypeDesc::Size& size = *shape.add_sizes();
    if (dim.is_constant()) size.set_value(dim.value());
    if (!dim.is_constant() && !dim.is_unknown()) size.set_symbol(dim.str());
  }
}

/// Runtimes enforce declared sizes, so declare only those that the program itself requires.
Type input_type(const Value& input) {
  if (!input.type().has_rank()) fail("the input {} must be a tensor of known rank", quote(input.name()));
  Dims dims = input.type().dims();
  for (const auto& [user, index] : input.uses()) {
    const bool is_image = user->is(tensor::kConvOp) && index == 0 && !user->parent() && user->operand(1)->constant();
    if (!is_image) continue;
    dims[user->attr(kLayoutAttr) == tensor::kChannelsFirst ? 1 : dims.size() - 1] =
        user->operand(1)->type().dim(1) * user->attr(kGroupsAttr);
  }
  return input.type().with_dims(std::move(dims));
}

/// ONNX requires each output's rank. If it is unknown, declare the likeliest, with no sizes.
std::vector<Type> output_types(const Program& program) {
  Program likely = clone(program);
  settle_ranks(likely);
  std::vector<Type> types;
  for (const Value* output : program.outputs()) {
    const Type& guess = likely.outputs()[types.size()]->type();
    const bool is_guessed = !output->type().has_rank() && guess.has_rank();
    types.push_back(is_guessed ? guess.with_dims(Dims(guess.rank(), Dim::unknown())) : output->type());
  }
  return types;
}

void write_metadata(const Metadata& metadata, ModelDesc& model) {
  model.set_producer(metadata.producer.empty() ? "Pirogue" : metadata.producer);
  model.set_producer_version(metadata.producer.empty() ? PIROGUE_VERSION : metadata.producer_version);
  model.set_description(metadata.description);
  model.set_domain(metadata.domain);
  // ONNX requires a name.
  model.mutable_graph()->set_name(metadata.graph_name.empty() ? "main" : metadata.graph_name);
  model.mutable_graph()->set_description(metadata.graph_description);
  if (metadata.version) model.set_version(*metadata.version);
  for (const auto& [key, value] : metadata.properties) {
    Entry& entry = *model.add_properties();
    entry.set_key(key);
    entry.set_value(value);
  }
}

void write_graph(const Program& program, GraphWriter& w, GraphDesc& graph) {
  const std::vector<Type> types = output_types(program);
  const Program legal = legalize(program, w.opset());
  const Strings& names = legal.output_names();
  Wires inputs;
  for (const Value* input : program.inputs()) {
    w.names().take(input->name());
    declare(*graph.add_inputs(), input->name(), input_type(*input));
    inputs.push_back({&w, input->name(), input->dtype()});
  }
  for (const std::string& name : names) w.names().take(name);
  const Wires outputs = write_body(w, legal.body(), inputs);
  for (size_t i = 0; i < names.size(); ++i) {
    declare(*graph.add_outputs(), names[i], types[i]);
    if (outputs[i].name == names[i]) continue;
    if (std::ranges::count(inputs, names[i], &Wire::name) > 0) {
      fail("an input and an output are both named {}", quote(names[i]));
    }
    w.name_as(outputs[i], names[i]);
  }
}

/// The external data file, for weights that do not fit in the model's own.
class DataFile {
 public:
  explicit DataFile(const Path& model) : path_(Path(model).concat(".data")), file_(path_) {}

  void add(TensorDesc& desc, const Tensor& tensor) {
    // Page-aligned, so that a runtime can map it.
    constexpr size_t kPage = 4096;
    const size_t gap = (kPage - size_ % kPage) % kPage;
    file_.write(std::string(gap, 0));
    file_.write(tensor.bytes());
    desc.set_location(1);
    for (const auto& [key, value] : {std::pair{"location", path_.filename().string()},
                                     {"offset", std::to_string(size_ + gap)},
                                     {"length", std::to_string(tensor.byte_size())}}) {
      Entry& entry = *desc.add_external();
      entry.set_key(key);
      entry.set_value(value);
    }
    size_ += gap + tensor.byte_size();
  }
  void commit() { file_.commit(); }

 private:
  Path path_;
  AtomicFile file_;
  size_t size_ = 0;
};

}  // namespace

void write(const Program& program, const Path& path, int64_t opset, const Metadata& metadata, size_t max_inline_bytes) {
  if (opset < kOldestOpset || opset > kNewestOpset) {
    fail("the opset must be from {} to {}, found {}", kOldestOpset, kNewestOpset, opset);
  }
  ModelDesc model;
  model.set_ir_version(ir_version_for(opset));
  write_metadata(metadata, model);
  Opset& standard = *model.add_opsets();
  standard.set_domain("");
  standard.set_version(opset);
  GraphDesc& graph = *model.mutable_graph();
  GraphWriter w(graph, opset);
  with_location(fmt::format("cannot write {} as ONNX", path.string()), [&] { write_graph(program, w, graph); });

  for (const std::string& domain : w.domains()) {
    Opset& other = *model.add_opsets();
    other.set_domain(domain);
    other.set_version(1);
  }

  size_t bytes = 0;
  for (const Initializer& each : w.constants()) bytes += each.data.byte_size();
  std::optional<DataFile> data;
  if (bytes > max_inline_bytes) data.emplace(path);
  for (const auto& [name, dtype_code, shape, tensor] : w.constants()) {
    TensorDesc& desc = *graph.add_initializers();
    desc.set_name(name);
    desc.set_dtype(dtype_code);
    desc.mutable_dims()->Add(shape.begin(), shape.end());
    data&& tensor.size() > int64_t{kMaxRank} ? data->add(desc, tensor) : desc.set_raw(std::string(tensor.bytes()));
  }
  if (model.ByteSizeLong() > INT32_MAX) fail("cannot write {}: the graph itself is over 2 GB", path.string());
  AtomicFile file(path);
  file.write(model.SerializeAsString());
  file.flush();
  if (data) data->commit();
  file.commit();
}

}  // namespace pirogue::onnx
