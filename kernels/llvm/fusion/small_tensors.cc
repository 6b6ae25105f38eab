#include "kernels/llvm/fusion/small_tensors.h"

#include <llvm/IR/MDBuilder.h>

#include "kernels/llvm/jit/loops.h"
#include "kernels/loop_nest.h"
#include "pir/inference.h"

namespace pirogue::jit {
namespace {

constexpr int64_t kMaxInstructions = 4096;
constexpr int64_t kRegisterBytes = 64;

}  // namespace

Shape Held::shape() const { return Signature{{facts}}.input_shape(0); }

Ints offsets_over(const Shape& shape, const Ints& strides, int64_t offset) {
  if (element_count(shape) > kSmall) throw Declined("too large");
  Ints offsets = {offset};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Ints finer;
    for (const int64_t start : offsets) {
      for (int64_t i = 0; i < shape[axis]; ++i) finer.push_back(start + i * strides[axis]);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

SmallTensors::SmallTensors(llvm::Module& module, RegionData& data)
    : data_(data), b_(module.getContext()), function_(start_function(b_, module, b_.getInt64Ty(), {b_.getPtrTy()})) {}

llvm::Value* SmallTensors::field(llvm::Type* type, size_t offset) {
  return load_field(b_, type, function_->getArg(0), offset);
}

llvm::Value* SmallTensors::parameter(int64_t value) {
  data_.parameters.push_back(value);
  return load_field(b_, b_.getInt64Ty(), field(b_.getPtrTy(), offsetof(RegionCall, parameters)),
                    (data_.parameters.size() - 1) * sizeof value);
}

void SmallTensors::require(llvm::Value* holds, llvm::Value* detail, const Operation* op, Failure failure) {
  data_.failures.emplace_back([op, failure = std::move(failure)](int64_t number, const Limits& limits) {
    if (!op) return failure(number, limits);
    const bool is_in_kernel = op->parent() && op->parent()->has(Trait::Sealed);
    with_location((is_in_kernel ? op->parent() : op)->describe(), [&] { failure(number, limits); });
  });
  llvm::BasicBlock *failed = new_block(b_), *passed = new_block(b_);
  b_.CreateCondBr(holds, passed, failed, llvm::MDBuilder(b_.getContext()).createLikelyBranchWeights());
  b_.SetInsertPoint(failed);
  b_.CreateStore(detail, b_.CreateConstGEP1_64(b_.getInt8Ty(), function_->getArg(0), offsetof(RegionCall, detail)));
  b_.CreateRet(b_.getInt64(data_.failures.size()));
  b_.SetInsertPoint(passed);
}

void SmallTensors::spend(int64_t instructions, DType dtype, int64_t lanes) {
  spent_ += instructions * ((lanes * static_cast<int64_t>(size_of(dtype)) + kRegisterBytes - 1) / kRegisterBytes);
  if (spent_ > kMaxInstructions) throw Declined("too long");
}

llvm::VectorType* SmallTensors::vector_type(DType dtype, int64_t lanes) {
  if (lanes < 1 || lanes > kSmall) throw Declined("empty, or too large");
  return llvm::cast<llvm::VectorType>(FormulaEmitter(b_, lanes).type(dtype));
}

llvm::Value* SmallTensors::cast(llvm::Value* vector, DType from, DType to) {
  const unsigned lanes = llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements();
  if (from != to) spend(2, to, lanes);
  return FormulaEmitter(b_, lanes).emit_cast(vector, from, to);
}

Held SmallTensors::widened(const Held& x) {
  if (!is_half(x.dtype())) return x;
  return {{x.facts.type.with_dtype(DType::F32)}, cast(vector_of(x), x.dtype(), DType::F32)};
}

Held SmallTensors::constant(const Tensor& tensor) {
  if (tensor.size() > kSmall) {
    return {facts_of(tensor), nullptr,
            b_.CreateIntToPtr(parameter(reinterpret_cast<int64_t>(tensor.data())), b_.getPtrTy())};
  }
  return {facts_of(tensor),
          llvm::ConstantDataVector::getRaw(tensor.bytes(), tensor.size(),
                                           vector_type(tensor.dtype(), tensor.size())->getElementType())};
}

llvm::Value* SmallTensors::vector_of(const Held& x) {
  return x.vector ? x.vector : load(x.dtype(), x.size(), x.memory);
}

llvm::Value* SmallTensors::memory_of(const Held& x) {
  if (x.memory) return x.memory;
  llvm::Value* memory = allocate(x.dtype(), x.size());
  store(x.vector, memory);
  return memory;
}

llvm::Value* SmallTensors::allocate(DType dtype, int64_t count) {
  llvm::BasicBlock& entry = function_->getEntryBlock();
  llvm::AllocaInst* memory = llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(vector_type(dtype, count));
  memory->setAlignment(llvm::Align(kRegisterBytes));
  return memory;
}

llvm::Value* SmallTensors::address(DType dtype, llvm::Value* memory, llvm::Value* offset) {
  return offset ? b_.CreateGEP(vector_type(dtype, 1)->getElementType(), memory, offset) : memory;
}

llvm::Value* SmallTensors::load(DType dtype, int64_t lanes, llvm::Value* memory, llvm::Value* offset) {
  spend(1, dtype, lanes);
  return b_.CreateAlignedLoad(vector_type(dtype, lanes), address(dtype, memory, offset), llvm::Align(1));
}

void SmallTensors::store(llvm::Value* vector, llvm::Value* memory, llvm::Value* offset) {
  b_.CreateAlignedStore(vector, offset ? b_.CreateGEP(vector->getType()->getScalarType(), memory, offset) : memory,
                        llvm::Align(1));
}

llvm::Value* SmallTensors::pick(llvm::Value* vector, const Shape& shape, const Ints& strides, int64_t offset) {
  const Ints places = offsets_over(shape, strides, offset);
  if (places.empty()) throw Declined("empty");
  spend(1, DType::F32, std::ssize(places));
  return b_.CreateShuffleVector(vector, std::vector<int>(places.begin(), places.end()));
}

llvm::Value* SmallTensors::broadcast(const Held& x, const Shape& shape) {
  return x.size() == element_count(shape) ? vector_of(x)
                                          : pick(vector_of(x), shape, broadcast_strides(x.shape(), shape));
}

llvm::Value* SmallTensors::integer(const Held& x, int64_t index) {
  return b_.CreateIntCast(b_.CreateExtractElement(vector_of(x), index), b_.getInt64Ty(), is_signed(x.dtype()));
}

}  // namespace pirogue::jit
