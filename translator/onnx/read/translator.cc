#include "translator/onnx/read/translator.h"

#include <algorithm>

#include "dialects/cf/ops.h"
#include "dialects/cf/state.h"
#include "pir/op_limit.h"
#include "support/text.h"
#include "translator/model.h"
#include "translator/onnx/read/cases.h"
#include "translator/onnx/read/four_bits.h"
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

/// Bounds inlining, which is exponential if each function calls the next twice.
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

std::string_view name_of_4_bits(const Value* x) { return is_signed(x->dtype()) ? "int4" : "uint4"; }

bool has_word(std::string_view words, std::string_view word) {
  return fmt::format(" {} ", words).find(fmt::format(" {} ", word)) != std::string::npos;
}

}  // namespace

/// Makes a scope current for this object's lifetime.
class Translator::ScopeGuard {
 public:
  ScopeGuard(Translator& translator, Scope scope)
      : translator_(translator), outer_(std::exchange(translator.scope_, std::move(scope))) {
    translator.scope_.caller = &outer_;
    translator.scope_.depth = outer_.depth + 1;
  }
  ScopeGuard(const ScopeGuard&) = delete;
  ScopeGuard& operator=(const ScopeGuard&) = delete;
  ~ScopeGuard() { translator_.scope_ = std::move(outer_); }

 private:
  Translator& translator_;
  Scope outer_;
};

Translator::Translator(const File& file, Block& body, int64_t seed)
    : file_(file), body_(body), builder_(body), seed_(seed), nodes_left_(node_budget(file)) {}

void Translator::translate_main(Bindings inputs, const Strings& outputs) {
  scope_ = {.opset = file_.main.opset, .names = std::move(inputs)};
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
  const ScopeGuard guard(*this, {.opset = scope_.opset, .attrs = scope_.attrs});
  for (size_t i = 0; i < arguments.size(); ++i) bind(graph.inputs[i].name, arguments[i]);
  return tensor::terms_of(builder_, translate_body(graph, names_of(graph.outputs)));
}

Values Translator::translate_body(const Graph& graph, const Strings& outputs) {
  // Leave a margin: an op's own expansion may nest a few more regions.
  if (scope_.depth > kMaxNesting / 2) refuse(fmt::format("graphs and functions nest deeper than {}", kMaxNesting / 2));
  const bool had_refused = std::exchange(has_refused_, true);
  const Needs needs = needs_of(graph, outputs, [&](const std::string& name) { return scope_with(name) != nullptr; });
  for (const auto& entry : graph.initializers) {
    const std::string& name = entry.first;
    if (scope_.names.contains(name) || !needs.names.contains(name)) continue;
    bind(name, with_location("the tensor " + quote(name), [&] { return constant_of(builder_, entry.second); }));
  }
  has_refused_ = had_refused;
  for (const Node* node : needs.nodes) {
    with_location([&] { return node->describe(); }, [&] { translate(*node); });
  }
  Values results;
  for (const std::string& name : outputs) {
    results.push_back(lookup(name));
    if (!results.back()) refuse(fmt::format("the output {} is an input that is left out", quote(name)));
    if (!scope_.function && has_4_bits(results.back())) {
      refuse(fmt::format("the output {}: the element type {} is not supported here", quote(name),
                         name_of_4_bits(results.back())));
    }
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
  if (node.is_standard() && (opset() < kOldestOpset || opset() > kNewestOpset)) {
    constexpr std::string_view kHowToRaise =
        R"(. Raise it with ONNX's converter: python -c "import onnx; )"
        R"py(onnx.save(onnx.version_converter.convert_version(onnx.load('old.onnx'), 13), 'new.onnx')")py";
    refuse(fmt::format("opset {} is not supported; {} to {} are{}", opset(), kOldestOpset, kNewestOpset,
                       opset() < kOldestOpset ? kHowToRaise : ""));
  }
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
  if (inputs.size() > row.max_inputs) refuse(fmt::format("input {} is not supported", inputs.size() - 1));
  if (const auto narrow = std::ranges::find_if(inputs, has_4_bits); narrow != inputs.end() && !takes_4_bits(row.type)) {
    refuse(fmt::format("the element type {} is not supported here", name_of_4_bits(*narrow)));
  }
  const AttrMap attrs = attrs_of(node);
  for (const auto& [name, attr] : attrs) {
    // ONNX reserves names that begin with two underscores for tools' annotations.
    if (has_word(row.attrs, name) || name.starts_with("__")) continue;
    refuse(fmt::format("the attribute {} is not supported", quote(name)));
  }
  // The rank cases multiply with each unranked input. A subgraph's nodes branch on their own.
  constexpr int kMaxUnranked = 3;
  const bool has_graph = std::ranges::any_of(node.attrs, [](const Attr& attr) { return attr.graph != nullptr; });
  return tensor::values_of(apply_at_any_rank(node, inputs, attrs, has_graph ? 0 : kMaxUnranked));
}

// Most rows need no rank. If one fails on an unranked input, retry it for each possible rank.
Terms Translator::apply_at_any_rank(const Node& node, const Values& inputs, const AttrMap& attrs, int max_unranked) {
  const auto unranked = std::ranges::find_if(
      inputs, [](const Value* input) { return input && input->type().is_tensor() && !input->type().has_rank(); });
  try {
    Call call(*this, node, inputs, attrs);
    return find_row(node)->translate(call);
  } catch (const Error&) {
    if (has_refused_ || unranked == inputs.end() || max_unranked == 0) throw;
  }
  return by_rank(*this, {builder_, *unranked}, [&](const Term& ranked) {
    Values known = inputs;
    std::ranges::replace(known, *unranked, static_cast<Value*>(ranked));
    return apply_at_any_rank(node, known, attrs, max_unranked - 1);
  });
}

Values Translator::apply_function(const Node& node, const Values& inputs) {
  const Function& function = file_.functions.at(node.op);
  for (const Scope* scope = &scope_; scope; scope = scope->caller) {
    if (scope->function == &function) refuse("the function calls itself");
  }
  const std::vector<Port>& ports = function.body.inputs;
  if (inputs.size() > ports.size()) refuse(fmt::format("it takes {} inputs, not {}", ports.size(), inputs.size()));
  AttrMap attrs = attrs_of(node);
  for (const Attr& attr : function.defaults) attrs.emplace(attr.name, &attr);
  for (const auto& [name, attr] : attrs) {
    if (attr->graph) refuse(fmt::format("the attribute {} is a graph, which a function cannot take", quote(name)));
  }
  const ScopeGuard guard(*this,
                         {.opset = function.opset ? function.opset : opset(), .attrs = &attrs, .function = &function});
  for (size_t i = 0; i < ports.size(); ++i) scope_.names[ports[i].name] = i < inputs.size() ? inputs[i] : nullptr;
  return translate_body(function.body, names_of(function.body.outputs));
}

AttrMap Translator::attrs_of(const Node& node) {
  AttrMap attrs;
  for (const Attr& attr : node.attrs) {
    if (attr.reference.empty()) {
      attrs[attr.name] = &attr;
    } else if (!scope_.attrs) {
      refuse(fmt::format("the attribute {} refers to another, outside any function", quote(attr.name)));
    } else if (scope_.attrs->contains(attr.reference)) {
      attrs[attr.name] = scope_.attrs->at(attr.reference);
    }
  }
  return attrs;
}

const Translator::Scope* Translator::scope_with(const std::string& name) const {
  const Scope* scope = &scope_;
  while (scope && !scope->names.contains(name)) scope = scope->function ? nullptr : scope->caller;
  return scope;
}

Value* Translator::lookup(const std::string& name) {
  const Scope* scope = scope_with(name);
  if (!scope) refuse(fmt::format("there is no variable {}", quote(name)));
  return scope->names.at(name);
}

void Translator::bind(const std::string& name, Value* value) {
  // Do not name values inside a function, since each call would repeat the names.
  if (value->name().empty() && !scope_.attrs) value->set_name(name);
  scope_.names[name] = value;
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
  // 2^64 divided by the golden ratio. Its multiples are far apart, so the draw counters between them do not collide.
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
