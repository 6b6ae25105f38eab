#include "translator/onnx/read/reader.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "dialects/cf/ops.h"
#include "pir/cleanup.h"
#include "pir/inference.h"
#include "pir/verifier.h"
#include "support/text.h"
#include "translator/onnx/read/table.h"
#include "translator/onnx/read/translator.h"
#include "translator/onnx/read/wire.h"

namespace pirogue::onnx {
namespace reading {
namespace {

std::string as_identifier(std::string name) {
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.'; }, '_');
  return is_identifier(name) ? name : "_" + name;
}

/// The placeholders that exporters make up say nothing, and a size whose formula grows long is given up as unknown.
bool has_name(const StatedSize& size) {
  if (size.name.starts_with("unk__") || size.name.find("DynamicDimension.") != std::string::npos) return false;
  return std::ranges::any_of(size.name, [](unsigned char c) { return std::isalpha(c) != 0; });
}

Type stated_type(const Declared& declared) {
  const auto dtype = dtype_of_code(declared.dtype_code);
  if (!dtype || declared.is_sequence) return {};
  if (!declared.sizes) return Type::unranked(*dtype);
  Dims dims;
  for (const StatedSize& size : *declared.sizes) {
    dims.push_back(size.value >= 0  ? size.value
                   : has_name(size) ? Dim::symbol(as_identifier(size.name))
                                    : Dim::unknown());
  }
  return Type::tensor(*dtype, std::move(dims));
}

/// Older files list their weights among the inputs.
std::vector<Port> true_inputs(const Graph& graph) {
  std::set<std::string_view> weights;
  for (const auto& [name, tensor] : graph.initializers) weights.insert(name);
  std::vector<Port> inputs = graph.inputs;
  std::erase_if(inputs, [&](const Port& port) { return weights.contains(port.name); });
  return inputs;
}

class Summarizer {
 public:
  explicit Summarizer(const File& file) : file_(file) {}

  ModelSummary summary() {
    const Graph& main = file_.main.body;
    for (const Port& port : true_inputs(main)) summary_.inputs.push_back({port.name, stated_type(port.type)});
    for (const Port& port : main.outputs) summary_.outputs.push_back({port.name, stated_type(port.type)});
    for (const auto* ports : {&main.outputs, &main.inputs}) {
      for (const Port& port : *ports) {
        if (port.type.sizes) summary_.stated_shapes[port.name] = *port.type.sizes;
      }
    }
    for (waiting_ = {&main}; !waiting_.empty();) {
      const Graph& graph = *waiting_.back();
      waiting_.pop_back();
      for (const auto& [name, tensor] : graph.initializers) summary_.weight_bytes += tensor.bytes;
      for (const Node& node : graph.nodes) count(node);
    }
    summary_.unsupported_ops.assign(unsupported_.begin(), unsupported_.end());
    summary_.metadata = file_.metadata;
    return summary_;
  }

 private:
  void count(const Node& node) {
    summary_.count_op(node.type());
    for (const Attr& attr : node.attrs) {
      summary_.weight_bytes += attr.tensor.bytes;
      if (attr.graph) waiting_.push_back(attr.graph.get());
    }
    if (find_row(node)) return;
    if (!file_.functions.contains(node.op)) {
      unsupported_.insert(node.type());
    } else if (called_.insert(node.op).second) {
      waiting_.push_back(&file_.functions.at(node.op).body);
    }
  }

  const File& file_;
  ModelSummary summary_{.format = "onnx"};
  std::vector<const Graph*> waiting_;
  std::set<std::string> unsupported_;
  std::set<NodeKind> called_;
};

/// Gives each open size a symbol of its own, since exporters use one name for sizes that differ.
class Symbols {
 public:
  Dim fresh(const StatedSize& size) {
    const std::string stem = has_name(size) ? as_identifier(size.name) : "s";
    std::string name = has_name(size) ? stem : "s0";
    for (int& suffix = suffixes_[stem]; !taken_.insert(name).second;) {
      name = fmt::format("{}{}{}", stem, has_name(size) ? "_" : "", ++suffix);
    }
    return Dim::symbol(name);
  }

 private:
  std::set<std::string> taken_;
  std::map<std::string, int> suffixes_;
};

/// `pinned` counts from the start, since what is built depends on the sizes that are known.
Value* add_input(Program& program, const Port& port, const Shape* pinned, Symbols& symbols) {
  if (port.type.is_sequence) fail("a sequence is not supported here");
  const DType dtype = supported_dtype(port.type.dtype_code);
  if (!port.type.sizes && !pinned) return program.add_input(port.name, Type::unranked(dtype));
  const auto sizes = port.type.sizes ? *port.type.sizes : std::vector<StatedSize>(pinned->size());
  if (sizes.size() > kMaxRank) fail("its rank of {} is above the limit of {}", sizes.size(), kMaxRank);
  if (pinned && pinned->size() != sizes.size()) {
    fail("it has rank {}, so it cannot have the shape {}", sizes.size(), bracketed(*pinned));
  }
  Shape shape;
  Dims dims;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    shape.push_back(pinned && (*pinned)[axis] >= 0 ? (*pinned)[axis] : std::max<int64_t>(sizes[axis].value, -1));
    dims.push_back(shape.back() >= 0 ? shape.back() : symbols.fresh(sizes[axis]));
  }
  if (const auto fixed = constant_values(dims)) checked_byte_size(dtype, *fixed);
  return program.add_input(port.name, Type::tensor(dtype, std::move(dims)), shape);
}

/// The inputs that have an initializer, each with its value.
using Defaults = std::vector<std::pair<const Port*, const Stored*>>;

Program translate(Context& context, const File& file, const LoadOptions& options, const Defaults& defaults = {}) {
  Program program(context);
  Bindings inputs;
  Symbols symbols;
  for (const Port& port : true_inputs(file.main.body)) {
    with_location("the input " + quote(port.name), [&] {
      const Shape* pinned = options.shapes.contains(port.name) ? &options.shapes.at(port.name) : nullptr;
      if (port.name.empty() || inputs.contains(port.name)) fail("it needs a name of its own");
      inputs[port.name] = add_input(program, port, pinned, symbols);
    });
  }
  for (const auto& [port, stored] : defaults) {
    inputs[port->name] = add_input(program, *port, nullptr, symbols);
    Builder(program.body()).create(cf::kDefaultOp, {inputs[port->name]}, {{kValueAttr, stored->load()}});
  }
  Strings names = options.fetch;
  if (names.empty()) {
    for (const Port& port : file.main.body.outputs) names.push_back(port.name);
  }
  if (names.empty()) fail("the model has no outputs; name one with --fetch");
  Translator(file, program.body(), options.seed.value_or(0)).translate_main(std::move(inputs), names);
  program.set_output_names(names);
  eliminate_dead_code(program.body());
  infer_types(program.body());
  verify(program);
  return program;
}

Defaults defaults_of(const Graph& graph) {
  std::map<std::string_view, const Stored*> weights;
  for (const auto& [name, stored] : graph.initializers) weights.emplace(name, &stored);
  Defaults defaults;
  for (const Port& port : graph.inputs) {
    const auto weight = weights.extract(port.name);
    if (weight && stated_type(port.type).is_tensor()) defaults.emplace_back(&port, weight.mapped());
  }
  return defaults;
}

/// Some ops are read only with a constant for an operand. The defaults that keep the model from being read stay
/// constants, and are found by halving.
std::optional<Program> translate_with_defaults(Context& context, const File& file, const LoadOptions& options) {
  constexpr int kMaxFailures = 32;
  std::optional<Program> program;
  Defaults accepted;
  std::vector<Defaults> waiting = {defaults_of(file.main.body)};
  for (int failures = 0; !waiting.empty() && !waiting.back().empty() && failures < kMaxFailures;) {
    const Defaults next = std::move(waiting.back());
    waiting.pop_back();
    Defaults tried = accepted;
    tried.insert(tried.end(), next.begin(), next.end());
    try {
      program = translate(context, file, options, tried);
      accepted = std::move(tried);
    } catch (const Error&) {
      ++failures;
      const auto middle = next.begin() + std::ssize(next) / 2;
      if (next.size() > 1) waiting.insert(waiting.end(), {{middle, next.end()}, {next.begin(), middle}});
    }
  }
  return program;
}

}  // namespace
}  // namespace reading

// A model begins with its IR version: field 1, a small number. Paddle's field 1 is a message.
bool looks_like_model(std::string_view bytes) { return bytes.size() > 2 && bytes[0] == '\x08' && bytes[1] > 0; }

SourceModel read(Context& context, const Path& path, const FileBytes& content, const LoadOptions& options) {
  using reading::ExternalData;
  ExternalData external = options.weights        ? ExternalData(FileBytes(*options.weights))
                          : options.weight_bytes ? ExternalData(FileBytes::borrowing(*options.weight_bytes))
                                                 : ExternalData(path);
  const reading::File file = reading::parse_file(content, external);
  SourceModel model{reading::Summarizer(file).summary()};
  if (!model.summary.unsupported_ops.empty()) return model;
  if (options.initial) fail("an ONNX model has no startup program");
  try {
    model.program = reading::translate(context, file, options);
  } catch (const Error&) {
    if (options.needs_weights || !external.lacks_a_file()) throw;
    model.summary.lacks_weights = true;
    return model;
  }
  // Up to IR version 3, every weight had to be listed as an input.
  if (file.ir_version > 3) model.with_defaults = reading::translate_with_defaults(context, file, options);
  if (options.weights && !external.is_used()) {
    fail("the model has no external data for {} to hold", options.weights->string());
  }
  return model;
}

Strings readable_ops() {
  Strings names;
  for (const auto& [key, row] : reading::table()) {
    names.push_back(fmt::format("{}{}{}", row.domain, row.domain.empty() ? "" : ".", row.type));
  }
  return names;
}

}  // namespace pirogue::onnx
