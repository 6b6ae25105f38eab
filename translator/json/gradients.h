#pragma once

#include <functional>
#include <set>

#include "dialects/paddle/signature.h"
#include "translator/json/gradient_owners.h"

namespace pirogue::json {

class Translator;

/// Matches each `_grad` op with its forward op, and emits an `autodiff.gradient` on that op's values.
///
/// A `_grad` op has no slots. Its operands are some of the forward op's operands and results, in no fixed order, and
/// the seeds: the gradients of those results. So a forward op is a candidate if it has all the other operands and the
/// same attributes. Among several, the seed's owner decides, and then the types. If those that remain could have
/// different gradients, the op is refused.
class GradientBinder {
 public:
  /// Calls `translate` for an op of the table, and records the values that it read and wrote.
  void note(Translator& t, const Json& op, const paddle::Signature& signature,
            const std::function<const Operation&()>& translate);
  void translate_gradient(Translator& t, const Json& op);
  /// Call it after any op. Marks the gradients of persistent variables among its results.
  void follow(Translator& t, const Json& op);

 private:
  struct Forward {
    const Json* op;
    const paddle::Signature* signature;
    const Operation* added = nullptr;
    /// For the operands and then the results: their canonical ids, and what they held.
    Ints ids;
    std::vector<Values> values;
  };
  struct Match;

  std::optional<Match> match(const Json& gradient, const Forward& forward) const;
  Match bind(Translator& t, const Json& gradient);
  void mark(Translator& t, const Json& gradient, Id parameter);

  GradientOwners owners_;
  std::map<std::string, std::vector<Forward>> by_name_;
  bool is_backward_ = false;
  /// The parameters whose gradients are marked.
  std::set<Id> marked_;
};

}  // namespace pirogue::json
