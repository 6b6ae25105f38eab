#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "dialects/paddle/signature.h"
#include "pir/builder.h"
#include "pir/printer.h"
#include "translator/json/wire.h"
#include "translator/paddle/sequence_offsets.h"

namespace pirogue::json {

/// The signatures of Paddle 3's ops, by name.
using Vocabulary = std::multimap<std::string, paddle::Signature, std::less<>>;
Vocabulary vocabulary_of(const Context& context);

/// An op's name without the number of its dialect.
std::string name_of(const Json& op);

/// Translates one block of a JSON program. Its ids look like SSA values, but an in-place op changes what an earlier id
/// holds. So an id names a variable, and an in-place op's result aliases that variable.
class Translator {
 public:
  using Id = int64_t;
  /// Variables that no file names: the counter of random draws, and a `true` that each `assert` passes on.
  static constexpr Id kDraws = INT64_MIN, kAssertions = INT64_MIN + 1;
  /// What a variable holds: a tensor, an array, or the tensors of a vector.
  struct Content {
    Values values;
    bool is_vector = false;
  };

  Translator(const Vocabulary& vocabulary, const Weights& weights, Block& body);
  /// For a region of the op that `outer` is translating.
  Translator(Translator& outer, Block& region);

  static bool supports(const Vocabulary& vocabulary, const std::string& name);
  /// Returns the operands of the block's `yield`, if any.
  Values translate(const Json& block);

  Builder& builder() { return builder_; }
  const Weights& weights() const { return shared_->weights; }
  SequenceOffsets& offsets() { return shared_->offsets; }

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

  /// Adds an op with `count` results that have no types yet.
  Operation& add(std::string_view name, const Values& operands, const Attributes& attributes = {}, size_t count = 1);

 private:
  struct Shared {
    const Vocabulary& vocabulary;
    const Weights& weights;
    SequenceOffsets offsets;
    std::unordered_map<Id, Id> variables;
    std::unordered_map<Id, const Json*> types;
  };

  void translate_op(const Json& op);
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
void translate_by_signature(Translator& t, const Json& op, const paddle::Signature& signature);

}  // namespace pirogue::json
