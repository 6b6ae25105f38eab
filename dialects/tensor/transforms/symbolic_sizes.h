#pragma once

#include <unordered_map>

#include "pir/operation.h"

namespace pirogue::tensor {

/// The facts of each value under a block, with a fresh symbol for each size that its type leaves unknown. So it can
/// prove two sizes equal inside a loop whose carries change shape. A symbol holds within one trip, and must not be put
/// into a type. Values that are made later have their stated facts.
class SymbolicSizes {
 public:
  explicit SymbolicSizes(Block& block);

  const Facts& facts(const Value* value) const;
  const Type& type(const Value* value) const { return facts(value).type; }

 private:
  void visit(Block& block);
  void name_unknowns(const Value* value, Facts facts);

  std::unordered_map<const Value*, Facts> refined_;
  int64_t symbol_count_ = 0;
};

}  // namespace pirogue::tensor
