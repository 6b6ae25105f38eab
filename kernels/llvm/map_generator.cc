#include "kernels/llvm/map_generator.h"

#include <llvm/IR/Module.h>

#include "kernels/llvm/formula_emitter.h"
#include "kernels/llvm/jit.h"
#include "kernels/llvm/loops.h"

namespace pirogue::jit {
namespace {

unsigned lanes_for(const Block& formula) {
  size_t widest = size_of(DType::F32);
  for (const Operation& op : formula) {
    for (const Value* operand : op.operands()) widest = std::max(widest, size_of(operand->dtype()));
  }
  return vector_bits() / (8 * widest);
}

class MapGenerator {
 public:
  MapGenerator(const Block& formula, llvm::Module& module, unsigned lanes)
      : formula_(formula),
        lanes_(lanes),
        b_(module.getContext()),
        emitter_(b_, lanes),
        function_(start_function(b_, module, b_.getVoidTy(),
                                 {b_.getPtrTy(), b_.getPtrTy(), b_.getInt64Ty(), b_.getInt64Ty()})) {}

  llvm::Function* generate() {
    llvm::Value *result = function_->getArg(1), *rows = function_->getArg(2), *columns = function_->getArg(3);
    for (const Value* argument : formula_.arguments()) load_input(*argument);
    llvm::Value* ragged = b_.CreateURem(columns, b_.getInt64(lanes_));
    llvm::Value *whole = b_.CreateSub(columns, ragged), *mask = first_lanes(b_, lanes_, ragged);

    emit_for(b_, b_.getInt64(0), rows, 1, [&](llvm::Value* row) {
      for (Input& input : inputs_) enter_row(input, row);
      llvm::Value* out = b_.CreateGEP(emitter_.element_type(result_dtype()), result, b_.CreateMul(row, columns));
      emit_for(b_, b_.getInt64(0), whole, lanes_, [&](llvm::Value* column) { emit_vector(out, column, nullptr); });
      emit_if(b_, b_.CreateIsNotNull(ragged), [&] { emit_vector(out, whole, mask); });
    });
    b_.CreateRetVoid();
    return function_;
  }

 private:
  struct Input {
    DType dtype;
    llvm::Value *data, *row_bytes, *column_step;
    llvm::Value* repeated;  // room for one vector
    llvm::Value* row = nullptr;
  };

  DType result_dtype() const { return formula_.terminator().operand(0)->dtype(); }

  void load_input(const Value& argument) {
    const auto field = [&](llvm::Type* type, size_t offset) {
      return load_field(b_, type, function_->getArg(0), argument.index() * sizeof(MapInput) + offset);
    };
    inputs_.push_back({argument.dtype(), field(b_.getPtrTy(), offsetof(MapInput, data)),
                       field(b_.getInt64Ty(), offsetof(MapInput, row_bytes)),
                       field(b_.getInt64Ty(), offsetof(MapInput, column_step)),
                       b_.CreateAlloca(emitter_.vector_type(argument.dtype()))});
  }

  // A repeated element is spread over a vector on the stack, so that the inner loop only ever loads vectors.
  void enter_row(Input& input, llvm::Value* row) {
    llvm::Value* start = b_.CreateGEP(b_.getInt8Ty(), input.data, b_.CreateMul(row, input.row_bytes));
    b_.CreateStore(b_.CreateVectorSplat(lanes_, b_.CreateLoad(emitter_.element_type(input.dtype), start)),
                   input.repeated);
    input.row = b_.CreateSelect(b_.CreateIsNull(input.column_step), input.repeated, start);
  }

  void emit_vector(llvm::Value* out, llvm::Value* column, llvm::Value* mask) {
    const llvm::Align unaligned(1);
    std::vector<llvm::Value*> arguments;
    for (const Input& input : inputs_) {
      llvm::Type* type = emitter_.vector_type(input.dtype);
      llvm::Value* address = b_.CreateGEP(type->getScalarType(), input.row, b_.CreateMul(column, input.column_step));
      arguments.push_back(mask ? static_cast<llvm::Value*>(b_.CreateMaskedLoad(type, address, unaligned, mask,
                                                                               llvm::Constant::getNullValue(type)))
                               : b_.CreateAlignedLoad(type, address, unaligned));
    }
    llvm::Value* value = emitter_.emit(formula_, arguments);
    llvm::Value* address = b_.CreateGEP(emitter_.element_type(result_dtype()), out, column);
    if (mask) {
      b_.CreateMaskedStore(value, address, unaligned, mask);
    } else {
      b_.CreateAlignedStore(value, address, unaligned);
    }
  }

  const Block& formula_;
  unsigned lanes_;
  llvm::IRBuilder<> b_;
  FormulaEmitter emitter_;
  llvm::Function* function_;
  std::vector<Input> inputs_;
};

}  // namespace

llvm::Function* generate_map(const Block& formula, llvm::Module& module) {
  return MapGenerator(formula, module, lanes_for(formula)).generate();
}

}  // namespace pirogue::jit
