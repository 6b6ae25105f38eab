#include "kernels/llvm/gemm/microkernel.h"

#include "kernels/llvm/jit/epilogue_emitter.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

/// So many rows that are left over take less time one by one than as a tile.
constexpr int64_t kMaxLoneRows = 2;
/// How far ahead the weights are fetched.
constexpr int64_t kStepsAhead = 16;

class ProductGenerator {
 public:
  ProductGenerator(const Tile& tile, const Epilogue& epilogue, llvm::Module& module)
      : tile_(tile),
        epilogue_(epilogue),
        b_(module.getContext()),
        function_(start_function(b_, module, b_.getVoidTy(), {b_.getPtrTy()})),
        sums_(b_.CreateAlloca(vector_, b_.getInt64(tile.rows * tile.vectors))) {}

  llvm::Function* generate() {
    emit_for(b_, b_.getInt64(0), size(offsetof(PanelProduct, left.count)), tile_.rows, [&](llvm::Value* first) {
      llvm::Value* count =
          b_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, b_.CreateSub(size(offsetof(PanelProduct, left.count)), first),
                                   b_.getInt64(tile_.rows));
      const auto as_tile = [&] {
        multiply(first, tile_.rows, sums_);
        return Carried();
      };
      const auto one_by_one = [&] {
        emit_for(b_, b_.getInt64(0), count, 1,
                 [&](llvm::Value* row) { multiply(b_.CreateAdd(first, row), 1, sums_of(row)); });
        return Carried();
      };
      emit_if(b_, b_.CreateICmpSGT(count, b_.getInt64(kMaxLoneRows)), as_tile, one_by_one);
      store(first, count);
    });
    b_.CreateRetVoid();
    return function_;
  }

 private:
  // Fields are read where they are needed, which leaves the registers to the innermost loop.
  llvm::Value* pointer(size_t field) { return load_field(b_, b_.getPtrTy(), function_->getArg(0), field); }
  llvm::Value* size(size_t field) { return load_field(b_, b_.getInt64Ty(), function_->getArg(0), field); }
  llvm::Value* entry(size_t table, llvm::Value* index) {
    return b_.CreateLoad(b_.getInt64Ty(), b_.CreateGEP(b_.getInt64Ty(), pointer(table), index));
  }
  llvm::Value* floats_at(llvm::Value* base, llvm::Value* index) { return b_.CreateGEP(b_.getFloatTy(), base, index); }
  llvm::Value* sums_of(llvm::Value* row) {
    return b_.CreateGEP(vector_, sums_, b_.CreateMul(row, b_.getInt64(tile_.vectors)));
  }

  void multiply(llvm::Value* first, int64_t count, llvm::Value* to) {
    Carried rows;
    for (int64_t i = 0; i < count; ++i) {
      llvm::Value* offset = entry(offsetof(PanelProduct, left.rows), b_.CreateAdd(first, b_.getInt64(i)));
      rows.push_back(floats_at(pointer(offsetof(PanelProduct, left.first)), offset));
    }
    // The sums, and then the place in the panel.
    Carried state(count * tile_.vectors, llvm::Constant::getNullValue(vector_));
    state.push_back(pointer(offsetof(PanelProduct, panel)));
    state = emit_for(b_, b_.getInt64(0), size(offsetof(PanelProduct, left.segment_count)), 1, state,
                     [&](llvm::Value* segment, const Carried& before) {
                       llvm::Value* begin = entry(offsetof(PanelProduct, left.segments), segment);
                       return emit_for(
                           b_, begin, b_.CreateAdd(begin, size(offsetof(PanelProduct, left.depth))), 1, before,
                           [&](llvm::Value* k, Carried sums) { return add_products(rows, k, std::move(sums)); });
                     });
    for (size_t i = 0; i + 1 < state.size(); ++i) b_.CreateStore(state[i], b_.CreateConstGEP1_64(vector_, to, i));
  }

  Carried add_products(const Carried& rows, llvm::Value* k, Carried state) {
    Carried weights;
    for (int64_t i = 0; i < tile_.vectors; ++i) {
      weights.push_back(b_.CreateLoad(vector_, b_.CreateConstGEP1_64(vector_, state.back(), i)));
    }
    state.back() = b_.CreateConstGEP1_64(vector_, state.back(), tile_.vectors);
    for (int64_t i = 0; i < width_; i += kCacheLine / sizeof(float)) {
      emit_prefetch(b_, b_.CreateConstGEP1_64(b_.getFloatTy(), state.back(), kStepsAhead * width_ + i));
    }
    auto sum = state.begin();
    for (llvm::Value* row : rows) {
      llvm::Value* x = b_.CreateVectorSplat(lanes_, b_.CreateLoad(b_.getFloatTy(), floats_at(row, k)));
      for (llvm::Value* weight : weights) {
        *sum = b_.CreateIntrinsic(vector_, llvm::Intrinsic::fmuladd, {x, weight, *sum});
        ++sum;
      }
    }
    return state;
  }

  /// Calls `body(row, offset)` with where each row of a tile begins in the target.
  void for_each_row(llvm::Value* first, llvm::Value* count,
                    const std::function<void(llvm::Value*, llvm::Value*)>& body) {
    llvm::Value* places = b_.CreateGEP(b_.getInt64Ty(), pointer(offsetof(PanelProduct, left.places)), first);
    llvm::Value* step = size(offsetof(PanelProduct, row_step));
    emit_for(b_, b_.getInt64(0), count, 1, [&](llvm::Value* row) {
      body(row, b_.CreateMul(b_.CreateLoad(b_.getInt64Ty(), b_.CreateGEP(b_.getInt64Ty(), places, row)), step));
    });
  }

  // The sums have been put on the stack, so that the epilogue has all the registers and its code stands for one row
  // alone.
  void store(llvm::Value* first, llvm::Value* count) {
    EpilogueEmitter epilogue(
        b_, epilogue_, b_.CreateConstGEP1_64(b_.getInt8Ty(), function_->getArg(0), offsetof(PanelProduct, target)));
    llvm::Value *columns = size(offsetof(PanelProduct, columns)),
                *parameters = pointer(offsetof(PanelProduct, parameters));
    const auto store_vector = [&](llvm::Value* row, llvm::Value* offset, llvm::Value* column, llvm::Value* mask) {
      epilogue.load_parameters(parameters, column);
      epilogue.store(b_.CreateLoad(vector_, floats_at(sums_of(row), column)), b_.CreateAdd(offset, column), mask);
    };
    const auto whole_panel = [&] {
      llvm::Value* ahead = size(offsetof(PanelProduct, ahead));
      for_each_row(first, count, [&](llvm::Value* row, llvm::Value* offset) {
        epilogue.prefetch(b_.CreateAdd(offset, ahead), width_);
        for (int64_t i = 0; i < tile_.vectors; ++i) store_vector(row, offset, b_.getInt64(i * lanes_), nullptr);
      });
      return Carried();
    };
    const auto part_of_panel = [&] {
      emit_for(b_, b_.getInt64(0), columns, lanes_, [&](llvm::Value* column) {
        emit_whole_or_masked(b_, b_.CreateSub(columns, column), [&](llvm::Value* mask) {
          for_each_row(first, count,
                       [&](llvm::Value* row, llvm::Value* offset) { store_vector(row, offset, column, mask); });
        });
      });
      return Carried();
    };
    emit_if(b_, b_.CreateICmpEQ(columns, b_.getInt64(width_)), whole_panel, part_of_panel);
  }

  Tile tile_;
  const Epilogue& epilogue_;
  unsigned lanes_ = float_lanes();
  int64_t width_ = tile_.vectors * lanes_;
  llvm::IRBuilder<> b_;
  llvm::Type* vector_ = llvm::FixedVectorType::get(b_.getFloatTy(), lanes_);
  llvm::Function* function_;
  llvm::Value* sums_;
};

}  // namespace

llvm::Function* generate_product(const Tile& tile, const Epilogue& epilogue, llvm::Module& module) {
  return ProductGenerator(tile, epilogue, module).generate();
}

}  // namespace pirogue::jit
