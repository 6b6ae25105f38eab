#include "kernels/llvm/conv/depthwise_generator.h"

#include "kernels/llvm/jit/formula_emitter.h"
#include "kernels/llvm/jit/loops.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

using Strip = DepthwiseStrip;

class DepthwiseGenerator {
 public:
  DepthwiseGenerator(const DepthwiseKind& kind, const Block& epilogue, llvm::Module& module)
      : dtype_(kind.image_dtype),
        result_dtype_(kind.result_dtype),
        overlaps_(kind.overlaps),
        kernel_width_(kind.kernel_width),
        stride_x_(kind.stride_x),
        epilogue_(epilogue),
        b_(module.getContext()),
        emitter_(b_, lanes_),
        function_(start_function(b_, module, b_.getVoidTy(), {b_.getPtrTy()})) {}

  // Rows are the inner loop, so that the lines that neighbouring windows share are still in the first cache.
  llvm::Function* generate() {
    allow_fused_multiply_adds(b_);
    llvm::Value* begins_inside = is_inside(0);
    is_interior_ = b_.CreateAnd(begins_inside, is_inside(span_ - 1));
    llvm::Value* taps = b_.CreateMul(kernel_height_, b_.getInt64(kernel_width_));
    llvm::Value* packed_step = b_.CreateAdd(taps, b_.getInt64(epilogue_.arguments().size() - 1));
    emit_for(b_, b_.getInt64(0), channels_, lanes_, [&](llvm::Value* channel) {
      llvm::Value* weights = weight_at(pointer(offsetof(Strip, packed)), channel, packed_step);
      if (overlaps_) {
        channel =
            b_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, channel, b_.CreateSub(channels_, b_.getInt64(lanes_)));
      } else {
        mask_ = first_lanes(b_, lanes_, channels_);
      }
      llvm::Value *image = at(dtype_, pointer(offsetof(Strip, image)), channel),
                  *result = at(result_dtype_, pointer(offsetof(Strip, result)), channel);
      emit_for(b_, b_.getInt64(0), size(offsetof(Strip, rows)), 1, [&](llvm::Value* row) {
        llvm::Value* y = b_.CreateAdd(size(offsetof(Strip, y)), b_.CreateMul(row, size(offsetof(Strip, stride_y))));
        store_tile(sum_windows(image, weights, y), weight_at(weights, taps, b_.getInt64(lanes_)),
                   at(result_dtype_, result, row, size(offsetof(Strip, result_row_step))));
      });
    });
    b_.CreateRetVoid();
    return function_;
  }

 private:
  llvm::Value* pointer(size_t field) { return load_field(b_, b_.getPtrTy(), function_->getArg(0), field); }
  llvm::Value* size(size_t field) { return load_field(b_, b_.getInt64Ty(), function_->getArg(0), field); }

  llvm::Value* at(DType dtype, llvm::Value* base, llvm::Value* index, llvm::Value* step = nullptr) {
    return b_.CreateGEP(emitter_.element_type(dtype), base, step ? b_.CreateMul(index, step) : index);
  }
  llvm::Value* weight_at(llvm::Value* base, llvm::Value* index, llvm::Value* step) {
    return b_.CreateGEP(b_.getFloatTy(), base, b_.CreateMul(index, step));
  }

  llvm::Value* packed_vector(llvm::Value* base, int64_t index) {
    return b_.CreateLoad(vector_, b_.CreateConstGEP1_64(vector_, base, index));
  }

  llvm::Value* is_inside(int64_t dx) { return b_.CreateICmpULT(b_.CreateAdd(x_, b_.getInt64(dx)), image_width_); }

  Carried sum_windows(llvm::Value* image, llvm::Value* weights, llvm::Value* y) {
    namespace id = llvm::Intrinsic;
    llvm::Value* first = b_.CreateBinaryIntrinsic(id::smax, b_.CreateNeg(y), b_.getInt64(0));
    llvm::Value* last =
        b_.CreateBinaryIntrinsic(id::smin, b_.CreateSub(size(offsetof(Strip, image_height)), y), kernel_height_);
    const Carried zeros(kDepthwiseTileWidth, llvm::Constant::getNullValue(vector_));
    const auto sum_lines = [&](bool meets_edge) {
      return emit_for(b_, first, last, 1, zeros, [&](llvm::Value* tap_row, Carried sums) {
        llvm::Value* pixel = b_.CreateAdd(b_.CreateMul(b_.CreateAdd(y, tap_row), image_width_), x_);
        add_line(at(dtype_, image, pixel, channels_), weight_at(weights, tap_row, b_.getInt64(kernel_width_ * lanes_)),
                 meets_edge, sums);
        return sums;
      });
    };
    return emit_if(b_, is_interior_, [&] { return sum_lines(false); }, [&] { return sum_lines(true); });
  }

  /// Loads each pixel of a line once, and adds it to every window that holds it.
  void add_line(llvm::Value* pixel, llvm::Value* weights, bool meets_edge, Carried& sums) {
    Carried taps;
    for (int64_t tap = 0; tap < kernel_width_; ++tap) taps.push_back(packed_vector(weights, tap));
    for (int64_t dx = 0; dx < span_; ++dx) {
      llvm::Value* address = meets_edge ? b_.CreateSelect(is_inside(dx), pixel, zeros_) : pixel;
      llvm::Value* stored = emit_load(b_, emitter_.type(dtype_), address, mask_);
      llvm::Value* value = emitter_.emit_cast(stored, dtype_, DType::F32);
      for (int64_t column = 0; column < kDepthwiseTileWidth; ++column) {
        const int64_t tap = dx - column * stride_x_;
        if (tap < 0 || tap >= kernel_width_) continue;
        sums[column] = b_.CreateIntrinsic(vector_, llvm::Intrinsic::fmuladd, {value, taps[tap], sums[column]});
      }
      pixel = at(dtype_, pixel, channels_);
    }
  }

  void store_tile(const Carried& sums, llvm::Value* parameters, llvm::Value* result) {
    Carried arguments(1);
    while (arguments.size() < epilogue_.arguments().size()) {
      arguments.push_back(packed_vector(parameters, std::ssize(arguments) - 1));
    }
    llvm::BasicBlock* done = new_block(b_);
    for (int64_t column = 0; column < kDepthwiseTileWidth; ++column) {
      arguments[0] = sums[column];
      emit_store(b_, emitter_.emit_cast(emitter_.emit(epilogue_, arguments), DType::F32, result_dtype_), result, mask_);
      result = at(result_dtype_, result, channels_);
      llvm::BasicBlock* next = new_block(b_);
      b_.CreateCondBr(b_.CreateICmpEQ(columns_, b_.getInt64(column + 1)), done, next);
      b_.SetInsertPoint(next);
    }
    b_.CreateBr(done);
    b_.SetInsertPoint(done);
  }

  DType dtype_, result_dtype_;
  bool overlaps_;
  int64_t kernel_width_, stride_x_;
  /// The pixels of a line that a tile reads.
  int64_t span_ = (kDepthwiseTileWidth - 1) * stride_x_ + kernel_width_;
  const Block& epilogue_;
  unsigned lanes_ = float_lanes();
  llvm::IRBuilder<> b_;
  FormulaEmitter emitter_;
  llvm::Function* function_;
  llvm::Type* vector_ = emitter_.type(DType::F32);
  llvm::Value* zeros_ = pointer(offsetof(Strip, zeros));
  llvm::Value* channels_ = size(offsetof(Strip, channels));
  llvm::Value* image_width_ = size(offsetof(Strip, image_width));
  llvm::Value* kernel_height_ = size(offsetof(Strip, kernel_height));
  llvm::Value* x_ = size(offsetof(Strip, x));
  llvm::Value* columns_ = size(offsetof(Strip, columns));
  llvm::Value* is_interior_ = nullptr;
  llvm::Value* mask_ = nullptr;
};

}  // namespace

llvm::Function* generate_depthwise(const DepthwiseKind& kind, const Block& epilogue, llvm::Module& module) {
  return DepthwiseGenerator(kind, epilogue, module).generate();
}

}  // namespace pirogue::jit
