#pragma once

#include <unordered_map>

#include "translator/onnx/read/call.h"

namespace pirogue::onnx::reading {

/// Null for a function's input that is left out.
using Bindings = std::unordered_map<std::string, Value*>;

/// Walks graphs, and turns their names into values. Functions are inlined.
class Translator {
 public:
  Translator(const File& file, Block& body, int64_t seed);

  /// Fills the body, which ends by returning the variables `outputs`.
  void translate_main(Bindings inputs, const Strings& outputs);
  /// Adds the ops of a subgraph, which may read the names around it, and gives its outputs.
  Terms translate(const Graph& graph, const Terms& arguments);

  Builder& builder() { return builder_; }
  int64_t opset() const { return place_.opset; }

  /// An optional is its element, or a stand-in for that, and has an entry here if it may be empty: whether it is not.
  std::unordered_map<const Value*, Value*>& presence() { return presence_; }
  Term is_present(const Term& optional);

  /// A seed that differs from op to op, from trip to trip, and from call to call.
  Term next_seed();
  /// The number of the trip of each loop that is being built, outermost first.
  Terms& trips() { return trips_; }

  /// A refusal stands wherever it is met. Any other error may be one of a region that never runs.
  [[noreturn]] void refuse(std::string_view reason);
  void note_refusal() { has_refused_ = true; }
  void forget_refusal() { has_refused_ = false; }
  bool has_refused() const { return has_refused_; }

 private:
  /// What the names of the graph at hand mean.
  struct Place {
    int64_t opset = 0;
    const AttrMap* attrs = nullptr;
    /// Null for a subgraph, which sees the names of the place before it.
    const Function* function = nullptr;
    const Place* caller = nullptr;
    Bindings names;
    int depth = 0;
  };
  class Visit;

  Values translate_body(const Graph& graph, const Strings& outputs);
  void translate(const Node& node);
  Values apply_row(const Node& node, Values inputs);
  Terms apply_at_any_rank(const Node& node, const Values& inputs, const AttrMap& attrs, int most_open);
  Values apply_function(const Node& node, const Values& inputs);
  AttrMap attrs_of(const Node& node);
  const Place* place_with(const std::string& name) const;
  Value* lookup(const std::string& name);
  void bind(const std::string& name, Value* value);

  const File& file_;
  Block& body_;
  Builder builder_;
  Place place_;
  std::unordered_map<const Value*, Value*> presence_;
  Terms trips_;
  int64_t seed_, draws_ = 0;
  Value* random_state_ = nullptr;
  size_t nodes_left_;
  bool has_refused_ = false;
};

}  // namespace pirogue::onnx::reading
