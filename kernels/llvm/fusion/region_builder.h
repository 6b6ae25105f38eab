#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "dialects/expr/scalar.h"
#include "dialects/expr/to_loops.h"
#include "support/limits.h"

namespace pirogue::jit {

/// The most elements of a tensor that a region may compute. It is then one vector value, or a few, in registers.
inline constexpr int64_t kMaxSmallElements = 256;

/// Both throw `Declined` for an empty tensor, or a shape that is not static.
Shape shape_of(const Value* tensor);
bool is_small(const Value* tensor);

/// What a region's kernel writes before it returns early.
struct RegionStatus {
  expr::Fault fault;
  /// An index into `RegionData::failures`.
  int64_t failure = -1;
};

/// What a region's kernel is called with, beside the tensors of the call.
///
/// Its buffers are a `RegionStatus`, the interrupt flag, the call's inputs, its outputs, then `constants`. Its sizes
/// are `Limits::max_trips`, `Call::trips_made`, then those that `RegionBuilder::parameter` adds.
struct RegionData {
  /// Throws the error of a run.
  using Failure = std::function<void(const expr::Fault&, const Limits&)>;

  std::vector<Tensor> constants;
  Ints sizes;
  std::vector<Failure> failures;
  std::vector<Shape> output_shapes;
};

/// Builds the `expr` kernel of a region, and knows the buffer of each tensor.
class RegionBuilder : public Builder {
 public:
  RegionBuilder(Program& kernel, RegionData& data);

  expr::Scalar index(int64_t value) { return {*this, expr::index(*this, value)}; }
  /// A size that is read at run time, so that the code serves its other values too.
  expr::Scalar parameter(int64_t value);
  expr::Scalar trips_made() { return {*this, trips_made_}; }
  /// Fails with `stop` if `trips` is at the limit, or the run is interrupted.
  void check_limits(expr::Scalar trips, const RegionData::Failure& stop);

  Value* add_input(DType dtype) { return kernel_.add_input("buffer", Type::unranked(dtype)); }
  Value* add_stack_buffer(DType dtype, int64_t count);
  /// A tensor that has no buffer yet gets one: a constant an input, and any other a stack buffer.
  Value* buffer_of(const Value* tensor);
  void bind(const Value* tensor, Value* buffer) { buffers_[tensor] = buffer; }
  /// Holds a `RegionStatus`.
  Value* status() const { return status_; }

  expr::Scalar load(Value* buffer, expr::Scalar at) { return {*this, (*this)(expr::kLoadOp, {buffer, at.value()})}; }
  void store(Value* buffer, expr::Scalar at, expr::Scalar x) {
    create(expr::kStoreOp, {buffer, at.value(), x.value()});
  }
  /// The index of all the elements of a small tensor.
  expr::Scalar whole(const Value* tensor);

  /// If `condition` holds, stores `fault` as the first fields of the status, and returns from the kernel.
  void fail_if(expr::Scalar condition, RegionData::Failure failure, const Values& fault = {});

 private:
  Program& kernel_;
  RegionData& data_;
  Value *status_, *interrupt_, *max_trips_, *trips_made_;
  std::unordered_map<const Value*, Value*> buffers_;
};

}  // namespace pirogue::jit
