#pragma once

#include <map>
#include <unordered_map>

#include "translator/json/wire.h"

namespace pirogue::json {

/// Tracks each gradient's owner: the forward value that it is the gradient of. Legacy programs say that in a name
/// (`x@GRAD`); here it is followed from the results of `_grad` ops, through the ordinary ops of the backward pass.
class GradientOwners {
 public:
  /// The id of an operand or a result. The backward pass builds vectors and lists anew, so equal ones share an id.
  Id canonical(const Json& value) const;
  /// 0 if it is no gradient, or its owner is unknown.
  Id owner(const Json& gradient) const;
  void set_owner(const Json& gradient, Id owner) { owners_[id_of(gradient)] = owner; }

  /// Call it for each op but the `_grad` ops, in order.
  void follow(const Json& op);

 private:
  Ints owners_of(const Json& gradients) const;
  void pack(const Json& op);
  void unpack(const Json& op);
  void join_branches(const Json& op);
  /// If `op` is how Paddle spells the gradient of a forward op, the owner of its result.
  Id owner_if_spelt(const Json& op);

  std::unordered_map<Id, Id> canonical_, owners_;
  std::unordered_map<Id, const Json*> producers_;
  /// For a vector, the operands of its `builtin.combine` or the results of its `builtin.split`.
  std::unordered_map<Id, const Json*> elements_;
  /// The first vector with these elements, and the first `full_int_array` with these numbers.
  std::map<Ints, Id> vectors_, literals_;
  /// For the gradient of an `add_n`, how many of the terms have had their copy.
  std::unordered_map<Id, size_t> copy_counts_;
};

}  // namespace pirogue::json
