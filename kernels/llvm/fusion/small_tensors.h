#pragma once

#include <functional>
#include <vector>

#include "kernels/declined.h"
#include "kernels/kernel.h"
#include "kernels/llvm/jit/formula_emitter.h"

namespace pirogue::jit {

/// The most elements that a tensor may have and still be one vector value, which LLVM spreads over registers.
inline constexpr int64_t kSmall = 256;

/// A tensor in generated code: a vector of all its elements, or else their address.
struct Held {
  Facts facts;
  llvm::Value *vector = nullptr, *memory = nullptr;

  DType dtype() const { return facts.type.dtype(); }
  Shape shape() const;
  int64_t size() const { return element_count(shape()); }
};

/// Throws the error of a run, given the number that the code reported.
using Failure = std::function<void(int64_t detail, const Limits&)>;

/// What generated code is called with.
struct RegionCall {
  const void* const* inputs;
  void* const* outputs;
  const int64_t* parameters;
  const std::atomic<bool>* interrupt;
  int64_t max_trips, trips_made;
  /// Set with a failure.
  int64_t detail;
};

/// Gives 0, or the number of a failure, from 1.
using RegionFunction = int64_t (*)(RegionCall*);

/// What must be kept with the code.
struct RegionData {
  /// Numbers that the code loads, so that it can serve other values of them.
  Ints parameters;
  std::vector<Failure> failures;
  std::vector<Shape> output_shapes;
};

/// Builds a `RegionFunction` on tensors whose shapes are all known. Whatever is too large, or is not known after all,
/// is `Declined`, and the region is then interpreted.
class SmallTensors {
 public:
  SmallTensors(llvm::Module& module, RegionData& data);

  llvm::IRBuilder<>& builder() { return b_; }
  llvm::Function* function() const { return function_; }
  llvm::Value* field(llvm::Type* type, size_t offset);
  llvm::Value* parameter(int64_t value);
  /// Leaves the function unless `holds`. The failure is put at the place of `op`, unless that is null.
  void require(llvm::Value* holds, llvm::Value* detail, const Operation* op, Failure failure);
  /// Counts vector instructions against the limit of one function, which bounds the time to compile it.
  void spend(int64_t instructions, DType dtype = DType::U8, int64_t lanes = 1);

  llvm::VectorType* vector_type(DType dtype, int64_t lanes);
  llvm::Value* cast(llvm::Value* vector, DType from, DType to);
  /// In f32, if it is of a half type.
  Held widened(const Held& x);
  Held constant(const Tensor& tensor);
  llvm::Value* vector_of(const Held& x);
  llvm::Value* memory_of(const Held& x);
  llvm::Value* allocate(DType dtype, int64_t count);
  llvm::Value* address(DType dtype, llvm::Value* memory, llvm::Value* offset);
  llvm::Value* load(DType dtype, int64_t lanes, llvm::Value* memory, llvm::Value* offset = nullptr);
  void store(llvm::Value* vector, llvm::Value* memory, llvm::Value* offset = nullptr);

  /// The elements of `vector` at `offset`, with these strides, over a shape.
  llvm::Value* pick(llvm::Value* vector, const Shape& shape, const Ints& strides, int64_t offset = 0);
  llvm::Value* broadcast(const Held& x, const Shape& shape);
  /// Element `index` of an integer tensor, as an i64.
  llvm::Value* integer(const Held& x, int64_t index);

 private:
  RegionData& data_;
  llvm::IRBuilder<> b_;
  llvm::Function* function_;
  int64_t spent_ = 0;
};

/// The offset of each element of a shape, in row-major order.
Ints offsets_over(const Shape& shape, const Ints& strides, int64_t offset = 0);

}  // namespace pirogue::jit
