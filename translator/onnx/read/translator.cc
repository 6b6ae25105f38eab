#include "translator/onnx/read/translator.h"

#include <algorithm>

#include "dialects/cf/ops.h"
#include "dialects/cf/state.h"
#include "pir/op_limit.h"
#include "support/text.h"
#include "translator/model.h"
#include "translator/onnx/read/cases.h"
#include "translator/onnx/read/order.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

size_t node_count(const Graph& graph) {
  size_t count = graph.nodes.size();
  for (const Node& node : graph.nodes) {
    for (const Attr& attr : node.attrs) count += attr.graph ? node_count(*attr.graph) : 0;
  }
  return count;
}

/// Functions that each call the next twice would otherwise fill any memory.
size_t node_budget(const File& file) {
  size_t count = node_count(file.main.body);
  for (const auto& [name, function] : file.functions) count += node_count(function.body);
  return std::min<size_t>(100'000 + 256 * count, 2 * kMaxOps);
}

Strings names_of(const std::vector<Port>& ports) {
  Strings names;
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

bool has_word(std::string_view words, std::string_view word) {
  return fmt::format(" {} ", words).find(fmt::format(" {} ", word)) != std::string::npos;
}

}  // namespace

/// Makes a place the one at hand, until it goes out of scope.
class Translator::Visit {
 public:
  Visit(Translator& translator, Place place)
      : translator_(translator), outer_(std::exchange(translator.place_, std::move(place))) {
    translator.place_.caller = &outer_;
    translator.place_.depth = outer_.depth + 1;
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() { translator_.place_ = std::move(outer_); }

 private:
  Translator& translator_;
  Place outer_;
};

Translator::Translator(const File& file, Block& body, int64_t seed)
    : file_(file), body_(body), builder_(body), seed_(seed), nodes_left_(node_budget(file)) {}

void Translator::translate_main(Bindings inputs, const Strings& outputs) {
  place_ = {.opset = file_.main.opset, .names = std::move(inputs)};
  Values results = translate_body(file_.main.body, outputs);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i]->type().is_tensor()) fail("the output {}: a sequence is not supported here", quote(outputs[i]));
    if (!presence_.contains(results[i])) continue;
    builder_.set_origin("the output " + quote(outputs[i]));
    results[i] = tensor::checked(builder_, results[i], presence_.at(results[i]), "the optional is empty");
  }
  if (random_state_) builder_.create(cf::kSetStateOp, {random_state_, Term(builder_, random_state_) + draws_});
  builder_.create(cf::kReturnOp, results);
}

Terms Translator::translate(const Graph& graph, const Terms& arguments) {
  if (graph.inputs.size() != arguments.size()) {
    refuse(fmt::format("its graph takes {} inputs, not {}", graph.inputs.size(), arguments.size()));
  }
  const Visit visit(*this, {.opset = place_.opset, .attrs = place_.attrs});
  for (size_t i = 0; i < arguments.size(); ++i) bind(graph.inputs[i].name, arguments[i]);
  return tensor::terms_of(builder_, translate_body(graph, names_of(graph.outputs)));
}

Values Translator::translate_body(const Graph& graph, const Strings& outputs) {
  // An op's own expansion may nest a few regions more.
  if (place_.depth > kMaxNesting / 2) refuse(fmt::format("graphs and functions nest deeper than {}", kMaxNesting / 2));
  const bool had_refused = std::exchange(has_refused_, true);
  const Needs needs = needs_of(graph, outputs, [&](const std::string& name) { return place_with(name) != nullptr; });
  for (const auto& [name, stored] : graph.initializers) {
    if (place_.names.contains(name) || !needs.names.contains(name)) continue;
    bind(name, tensor::constant(builder_, with_location("the tensor " + quote(name), stored.load)));
  }
  has_refused_ = had_refused;
  for (const Node* node : needs.nodes) {
    with_location([&] { return node->describe(); }, [&] { translate(*node); });
  }
  Values results;
  for (const std::string& name : outputs) {
    results.push_back(lookup(name));
    if (!results.back()) refuse(fmt::format("the output {} is an input that is left out", quote(name)));
  }
  return results;
}

void Translator::translate(const Node& node) {
  if (nodes_left_-- == 0) refuse("the model grows too large as its functions and loops are spelt out");
  Values inputs;
  for (const std::string& name : node.inputs) inputs.push_back(name.empty() ? nullptr : lookup(name));
  builder_.set_origin(node.describe());
  const Values results = find_row(node) ? apply_row(node, std::move(inputs)) : apply_function(node, inputs);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= results.size()) refuse(fmt::format("output {} is not supported", i));
    bind(node.outputs[i], results[i]);
  }
}

Values Translator::apply_row(const Node& node, Values inputs) {
  const Row& row = *find_row(node);
  if (opset() < kOldestOpset || opset() > kNewestOpset) {
    refuse(fmt::format("opset {} is not supported; {} to {} are", opset(), kOldestOpset, kNewestOpset));
  }
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
  if (inputs.size() > row.most_inputs) refuse(fmt::format("input {} is not supported", inputs.size() - 1));
  const AttrMap attrs = attrs_of(node);
  for (const auto& [name, attr] : attrs) {
    // ONNX leaves names that begin with two underscores to a tool's own notes.
    if (has_word(row.attrs, name) || name.starts_with("__")) continue;
    refuse(fmt::format("the attribute {} is not supported", quote(name)));
  }
  // The cases multiply with each input. In a subgraph, each node looks after itself.
  constexpr int kMaxOpen = 3;
  const bool has_graph = std::ranges::any_of(node.attrs, [](const Attr& attr) { return attr.graph != nullptr; });
  return tensor::values_of(apply_at_any_rank(node, inputs, attrs, has_graph ? 0 : kMaxOpen));
}

// Most rows need no rank. One that fails on an input of open rank is tried with each rank that the input may have.
Terms Translator::apply_at_any_rank(const Node& node, const Values& inputs, const AttrMap& attrs, int most_open) {
  const auto open = std::ranges::find_if(
      inputs, [](const Value* input) { return input && input->type().is_tensor() && !input->type().has_rank(); });
  try {
    Call call(*this, node, inputs, attrs);
    return find_row(node)->translate(call);
  } catch (const Error&) {
    if (has_refused_ || open == inputs.end() || most_open == 0) throw;
  }
  return by_rank(*this, {builder_, *open}, [&](const Term& ranked) {
    Values known = inputs;
    std::ranges::replace(known, *open, static_cast<Value*>(ranked));
    return apply_at_any_rank(node, known, attrs, most_open - 1);
  });
}

Values Translator::apply_function(const Node& node, const Values& inputs) {
  const Function& function = file_.functions.at(node.op);
  for (const Place* place = &place_; place; place = place->caller) {
    if (place->function == &function) refuse("the function calls itself");
  }
  const std::vector<Port>& ports = function.body.inputs;
  if (inputs.size() > ports.size()) refuse(fmt::format("it takes {} inputs, not {}", ports.size(), inputs.size()));
  AttrMap attrs = attrs_of(node);
  for (const Attr& attr : function.defaults) attrs.emplace(attr.name, &attr);
  for (const auto& [name, attr] : attrs) {
    if (attr->graph) refuse(fmt::format("the attribute {} is a graph, which a function cannot take", quote(name)));
  }
  const Visit visit(*this,
                    {.opset = function.opset ? function.opset : opset(), .attrs = &attrs, .function = &function});
  for (size_t i = 0; i < ports.size(); ++i) place_.names[ports[i].name] = i < inputs.size() ? inputs[i] : nullptr;
  return translate_body(function.body, names_of(function.body.outputs));
}

AttrMap Translator::attrs_of(const Node& node) {
  AttrMap attrs;
  for (const Attr& attr : node.attrs) {
    if (attr.reference.empty()) {
      attrs[attr.name] = &attr;
    } else if (!place_.attrs) {
      refuse(fmt::format("the attribute {} refers to another, outside any function", quote(attr.name)));
    } else if (place_.attrs->contains(attr.reference)) {
      attrs[attr.name] = place_.attrs->at(attr.reference);
    }
  }
  return attrs;
}

const Translator::Place* Translator::place_with(const std::string& name) const {
  const Place* place = &place_;
  while (place && !place->names.contains(name)) place = place->function ? nullptr : place->caller;
  return place;
}

Value* Translator::lookup(const std::string& name) {
  const Place* place = place_with(name);
  if (!place) refuse(fmt::format("there is no variable {}", quote(name)));
  return place->names.at(name);
}

void Translator::bind(const std::string& name, Value* value) {
  // The names inside a function are not the model's: each call would repeat them.
  if (value->name().empty() && !place_.attrs) value->set_name(name);
  place_.names[name] = value;
}

Term Translator::is_present(const Term& optional) {
  const auto found = presence_.find(optional);
  return {builder_, found == presence_.end() ? tensor::scalar(builder_, DType::Bool, 1) : found->second};
}

Term Translator::next_seed() {
  if (!random_state_) {
    Builder first = body_.size() > 0 ? Builder(body_.front()) : Builder(body_);
    random_state_ = first(cf::kStateOp, {}, {{kNameAttr, cf::kRandomState}, {kValueAttr, first_random_state(seed_)}});
  }
  // 2^64 over the golden ratio. Its multiples lie far apart, and so leave room for the count of draws between them.
  constexpr auto kStride = static_cast<int64_t>(0x9e3779b97f4a7c15);
  const Term seed = Term(builder_, random_state_) + draws_++;
  if (trips_.empty()) return seed;
  Term offset = seed.integer(0);
  for (const Term& trip : trips_) offset = (offset + trip + 1) * seed.integer(kStride);
  return seed + offset;
}

void Translator::refuse(std::string_view reason) {
  note_refusal();
  fail("{}", reason);
}

}  // namespace pirogue::onnx::reading
