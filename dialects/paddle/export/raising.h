#pragma once

#include <map>

#include "dialects/paddle/signature.h"
#include "dialects/tensor/term.h"

/// Raising, the inverse of lowering: from `tensor` and `cf` ops to ops that a Paddle file can hold.
namespace pirogue::paddle {

using tensor::Term;
using tensor::Terms;

/// A builder, with the `tensor` or `cf` op that it is raising.
class Raising : public Builder {
 public:
  /// A slot is named once for each of its operands.
  using Slots = std::vector<std::pair<std::string_view, Value*>>;

  Raising(const Builder& builder, const Operation& op, Era era) : Builder(builder), op_(op), era_(era) {}

  const Operation& op() const { return op_; }
  Era era() const { return era_; }
  Term operand(size_t index = 0) { return {*this, op_.operand(index)}; }
  template <class T>
  decltype(auto) attr(AttrKey<T> key) const {
    return op_.attr(key);
  }
  [[noreturn]] void refuse() const { fail("there is no such op in this form"); }

  /// Builds a Paddle op. Attributes on which Paddle 2 and 3 differ default to the target version's meaning.
  Values all_of(std::string_view type, const Slots& operands, Attributes attributes = {});
  Term paddle(std::string_view type, const Slots& operands, Attributes attributes = {}) {
    return {*this, all_of(type, operands, std::move(attributes))[0]};
  }
  Term paddle(std::string_view type, const Term& x, Attributes attributes = {}) {
    return paddle(type, {{"X", x}}, std::move(attributes));
  }
  /// Passes a list of sizes as the attribute if it is constant, and otherwise in the slot that overrides it.
  void give(const Term& sizes, std::string_view attr_name, std::string_view slot, Slots& operands,
            Attributes& attributes);

 private:
  const Operation& op_;
  Era era_;
};

/// Wraps negative `indices` on an axis of `size`.
Term wrapped(const Term& indices, const Term& size);
/// The elements of a list, each as a list of one.
Terms singletons(const Term& list);

/// A rule may build other `tensor` ops, which are raised in turn. It returns nothing for a constant that stays a
/// weight.
using RaisingRules = std::map<std::string, Terms (*)(Raising&), std::less<>>;
RaisingRules detection_rules();
RaisingRules elementwise_rules();
RaisingRules indexing_rules();
RaisingRules layer_rules();
RaisingRules quantization_rules();
RaisingRules shape_rules();

/// Has each dropout draw its mask by a `tensor.random`. Paddle lacks the u32 arithmetic of the hash that it would use.
void seed_dropouts(Block& body);
/// Replaces each `tensor.random` by Paddle's op, and the random state by Paddle's own generator.
void raise_random_ops(Program& program, Era era);

/// Gives an op that pools boxes their number in each image, in place of offsets that Paddle would not have. False for
/// any other op.
bool count_boxes(Operation& op);

/// Folds the casts and views of constant scales and zero points, so that Paddle's quantising ops can take them.
void fold_quantization_parameters(Block& body);

}  // namespace pirogue::paddle
