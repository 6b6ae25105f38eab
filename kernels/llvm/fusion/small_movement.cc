// Ops that move the elements of small tensors, mostly as shuffles.

#include <algorithm>
#include <map>
#include <numeric>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/slice_range.h"
#include "dialects/tensor/tensor.h"
#include "kernels/llvm/fusion/small_ops.h"
#include "kernels/loop_nest.h"

namespace pirogue::jit {
namespace {

void transpose(const SmallOp& s) {
  const Ints strides = dense_strides(s.operands[0].shape());
  Ints permuted;
  for (const int64_t axis : s.op.attr(kPermAttr)) permuted.push_back(strides[axis]);
  s.results[0].vector = s.code.pick(s.code.vector_of(s.operands[0]), s.results[0].shape(), permuted);
}

void broadcast(const SmallOp& s) { s.results[0].vector = s.code.broadcast(s.operands[0], s.results[0].shape()); }

void iota(const SmallOp& s) {
  s.results[0].vector = s.builder().CreateStepVector(s.code.vector_type(DType::I64, s.results[0].size()));
}

void split(const SmallOp& s) {
  const Ints strides = dense_strides(s.operands[0].shape());
  llvm::Value* whole = s.code.vector_of(s.operands[0]);
  int64_t offset = 0;
  for (Held& part : s.results) {
    part.vector = s.code.pick(whole, part.shape(), strides, offset);
    offset += part.shape()[s.axis()] * strides[s.axis()];
  }
}

// Each part is spread to its places in a vector of the result's length, and blended in.
void concat(const SmallOp& s) {
  Held& whole = s.results[0];
  const Ints strides = dense_strides(whole.shape());
  whole.vector = llvm::PoisonValue::get(s.code.vector_type(whole.dtype(), whole.size()));
  int64_t offset = 0;
  for (const Held& part : s.operands) {
    std::vector<int> spread(whole.size(), 0), blend(whole.size());
    std::iota(blend.begin(), blend.end(), 0);
    int source = 0;
    for (const int64_t place : offsets_over(part.shape(), strides, offset)) {
      spread[place] = source++;
      blend[place] += static_cast<int>(whole.size());
    }
    s.code.spend(2, whole.dtype(), whole.size());
    whole.vector = s.builder().CreateShuffleVector(
        whole.vector, s.builder().CreateShuffleVector(s.code.vector_of(part), spread), blend);
    offset += part.shape()[s.axis()] * strides[s.axis()];
  }
}

/// The range that the op's last two operands select on its axis number `i`, which must be known.
std::pair<int64_t, int64_t> known_range(const SmallOp& s, size_t i, int64_t size) {
  const auto &starts = s.operands[s.operands.size() - 2].facts.elements, &ends = s.operands.back().facts.elements;
  if (!starts || !ends || !(*starts)[i].is_constant() || !(*ends)[i].is_constant()) {
    throw Declined("the bounds are not known");
  }
  const auto [first, count] = tensor::slice_range(size, (*starts)[i], (*ends)[i], s.op.attr(kStepsAttr)[i]);
  return {first.value(), count.value()};
}

void slice(const SmallOp& s) {
  const Held& x = s.operands[0];
  const Ints axes = tensor::distinct_axes(x.facts.type, s.op.attr(kAxesAttr));
  Ints strides = dense_strides(x.shape());
  int64_t offset = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    offset += known_range(s, i, x.shape()[axes[i]]).first * strides[axes[i]];
    strides[axes[i]] *= s.op.attr(kStepsAttr)[i];
  }
  s.results[0].vector = s.code.pick(s.code.vector_of(x), s.results[0].shape(), strides, offset);
}

// The size is a parameter, so that a loop over sequences of any length is compiled once.
llvm::Value* checked_place(const SmallOp& s, llvm::Value* index, int64_t size, bool negative_wraps) {
  llvm::IRBuilder<>& b = s.builder();
  llvm::Value *limit = s.code.parameter(size), *place = index;
  if (negative_wraps) place = b.CreateSelect(b.CreateIsNeg(index), b.CreateAdd(index, limit), index);
  s.code.spend(8);
  s.code.require(b.CreateICmpULT(place, limit), index, &s.op,
                 [=](int64_t found, const Limits&) { tensor::checked_index(found, size, negative_wraps); });
  return place;
}

void gather(const SmallOp& s) {
  llvm::IRBuilder<>& b = s.builder();
  const Held &x = s.operands[0], &indices = s.operands[1];
  const Shape shape = x.shape();
  const int64_t size = shape[s.axis()], inner = dense_strides(shape)[s.axis()],
                outer = element_count(std::span(shape).first(s.axis()));
  llvm::Value *source = s.code.memory_of(x), *result = s.code.allocate(x.dtype(), s.results[0].size());
  for (int64_t i = 0; i < indices.size(); ++i) {
    llvm::Value* place = checked_place(s, s.code.integer(indices, i), size, s.op.attr(kNegativeWrapsAttr));
    for (int64_t row = 0; row < outer; ++row) {
      llvm::Value* block = row == 0 ? place : b.CreateAdd(place, s.code.parameter(row * size));
      s.results[0].vector = s.code.load(x.dtype(), inner, source, b.CreateMul(block, b.getInt64(inner)));
      if (inner < s.results[0].size()) {
        s.code.store(s.results[0].vector, result, b.getInt64((row * indices.size() + i) * inner));
      }
    }
  }
  if (inner < s.results[0].size()) s.results[0].vector = s.code.load(x.dtype(), s.results[0].size(), result);
}

/// Stores `value` over a strided shape, in as long runs as there are.
void store_strided(SmallTensors& code, const Held& value, Shape shape, Ints strides, llvm::Value* start) {
  Shape padded = value.shape();
  while (padded.size() > shape.size() && padded.front() == 1) padded.erase(padded.begin());
  const auto fits = [](int64_t size, int64_t wanted) { return size == 1 || size == wanted; };
  if (padded.size() > shape.size() || !std::equal(padded.rbegin(), padded.rend(), shape.rbegin(), fits)) {
    throw Declined("the value does not fit");
  }
  llvm::Value* all = code.pick(code.vector_of(value), shape, broadcast_strides(padded, shape));
  int64_t run = 1, done = 0;
  for (; !shape.empty() && (strides.back() == run || shape.back() == 1); shape.pop_back(), strides.pop_back()) {
    run *= shape.back();
  }
  for (const int64_t offset : offsets_over(shape, strides)) {
    code.store(code.pick(all, {run}, {1}, done), start, code.builder().getInt64(offset));
    done += run;
  }
}

// A large tensor is the program's own by now, and is updated where it is.
void update_slice(const SmallOp& s) {
  llvm::IRBuilder<>& b = s.builder();
  const Held& x = s.operands[0];
  const Ints axes = tensor::distinct_axes(x.facts.type, s.op.attr(kAxesAttr));
  const Ints indexed = tensor::distinct_axes(x.facts.type, s.op.attr(kIndexedAttr));
  Shape shape = x.shape();
  Ints strides = dense_strides(shape);
  llvm::Value* memory = x.size() > kSmall ? x.memory : s.code.memory_of({x.facts, s.code.vector_of(x)});
  llvm::Value* start = memory;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = axes[i], stride = strides[axis];
    llvm::Value* first = nullptr;
    if (std::ranges::count(indexed, axis) > 0) {
      first = checked_place(s, s.code.integer(s.operands[2], static_cast<int64_t>(i)), shape[axis], true);
    } else {
      const auto [begin, count] = known_range(s, i, shape[axis]);
      first = b.getInt64(begin);
      shape[axis] = count;
      strides[axis] *= s.op.attr(kStepsAttr)[i];
    }
    start = s.code.address(x.dtype(), start, b.CreateMul(first, b.getInt64(stride)));
  }
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    if (std::ranges::count(indexed, axis) == 0) continue;
    shape.erase(shape.begin() + axis);
    strides.erase(strides.begin() + axis);
  }
  store_strided(s.code, s.operands[1], shape, strides, start);
  s.results[0].memory = memory;
  if (x.size() <= kSmall) s.results[0] = {s.results[0].facts, s.code.vector_of(s.results[0])};
}

void check(const SmallOp& s) {
  llvm::IRBuilder<>& b = s.builder();
  s.code.require(b.CreateAndReduce(b.CreateIsNotNull(s.code.vector_of(s.operands[1]))), b.getInt64(0), &s.op,
                 [message = s.op.attr(kMessageAttr)](int64_t, const Limits&) { throw Error(message); });
  s.results[0].vector = s.code.vector_of(s.operands[0]);
}

/// For ops whose elements inference has worked out.
void known_elements(const SmallOp& s) {
  const auto& elements = s.results[0].facts.elements;
  const auto values = elements ? constant_values(*elements) : std::nullopt;
  if (!values) throw Declined("a size is not known");
  s.results[0] = s.code.constant(Tensor::of_ints(s.results[0].dtype(), s.results[0].shape(), *values));
}

}  // namespace

SmallEmitter find_movement_emitter(std::string_view op) {
  static const std::map<std::string_view, SmallEmitter> kTable = {
      {tensor::kTransposeOp, transpose}, {tensor::kBroadcastOp, broadcast},
      {tensor::kIotaOp, iota},           {tensor::kSplitOp, split},
      {tensor::kConcatOp, concat},       {tensor::kSliceOp, slice},
      {tensor::kGatherOp, gather},       {tensor::kUpdateSliceOp, update_slice},
      {tensor::kCheckOp, check},         {tensor::kShapeOp, known_elements},
      {tensor::kSizesOp, known_elements}};
  return kTable.contains(op) ? kTable.at(op) : nullptr;
}

}  // namespace pirogue::jit
