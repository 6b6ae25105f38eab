#pragma once

#include <map>

#include "dialects/expr/to_loops.h"

namespace pirogue::expr {

/// The formula of `op` on scalar `elements`, cast to `dtype`. An error in it names `op`, whatever that is fused with.
Value* apply_formula(Builder& b, const Operation& op, const Values& elements, DType dtype);

/// Builds the elements of a fusion's tensors as scalars of a kernel, each once. Half types are widened to f32.
class Elements : public ElementReader {
 public:
  /// Adds the buffers to the empty `kernel`.
  Elements(const Fusion& fusion, const SpecializationOf& specialization_of, LoopKernel& kernel);

  Builder& builder() override { return b_; }
  Value* size(const Value* tensor, int64_t axis) override;
  Value* slice_start(const Operation& slice, int64_t axis) override;
  Value* read(const Value* tensor, const Place& at) override;
  Value* read_broadcast(const Value* tensor, const Place& at) override;
  Value* choose(Value* condition, const std::function<Value*()>& then,
                const std::function<Value*()>& otherwise) override;
  Value* checked(const Operation& op, Value* index, Value* size, bool negative_wraps) override;

  /// The coordinate on an axis of size 1.
  Coordinate unit_coordinate() const { return {zero_, one_}; }
  /// The row-major offset of `at`, by its own sizes.
  Value* offset_of(const Place& at);
  Value* remember(const Value* tensor, const Place& at, Value* element);
  /// Runs `body`, and forgets the elements that it computed, since they are local to a region.
  Values scoped(const std::function<Values()>& body);
  void store_if_output(const Value* tensor, const Place& at);

 private:
  bool is_computed(const Value* tensor) const;
  void add_buffer(const Value* tensor);
  Value* add_size(LoopKernel::Size size);
  Value* fetch(const Value* tensor, const Place& at);
  Value* compute(const Operation& op, const Place& at);

  const Fusion& fusion_;
  const SpecializationOf& specialization_of_;
  LoopKernel& kernel_;
  Builder b_;
  Value *zero_, *one_, *fault_ = nullptr;
  std::unordered_map<const Value*, Value*> buffers_;
  std::map<std::pair<const Value*, int64_t>, Value*> sizes_;
  std::map<std::vector<const Value*>, Value*> known_;
};

}  // namespace pirogue::expr
