#pragma once

#include <set>
#include <unordered_map>

#include "dialects/paddle/signature.h"
#include "pir/printer.h"
#include "translator/legacy/desc.h"
#include "translator/paddle/sequence_offsets.h"
#include "translator/paddle/writing.h"

namespace pirogue::legacy {

/// Writes one SSA block as one legacy block. Each value gets its own variable, except a list that is updated in place.
class BlockWriter {
 public:
  struct Shared {
    ProgramDesc desc;
    Weights weights;
    FreshNames names;
    SequenceOffsets offsets;
    std::unordered_map<const Value*, std::string> variables;
    /// Names reserved for particular values, such as outputs.
    std::unordered_map<const Value*, std::string> reserved;
  };

  /// Adds a block, inside `outer`'s if there is one.
  BlockWriter(Shared& shared, BlockWriter* outer);

  /// Adds all ops except the terminator.
  void add_ops(const Block& block);

  VarDesc& declare(const std::string& name, VarKind kind);
  VarDesc& declare(const std::string& name, const Type& type);
  void add_weight(const std::string& name, const Weight& value);
  /// Declares a variable with a unique name based on `hint`.
  std::string temporary(const std::string& hint, const Type& type);
  const std::string& variable_of(const Value* value) const { return written_as(shared_.variables, value); }

  using Slots = std::vector<std::pair<std::string_view, Strings>>;
  OpDesc& add(const std::string& type, const Slots& inputs, const Slots& outputs, const Attributes& attributes = {});
  void assign(const std::string& from, const std::string& to) { add("assign", {{"X", {from}}}, {{"Out", {to}}}); }

 private:
  std::string define(const Value* value);
  std::string scope_variable();
  void note(std::set<std::string>& outer_names, const Strings& names) const;

  void add_by_signature(const Operation& op, const paddle::Signature& signature);
  Strings add_conditional_block(const Block& region, const std::string& condition);
  void add_branch(const Operation& op);
  void add_loop(const Operation& op);

  Shared& shared_;
  BlockWriter& top_;
  BlockDesc& desc_;
  std::set<std::string> declared_, outer_reads_, outer_writes_;
};

}  // namespace pirogue::legacy
