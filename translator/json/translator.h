#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "dialects/paddle/signature.h"
#include "pir/builder.h"
#include "pir/printer.h"
#include "translator/json/gradients.h"
#include "translator/paddle/sequence_offsets.h"

namespace pirogue::json {

/// The signatures of Paddle 3's ops, by name.
using Vocabulary = std::multimap<std::string, paddle::Signature, std::less<>>;
Vocabulary vocabulary_of(const Context& context);

/// Translates one block of a JSON program. Its ids look like SSA values, but an in-place op changes what an earlier id
/// holds. So an id names a variable, and an in-place op's result aliases that variable.
class Translator {
 public:
  /// A variable that no file names: a `true` that each `assert` passes on. The persistent variables follow it.
  static constexpr Id kAssertions = INT64_MIN;
  /// What a variable holds: a tensor, an array, or the tensors of a vector.
  struct Content {
    Values values;
    bool is_vector = false;
  };

  Translator(const Vocabulary& vocabulary, Block& body, bool is_training);
  /// For a region of the op that `outer` is translating.
  Translator(Translator& outer, Block& region);

  static bool supports(const Vocabulary& vocabulary, const std::string& name);
  /// Returns the operands of the block's `yield`, if any.
  Values translate(const Json& block);

  Builder& builder() { return builder_; }
  SequenceOffsets& offsets() { return shared_->offsets; }

  /// False for an omitted operand, and for a result that no row has, such as a dropout's mask.
  bool is_defined(const Json& operand) const { return shared_->variables.contains(id_of(operand)); }
  /// The variable that an operand names; 0 for one that is left out.
  Id variable(const Json& operand) const;
  const Json& declared_type(Id variable) const { return *shared_->types.at(variable); }
  const Content& content(Id variable) const;
  Value* held_in(Id variable) const { return content(variable).values[0]; }
  /// Fails unless the operand is one tensor or array.
  Value* read(const Json& operand) const;
  /// Starts the variable of a result or a block argument.
  void define(const Json& result, Content content);
  void define(const Json& result, Value* value) { define(result, Content{{value}}); }
  void define_unnamed(Id variable, Value* value) { contents_[variable] = {{value}}; }
  /// Makes `result` another name for `variable`, which now holds `value`.
  void update(const Json& result, Id variable, Value* value);
  void write(Id variable, Value* value);
  /// The variables of enclosing blocks that were changed here, in order of first write.
  const std::vector<Id>& outer_writes() const { return outer_writes_; }

  /// Starts a variable that Paddle keeps by name, from one run to the next.
  void define_persistent(const std::string& name, Value* value);
  /// 0 if there is none.
  Id persistent_variable(std::string_view name) const;
  /// The one that the value `id` names, or 0.
  Id persistent_variable(Id id) const;
  /// Makes `result` another name for a persistent variable.
  void load(const Json& result, const std::string& name);
  /// Writes `value` to it, and makes `operand` another name for it.
  void store(const Json& operand, const std::string& name, Value* value);

  /// Adds an op with `count` results that have no types yet.
  Operation& add(std::string_view name, const Values& operands, const Attributes& attributes = {}, size_t count = 1);

 private:
  struct Shared {
    const Vocabulary& vocabulary;
    bool is_training;
    GradientBinder gradients;
    std::map<std::string, Id, std::less<>> persistent;
    SequenceOffsets offsets;
    std::unordered_map<Id, Id> variables;
    std::unordered_map<Id, const Json*> types;
  };

  void translate_op(const Json& op);
  const paddle::Signature& signature_of(const Json& op) const;
  Id new_id(const Json& result, std::optional<Id> variable);

  std::shared_ptr<Shared> shared_;
  Translator* outer_ = nullptr;
  int depth_ = 0;
  Builder builder_;
  std::unordered_map<Id, Content> contents_;
  std::vector<Id> outer_writes_;
};

using Special = void (*)(Translator&, const Json& op);
/// How to translate an op that has no row; null for any other.
Special find_special(const std::string& name);
/// Translates an op by the table.
const Operation& translate_by_signature(Translator& t, const Json& op, const paddle::Signature& signature);

}  // namespace pirogue::json
