// The polynomials are taken at 0, p, -p, q, -q and infinity. Points that lie evenly about 1 lose fewer digits than 1
// and 2.

#include "kernels/llvm/conv/winograd_generator.h"

#include "kernels/llvm/jit/epilogue_emitter.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

// Their products are exact in f32.
constexpr double kP = 0.625, kQ = 1.5;

class Arithmetic {
 public:
  explicit Arithmetic(llvm::IRBuilder<>& b) : b_(b) {}

  /// Six pixels in a line, to the six values that meet the taps.
  Carried spread(const Carried& d) {
    Carried out = {plus(plus(d[4], d[2], -kP * kP - kQ * kQ), d[0], kP * kP * kQ * kQ)};
    for (const auto& [own, other] : {std::pair{kP, kQ}, {kQ, kP}}) {
      llvm::Value *even = plus(d[4], d[2], -other * other), *odd = plus(d[3], d[1], -other * other);
      out.insert(out.end(), {plus(even, odd, own), plus(even, odd, -own)});
    }
    out.push_back(plus(plus(d[5], d[3], -kP * kP - kQ * kQ), d[1], kP * kP * kQ * kQ));
    return out;
  }

  /// Six products, to four results.
  Carried gather(const Carried& m) {
    llvm::Value *p_even = b_.CreateFAdd(m[1], m[2]), *p_odd = b_.CreateFSub(m[1], m[2]);
    llvm::Value *q_even = b_.CreateFAdd(m[3], m[4]), *q_odd = b_.CreateFSub(m[3], m[4]);
    return {b_.CreateFAdd(b_.CreateFAdd(m[0], p_even), q_even), plus(times(p_odd, kP), q_odd, kQ),
            plus(times(p_even, kP * kP), q_even, kQ * kQ), plus(plus(m[5], p_odd, kP * kP * kP), q_odd, kQ * kQ * kQ)};
  }

 private:
  llvm::Value* times(llvm::Value* x, double factor) {
    return b_.CreateFMul(x, llvm::ConstantFP::get(x->getType(), factor));
  }
  llvm::Value* plus(llvm::Value* sum, llvm::Value* x, double factor) {
    return b_.CreateIntrinsic(x->getType(), llvm::Intrinsic::fmuladd,
                              {x, llvm::ConstantFP::get(x->getType(), factor), sum});
  }

  llvm::IRBuilder<>& b_;
};

/// What both transforms are written with. Between their two passes, vectors wait on the stack.
class Transform {
 public:
  Transform(llvm::Module& module, llvm::Type* result)
      : b(module.getContext()), function(start_function(b, module, result, {b.getPtrTy()})) {}

  llvm::Value* field(size_t offset) { return b.CreateConstGEP1_64(b.getInt8Ty(), function->getArg(0), offset); }
  llvm::Value* pointer(size_t offset) { return b.CreateLoad(b.getPtrTy(), field(offset)); }
  llvm::Value* size(size_t offset) { return b.CreateLoad(b.getInt64Ty(), field(offset)); }
  llvm::Value* place(llvm::Value* index, int64_t scale, int64_t shift) {
    return b.CreateAdd(b.CreateMul(index, b.getInt64(scale)), b.getInt64(shift));
  }

  /// For each of 6 columns, puts what `transform` makes of the vectors that `read` gives for it on the stack. `look`
  /// sees those vectors first.
  void down_columns(const std::function<llvm::Value*(llvm::Value* place)>& read,
                    Carried (Arithmetic::*transform)(const Carried&),
                    const std::function<void(const Carried&)>& look = {}) {
    emit_for(b, b.getInt64(0), b.getInt64(kWindowSide), 1, [&](llvm::Value* x) {
      Carried column;
      for (int64_t y = 0; y < kWindowSide; ++y) column.push_back(read(place(x, 1, y * kWindowSide)));
      if (look) look(column);
      column = (arithmetic.*transform)(column);
      for (int64_t y = 0; y < std::ssize(column); ++y) {
        b.CreateStore(column[y], b.CreateGEP(vector, stack_, place(x, 1, y * kWindowSide)));
      }
    });
  }

  Carried line(llvm::Value* y) {
    Carried values;
    for (int64_t x = 0; x < kWindowSide; ++x) {
      values.push_back(b.CreateLoad(vector, b.CreateGEP(vector, stack_, place(y, kWindowSide, x))));
    }
    return values;
  }

  llvm::IRBuilder<> b;
  llvm::Function* function;
  Arithmetic arithmetic{b};
  llvm::Type* vector = llvm::FixedVectorType::get(b.getFloatTy(), float_lanes());

 private:
  llvm::Value* stack_ = b.CreateAlloca(vector, b.getInt64(kWindowArea));
};

/// The largest magnitude in each lane of some vectors, as bits, in which NaN is above infinity.
class Peak {
 public:
  explicit Peak(llvm::IRBuilder<>& b) : b_(b), bits_(b.CreateAlloca(type_)) {
    b.CreateStore(llvm::Constant::getNullValue(type_), bits_);
  }

  void include(const Carried& vectors) {
    llvm::Value* most = nullptr;
    const auto raise = [&](llvm::Value* bits) {
      most = most ? b_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, most, bits) : bits;
    };
    for (llvm::Value* x : vectors) raise(b_.CreateAnd(b_.CreateBitCast(x, type_), INT32_MAX));
    raise(b_.CreateLoad(type_, bits_));
    b_.CreateStore(most, bits_);
  }

  llvm::Value* by_lane() { return b_.CreateLoad(type_->getWithNewType(b_.getFloatTy()), bits_); }
  llvm::Value* overall() {
    return b_.CreateBitCast(b_.CreateIntMaxReduce(b_.CreateLoad(type_, bits_), true), b_.getFloatTy());
  }

 private:
  llvm::IRBuilder<>& b_;
  llvm::Type* type_ = llvm::FixedVectorType::get(b_.getInt32Ty(), float_lanes());
  llvm::Value* bits_;
};

llvm::Value* is_balanced(llvm::IRBuilder<>& b, Peak& window, std::span<Peak> witnesses, llvm::Value* most) {
  llvm::Value *largest = window.overall(), *holds = b.CreateFCmpOLE(largest, most);
  for (Peak& witness : witnesses) {
    llvm::Value *own = witness.by_lane(),
                *reach = b.CreateFMul(own, llvm::ConstantFP::get(own->getType(), kMaxImbalance));
    holds = b.CreateAnd(holds, b.CreateOrReduce(b.CreateFCmpOGE(reach, b.CreateVectorSplat(float_lanes(), largest))));
  }
  return holds;
}

}  // namespace

std::array<double, kWindowSide> transform_taps(double a, double b, double c) {
  const auto at = [&](double own, double other) {
    return (a + (b + c * own) * own) / (2 * own * own * (own * own - other * other));
  };
  return {a / (kP * kP * kQ * kQ), at(kP, kQ), at(-kP, kQ), at(kQ, kP), at(-kQ, kP), c};
}

llvm::Function* generate_window_transform(DType dtype, llvm::Module& module) {
  Transform t(module, llvm::Type::getInt8Ty(module.getContext()));
  llvm::IRBuilder<>& b = t.b;
  Peak window(b);
  std::array witnesses = {Peak(b), Peak(b), Peak(b), Peak(b)};
  FormulaEmitter emitter(b, float_lanes());
  llvm::Value *channels = t.size(offsetof(WindowTransform, channels)),
              *step = t.size(offsetof(WindowTransform, to_step));
  llvm::Value* to = t.pointer(offsetof(WindowTransform, to));
  emit_for(b, b.getInt64(0), channels, float_lanes(), [&](llvm::Value* channel) {
    emit_whole_or_masked(b, b.CreateSub(channels, channel), [&](llvm::Value* mask) {
      const auto load = [&](size_t table, llvm::Value* place) {
        llvm::Value* pixel = b.CreateLoad(b.getPtrTy(), b.CreateGEP(b.getPtrTy(), t.field(table), place));
        llvm::Value* stored =
            emit_load(b, emitter.type(dtype), b.CreateGEP(emitter.element_type(dtype), pixel, channel), mask);
        return emitter.emit_cast(stored, dtype, DType::F32);
      };
      t.down_columns([&](llvm::Value* place) { return load(offsetof(WindowTransform, pixels), place); },
                     &Arithmetic::spread, [&](const Carried& column) { window.include(column); });
      for (size_t i = 0; i < witnesses.size(); ++i) {
        witnesses[i].include({load(offsetof(WindowTransform, witnesses), b.getInt64(i))});
      }
    });
    emit_for(b, b.getInt64(0), b.getInt64(kWindowSide), 1, [&](llvm::Value* y) {
      const Carried values = t.arithmetic.spread(t.line(y));
      for (int64_t x = 0; x < kWindowSide; ++x) {
        b.CreateStore(values[x], b.CreateGEP(b.getFloatTy(), to,
                                             b.CreateAdd(b.CreateMul(t.place(y, kWindowSide, x), step), channel)));
      }
    });
  });
  llvm::Value* most = b.CreateLoad(b.getFloatTy(), t.field(offsetof(WindowTransform, most)));
  b.CreateRet(b.CreateZExt(is_balanced(b, window, witnesses, most), b.getInt8Ty()));
  return t.function;
}

llvm::Function* generate_patch_transform(const Epilogue& epilogue, llvm::Module& module) {
  Transform t(module, llvm::Type::getVoidTy(module.getContext()));
  llvm::IRBuilder<>& b = t.b;
  llvm::Value* results = b.CreateAlloca(t.vector, b.getInt64(kPatchSide));
  EpilogueEmitter emitter(b, epilogue, t.field(offsetof(PatchTransform, target)));
  llvm::Value *channels = t.size(offsetof(PatchTransform, channels)),
              *step = t.size(offsetof(PatchTransform, from_step));
  llvm::Value* from = t.pointer(offsetof(PatchTransform, from));
  emit_for(b, b.getInt64(0), channels, float_lanes(), [&](llvm::Value* channel) {
    const auto read = [&](llvm::Value* place) {
      return b.CreateLoad(t.vector, b.CreateGEP(b.getFloatTy(), from, b.CreateAdd(b.CreateMul(place, step), channel)));
    };
    t.down_columns(read, &Arithmetic::gather);
    emitter.load_parameters(t.pointer(offsetof(PatchTransform, parameters)), channel);
    emit_for(b, b.getInt64(0), t.size(offsetof(PatchTransform, height)), 1, [&](llvm::Value* y) {
      const Carried values = t.arithmetic.gather(t.line(y));
      for (int64_t x = 0; x < kPatchSide; ++x) b.CreateStore(values[x], b.CreateConstGEP1_64(t.vector, results, x));
      llvm::Value* first = b.CreateAdd(b.CreateMul(y, t.size(offsetof(PatchTransform, line_step))), channel);
      emit_whole_or_masked(b, b.CreateSub(channels, channel), [&](llvm::Value* mask) {
        emit_for(b, b.getInt64(0), t.size(offsetof(PatchTransform, width)), 1, [&](llvm::Value* x) {
          emitter.store(b.CreateLoad(t.vector, b.CreateGEP(t.vector, results, x)),
                        b.CreateAdd(first, b.CreateMul(x, channels)), mask);
        });
      });
    });
  });
  b.CreateRetVoid();
  return t.function;
}

}  // namespace pirogue::jit
