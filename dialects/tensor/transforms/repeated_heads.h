#pragma once

#include "dialects/tensor/transforms/symbolic_sizes.h"

namespace pirogue::tensor {

/// A tensor as `transpose(source, perm)`, with each head on axis -3 repeated `groups` times.
struct RepeatedHeads {
  /// That the source's size on `axis` equals an element of a list of sizes. An exporter that has seen two inputs agree
  /// takes the size of one for that of the other.
  struct Assumption {
    int64_t axis;
    Value* list;
    int64_t index;
  };

  Value* source;
  Ints perm;
  int64_t groups = 1;
  /// Only for a source that is a cache, or has its heads repeated.
  std::vector<Assumption> assumptions;
};

/// Looks through the views, transposes, broadcasts and gathers in `block` that make `value`, however they are combined,
/// to the earliest source that it can. That may be `value` itself.
RepeatedHeads match_repeated_heads(Value* value, const Block& block, const SymbolicSizes& sizes);

}  // namespace pirogue::tensor
