#pragma once

#include <map>
#include <set>

#include "pir/context.h"
#include "translator/legacy/scope.h"

namespace pirogue::legacy {

class Translator;

/// Whether `op_type` is the `_grad` of an op that is supported.
bool is_gradient_op(const Context& context, const std::string& op_type);

/// The variables whose gradients the ops of `block` write.
std::set<std::string> variables_given_gradients(const BlockDesc& block);

/// Matches each `_grad` op of a block with its forward op, and emits an `autodiff.gradient` on that op's values. The
/// forward op is not recomputed, and the blocks of `while_grad` and `conditional_block_grad` are not translated.
class GradientBinder {
 public:
  explicit GradientBinder(const BlockDesc& block);

  /// Calls `translate` for the forward op `op`, and records the values that it read and wrote.
  void note(Translator& t, const OpDesc& op, const std::function<void()>& translate);
  void translate_gradient(Translator& t, const OpDesc& op);

 private:
  using ByName = std::map<std::string, Value*>;
  struct Forward {
    const OpDesc* op;
    ByName before, after;
    bool is_bound = false;
  };

  Forward& forward_of(const OpDesc& gradient);

  /// Forward ops, only of the types that have a `_grad` op in the block.
  std::map<std::string, std::vector<Forward>> by_type_;
};

}  // namespace pirogue::legacy
