#pragma once

#include <map>

#include "dialects/expr/to_loops.h"

namespace pirogue::expr {

/// The formula of `op` on scalar `elements`, cast to `dtype`. An error in it names `op`, whatever that is fused with.
Value* apply_formula(Builder& b, const Operation& op, const Values& elements, DType dtype);

/// Gives the elements of a fusion's tensors as scalars of a kernel, in their wide dtype, and computes each once.
class Elements : public ElementReader {
 public:
  /// Gives the empty `kernel` its buffers.
  Elements(const Fusion& fusion, const FormOf& form_of, LoopKernel& kernel);

  Builder& builder() override { return b_; }
  Value* size(const Value* tensor, int64_t axis) override;
  Value* offset(std::string meaning, std::function<int64_t(const KnownFacts&)> compute) override;
  Value* read(const Value* tensor, const Place& place) override;
  Value* read_broadcast(const Value* tensor, const Place& place) override;
  Value* choose(Value* condition, const std::function<Value*()>& then,
                const std::function<Value*()>& otherwise) override;
  Value* checked(const Operation& op, Value* index, Value* size, bool negative_wraps) override;

  /// On an axis of size 1.
  Coordinate only_place() const { return {zero_, one_}; }
  /// In a dense array of the place's own sizes.
  Value* offset_of(const Place& place);
  Value* remember(const Value* tensor, const Place& place, Value* element);
  /// Runs `body`, and forgets the elements that it computed, since they lie in a region.
  Values scoped(const std::function<Values()>& body);
  void store_if_output(const Value* tensor, const Place& place);

 private:
  bool is_computed(const Value* tensor) const;
  void add_buffer(const Value* tensor);
  Value* add_size(LoopKernel::Size size, bool may_be_zero);
  Value* fetch(const Value* tensor, const Place& place);
  Value* compute(const Operation& op, const Place& place);

  const Fusion& fusion_;
  const FormOf& form_of_;
  LoopKernel& kernel_;
  Builder b_;
  Value *zero_, *one_, *fault_ = nullptr;
  std::unordered_map<const Value*, Value*> buffers_;
  std::map<std::pair<const Value*, int64_t>, Value*> sizes_;
  std::map<std::vector<const Value*>, Value*> known_;
};

}  // namespace pirogue::expr
