#pragma once

#include <memory>
#include <set>

#include "pir/builder.h"
#include "pir/printer.h"
#include "translator/legacy/gradients.h"
#include "translator/paddle/sequence_offsets.h"

namespace pirogue::legacy {

/// Translates one legacy block to SSA. Every write makes a new value, so a value belongs to one variable. Types are
/// inferred once the whole program is built, since a loop's types depend on the end of its body.
class Translator {
 public:
  /// For block 0.
  Translator(const ProgramDesc& program, const Weights& weights, Block& body);
  /// For the sub-block `index`, which an op of `outer`'s block runs.
  Translator(Translator& outer, int64_t index, Block& region);

  static bool supports(const Context& context, const std::string& op_type);
  void translate_ops();

  Scope& scope() { return scope_; }
  Builder& builder() { return builder_; }
  SequenceOffsets& offsets() { return shared_->offsets; }
  const Weights& weights() const { return shared_->weights; }
  /// The constant for a weight, or null if nothing has read it.
  Value* weight_read(const VarDesc& var) const;
  /// For a sparse gradient, the indices of the rows that it holds.
  Values& sparse_rows(const Value* gradient) { return shared_->sparse_rows[gradient]; }

  /// Creates a variable's initial value: its saved weight, an empty list, or an unset value. It is inserted in the
  /// declaring block, before the op under construction there.
  Value* initialize(const VarDesc& var);
  /// The variable's current value.
  Value* current(const VarDesc& var);
  /// The same, but fails if the variable cannot have been written.
  Value* read(const std::string& name);
  void write(const VarDesc& var, Value* value);

  /// Adds an op with `count` results that have no types yet.
  Operation& add(std::string_view name, const Values& operands, const Attributes& attributes = {}, size_t count = 1);

 private:
  struct Shared {
    const ProgramDesc& program;
    const Weights& weights;
    bool is_training;
    std::unordered_map<const VarDesc*, Value*> weights_read;
    std::unordered_map<const Value*, Values> sparse_rows;
    std::set<int64_t> blocks_taken = {0};
    SequenceOffsets offsets;

    const BlockDesc& take_block(int64_t index);
  };

  void translate_op(const OpDesc& op);
  void translate_ordinary(const OpDesc& op);

  std::shared_ptr<Shared> shared_;
  Scope scope_;
  Builder builder_;
  GradientBinder gradients_;
  /// In a block that has a gradient, the variables that Paddle differentiates. The others are treated as constants.
  std::optional<std::set<std::string>> differentiated_;
};

}  // namespace pirogue::legacy
