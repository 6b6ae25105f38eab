#pragma once

#include <unordered_map>

#include "translator/onnx/read/call.h"

namespace pirogue::onnx::reading {

/// Null for an omitted function input.
using Bindings = std::unordered_map<std::string, Value*>;

/// Translates graphs to SSA. Functions are inlined.
class Translator {
 public:
  Translator(const File& file, Block& body, int64_t seed);

  /// Fills the body, which ends by returning the variables `outputs`.
  void translate_main(Bindings inputs, const Strings& outputs);
  /// Adds the ops of a subgraph, which may read the names around it, and gives its outputs.
  Terms translate(const Graph& graph, const Terms& arguments);
  /// Adds the ops of a node that has a row in the table.
  Values apply_row(const Node& node, Values inputs);

  Builder& builder() { return builder_; }
  int64_t opset() const { return scope_.opset; }

  /// An optional is represented by its element, or a dummy. If it may be empty, this maps it to its presence flag.
  std::unordered_map<const Value*, Value*>& presence() { return presence_; }
  Term is_present(const Term& optional);

  /// A seed that is unique per op, loop iteration and call.
  Term next_seed();
  /// The iteration numbers of the enclosing loops, outermost first.
  Terms& trips() { return trips_; }

  /// A refusal always fails the load. Any other error may be deferred, since its region may never run.
  [[noreturn]] void refuse(std::string_view reason);
  void note_refusal() { has_refused_ = true; }
  void forget_refusal() { has_refused_ = false; }
  bool has_refused() const { return has_refused_; }

 private:
  /// The name bindings of the current graph.
  struct Scope {
    int64_t opset = 0;
    const AttrMap* attrs = nullptr;
    /// Null for a subgraph, which also sees its caller's names.
    const Function* function = nullptr;
    const Scope* caller = nullptr;
    Bindings names;
    int depth = 0;
  };
  class ScopeGuard;

  Values translate_body(const Graph& graph, const Strings& outputs);
  void translate(const Node& node);
  Terms apply_at_any_rank(const Node& node, const Values& inputs, const AttrMap& attrs, int max_unranked);
  Values apply_function(const Node& node, const Values& inputs);
  AttrMap attrs_of(const Node& node);
  const Scope* scope_with(const std::string& name) const;
  Value* lookup(const std::string& name);
  void bind(const std::string& name, Value* value);

  const File& file_;
  Block& body_;
  Builder builder_;
  Scope scope_;
  std::unordered_map<const Value*, Value*> presence_;
  Terms trips_;
  int64_t seed_, draws_ = 0;
  Value* random_state_ = nullptr;
  size_t nodes_left_;
  bool has_refused_ = false;
};

}  // namespace pirogue::onnx::reading
