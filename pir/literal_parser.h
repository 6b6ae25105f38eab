#pragma once

#include <functional>

#include "pir/context.h"
#include "pir/scanner.h"

namespace pirogue {

/// Gives the weight that a text refers to by `key`, which must have `type`.
using WeightSource = std::function<Weight(const std::string& key, const Type& type)>;

/// Reads sizes, types and attributes.
class LiteralParser {
 public:
  LiteralParser(Scanner& scanner, const Context& context, WeightSource weights)
      : in_(scanner), context_(context), weights_(std::move(weights)) {}

  Dim dim(int depth = 0);
  Type type(int depth = 0);
  Attribute attribute();

 private:
  Dim term(int depth);
  Dim factor(int depth);
  DType dtype();
  Attribute list();
  Weight tensor(bool is_weight);

  Scanner& in_;
  const Context& context_;
  WeightSource weights_;
};

}  // namespace pirogue
