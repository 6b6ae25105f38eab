#include "translator/onnx/write/graph_writer.h"

#include <utility>

#include "translator/onnx/codes.h"
#include "translator/onnx/model.pb.h"

namespace pirogue::onnx {
namespace {

constexpr int64_t kListIdentityOpset = 14;

void add_attr(NodeDesc& node, std::string_view name, const Attribute& value) {
  using Kind = Attribute::Kind;
  AttrDesc& attr = *node.add_attrs();
  attr.set_name(std::string(name));
  if (value.kind() == Kind::Float) {
    attr.set_kind(kReal);
    attr.set_real(static_cast<float>(value.as_float()));
  } else if (value.kind() == Kind::String) {
    attr.set_kind(kText);
    attr.set_text(value.as_string());
  } else if (value.kind() == Kind::Ints) {
    attr.set_kind(kIntegers);
    attr.mutable_integers()->Add(value.as_ints().begin(), value.as_ints().end());
  } else if (value.kind() == Kind::Strings) {
    attr.set_kind(kTexts);
    for (const std::string& text : value.as_strings()) attr.add_texts(text);
  } else {
    attr.set_kind(kInteger);
    attr.set_integer(value.kind() == Kind::DType  ? code_of_dtype(value.as_dtype())
                     : value.kind() == Kind::Bool ? value.as_bool()
                                                  : value.as_int());
  }
}

void add_graph(NodeDesc& node, const char* name, GraphDesc& graph) {
  AttrDesc& attr = *node.add_attrs();
  attr.set_name(name);
  attr.set_kind(kGraph);
  attr.mutable_graph()->Swap(&graph);
}

/// Declares no shape, since it may change.
void declare(ValueDesc& value, const Wire& wire, bool is_scalar = false) {
  value.set_name(wire.name);
  TypeDesc& type = wire.is_list ? *value.mutable_type()->mutable_sequence()->mutable_element() : *value.mutable_type();
  type.mutable_tensor()->set_dtype(code_of_dtype(wire.dtype));
  if (is_scalar) type.mutable_tensor()->mutable_shape();
}

}  // namespace

Wire Wire::apply(std::string_view type, Wires others, const Attributes& attributes) const {
  others.insert(others.begin(), *this);
  return writer->node(type, others, attributes, {dtype})[0];
}

Wire Wire::computable() const {
  if (dtype == DType::BF16) return cast(DType::F32);
  return is_float(dtype) ? *this
                         : cast(size_of(dtype) < sizeof(int32_t) || dtype == DType::I32 ? DType::I32 : DType::I64);
}

Wire Wire::compute(std::string_view type, Wires others, const Attributes& attributes) const {
  for (Wire& other : others) other = other.computable();
  return computable().apply(type, std::move(others), attributes).cast(dtype);
}

Wire Wire::compare(std::string_view type, const Wire& other) const {
  // Cast to i64, large u64 values would compare as negative.
  const auto ordered = [&](const Wire& x) { return dtype == DType::U64 && type != "Equal" ? x : x.computable(); };
  return writer->node(type, {ordered(*this), ordered(other)}, {}, {DType::Bool})[0];
}

Wire Wire::cast(DType to) const { return to == dtype ? *this : writer->node("Cast", {*this}, {{"to", to}}, {to})[0]; }
Wire Wire::number(double value) const { return writer->constant(Tensor::of_floats(dtype, {}, {value})); }
Wire Wire::shape() const { return writer->node("Shape", {*this}, {}, {DType::I64})[0]; }
Wire Wire::reshape(const Ints& sizes) const { return apply("Reshape", {writer->integers(sizes)}); }
Wire Wire::part(int64_t begin, int64_t end) const {
  return apply("Slice", {writer->integers({begin}), writer->integers({end})});
}

Wire where(const Wire& condition, const Wire& a, const Wire& b) {
  const Wire first = a.computable();
  return a.writer->node("Where", {condition, first, b.computable()}, {}, {first.dtype})[0].cast(a.dtype);
}

Wire joined(const Wires& lists) {
  return lists.size() == 1 ? lists[0] : lists[0].apply("Concat", {lists.begin() + 1, lists.end()}, {{"axis", 0}});
}

void GraphWriter::require_opset(int64_t least) const {
  if (opset_ < least) fail("it needs opset {} or later", least);
}

NodeDesc& GraphWriter::add_node(std::string_view type, const Wires& inputs, const Wires& outputs) {
  NodeDesc& node = *graph_->add_nodes();
  if (const size_t dot = type.rfind('.'); dot != std::string_view::npos) {
    node.set_domain(*domains_.emplace(type.substr(0, dot)).first);
    type.remove_prefix(dot + 1);
  }
  node.set_type(std::string(type));
  node.set_name(outputs.at(0).name);
  for (const Wire& input : inputs) node.add_inputs(*read_.insert(input.name).first);
  for (const Wire& output : outputs) node.add_outputs(output.name);
  return node;
}

Wires GraphWriter::node(std::string_view type, const Wires& inputs, const Attributes& attributes,
                        const std::vector<DType>& results) {
  const bool gives_list = type == "SequenceEmpty" || type == "SequenceInsert" || type == "SequenceErase";
  Wires outputs;
  for (const DType dtype : results) outputs.push_back(fresh(dtype, gives_list));
  NodeDesc& added = add_node(type, inputs, outputs);
  for (const auto& [name, value] : attributes) add_attr(added, name, value);
  return outputs;
}

Wire GraphWriter::constant(const Tensor& value, bool is_named) {
  if (!value.has_data()) fail("the weights are missing");
  const bool is_weight = is_named || value.size() > kLargestInlineTensor;
  std::string unshared;
  std::string& name = is_weight ? unshared : small_constants_[Type::of(value).str().append(value.bytes())];
  if (name.empty()) {
    name = names_.like(is_weight ? hint_ : "constant");
    constants_.push_back({name, code_of_dtype(value.dtype()), value.shape(), value});
  }
  return {this, name, value.dtype()};
}

Wire GraphWriter::packed_constant(const Tensor& bytes, DType dtype, const Shape& shape) {
  if (!bytes.has_data()) fail("the weights are missing");
  Wire wire = fresh(dtype);
  constants_.push_back({wire.name, is_signed(dtype) ? kInt4Code : kUint4Code, shape, bytes});
  return wire;
}

std::vector<Initializer> GraphWriter::constants() const {
  auto used = constants_;
  std::erase_if(used, [&](const Initializer& each) { return !read_.contains(each.name); });
  return used;
}

Wire GraphWriter::empty_list(DType dtype) { return node("SequenceEmpty", {}, {{"dtype", dtype}}, {dtype})[0]; }

void GraphWriter::name_as(const Wire& value, const std::string& name) {
  if (value.is_list) require_opset(kListIdentityOpset);
  add_node("Identity", {value}, {{this, name}});
}

// A subgraph's outputs must be distinct values that it defines itself.
Wires GraphWriter::fill(GraphDesc& inner, const std::function<Wires()>& body) {
  GraphDesc* outer = std::exchange(graph_, &inner);
  inner.set_name(names_.like("region"));
  Wires results = body();
  for (Wire& result : results) {
    const Wire given = std::exchange(result, fresh(result.dtype, result.is_list));
    name_as(given, result.name);
    declare(*inner.add_outputs(), result);
  }
  graph_ = outer;
  return results;
}

Wires GraphWriter::branch(const Wire& condition, const std::function<Wires()>& then,
                          const std::function<Wires()>& otherwise) {
  GraphDesc first, second;
  Wires results = fill(first, then);
  fill(second, otherwise);
  for (Wire& result : results) result = fresh(result.dtype, result.is_list);
  NodeDesc& added = add_node("If", {condition}, results);
  add_graph(added, "then_branch", first);
  add_graph(added, "else_branch", second);
  return results;
}

Wires GraphWriter::loop(const Wire& condition, const Wires& carries, const std::function<Wires(const Wires&)>& trip) {
  GraphDesc body;
  for (const DType dtype : {DType::I64, DType::Bool}) declare(*body.add_inputs(), fresh(dtype), true);
  Wires inputs = {{}, condition.reshape({})}, arguments, results;
  for (const Wire& carry : carries) {
    inputs.push_back(carry);
    declare(*body.add_inputs(), arguments.emplace_back(fresh(carry.dtype, carry.is_list)));
    results.push_back(fresh(carry.dtype, carry.is_list));
  }
  fill(body, [&] {
    Wires next = trip(arguments);
    next[0] = next[0].reshape({});
    return next;
  });
  add_graph(add_node("Loop", inputs, results), "body", body);
  return results;
}

}  // namespace pirogue::onnx
