#pragma once

#include <map>

#include "dialects/paddle/signature.h"
#include "dialects/tensor/term.h"

/// The way back from lowering, for what a file format cannot say as it stands.
namespace pirogue::paddle {

using tensor::Term;
using tensor::Terms;

/// A builder, with the `tensor` or `cf` op that it is turning into Paddle's ops.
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

  /// Adds the op of a row. An attribute on which the two Paddles differ is as this one has it.
  Values all_of(std::string_view type, const Slots& operands, Attributes attributes = {});
  Term paddle(std::string_view type, const Slots& operands, Attributes attributes = {}) {
    return {*this, all_of(type, operands, std::move(attributes))[0]};
  }
  Term paddle(std::string_view type, const Term& x, Attributes attributes = {}) {
    return paddle(type, {{"X", x}}, std::move(attributes));
  }
  /// Gives a list of sizes to the attribute if they are known, and else to the slot that overrides it.
  void give(const Term& sizes, std::string_view attr_name, std::string_view slot, Slots& operands,
            Attributes& attributes);

 private:
  const Operation& op_;
  Era era_;
};

/// `places` on an axis of `size`, with the negative ones counted from its end.
Term wrapped(const Term& places, const Term& size);
/// The elements of a list, each as a list of one.
Terms singletons(const Term& list);

/// What a rule builds may include other `tensor` ops, which are raised in their turn. A constant that is to stay one
/// gives nothing.
using RaisingRules = std::map<std::string, Terms (*)(Raising&), std::less<>>;
RaisingRules elementwise_rules();
RaisingRules indexing_rules();
RaisingRules layer_rules();
RaisingRules shape_rules();

}  // namespace pirogue::paddle
