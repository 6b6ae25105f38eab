#pragma once

#include <algorithm>
#include <functional>
#include <optional>

#include "dialects/expr/scalar.h"
#include "pir/program.h"

namespace pirogue::jit {

using expr::Scalar;
using Scalars = std::vector<Scalar>;
/// The mask of an access, or no value for a whole vector.
using ActiveLanes = std::optional<Scalar>;

/// Writes a microkernel in `expr`, on vectors of the target's width. Ops stay where they are written, so the author
/// decides what is live in an inner loop. An index may be a plain number.
class KernelBuilder {
 public:
  explicit KernelBuilder(Program& program);

  Builder& builder() { return b_; }
  int64_t lanes() const { return lanes_; }
  /// For a microkernel that needs so many lanes, even if a vector then takes several registers. Call it first.
  void require_lanes(int64_t count) { lanes_ = std::max(lanes_, count); }

  /// Declares the next buffer that the caller passes.
  Value* buffer(const std::string& name, DType dtype);
  /// So many vectors of f32, on the stack.
  Value* stack_vectors(int64_t count);
  /// Reads a field of the struct of sizes that the caller passes. None is negative.
  template <class Sizes>
  Scalar size(int64_t Sizes::* field) {
    const Sizes sizes{};
    return size_at(reinterpret_cast<const std::byte*>(&(sizes.*field)) - reinterpret_cast<const std::byte*>(&sizes));
  }

  Scalar index(Scalar number) const { return number.like(zero_); }
  Scalar splat(Scalar x);
  Scalar vector_of(double number, DType dtype = DType::F32);
  /// True in the first `count` lanes.
  Scalar mask(Scalar count);
  Scalar reduce(OpName with, Scalar vector);
  /// See `expr.dot`. `bytes` have a sign where the target's `byte_dot` says so.
  Scalar dot(Scalar sum, Scalar bytes, Scalar signed_bytes, bool pairs_fit, bool is_partial = false);
  Scalar shuffle(Scalar vector, const Ints& perm);
  /// Every lane of the result has the reduction of all.
  Scalar all_reduce(Scalar vector, Scalar (*combine)(Scalar, Scalar));
  /// True in the lanes whose number lacks that bit.
  Scalar lanes_without_bit(int64_t bit);
  /// Swaps the lanes whose numbers differ in that bit.
  Scalar exchange(Scalar vector, int64_t bit);
  /// Inlines a formula on scalars, for each lane. It may belong to another context.
  Scalar apply(const Block& formula, const Scalars& arguments);

  Scalar load(Value* buffer, Scalar at);
  void store(Value* buffer, Scalar at, Scalar value);
  /// A half type is widened to f32, and narrowed again when it is stored.
  Scalar load_vector(Value* buffer, Scalar at, const ActiveLanes& active = {});
  void store_vector(Value* buffer, Scalar at, Scalar vector, const ActiveLanes& active = {});
  /// Gives zeros, and reads nothing, where a pixel is in the padding.
  Scalar load_vector_if(Scalar is_inside, Value* buffer, Scalar at, const ActiveLanes& active);
  /// Prefetches each cache line of `count` elements.
  void prefetch(Value* buffer, Scalar at, int64_t count);

  /// Gives the carries of the last trip.
  Scalars fold(Scalar begin, Scalar end, int64_t step, const Scalars& initial,
               const std::function<Scalars(Scalar counter, Scalars carried)>& body);
  void loop(Scalar begin, Scalar end, int64_t step, const std::function<void(Scalar counter)>& body);
  Scalars branch(Scalar condition, const std::function<Scalars()>& then, const std::function<Scalars()>& otherwise);
  void when(Scalar condition, const std::function<void()>& then, const std::function<void()>& otherwise = [] {});
  /// Builds `body` twice: without a mask, for when `count` fills a vector, and with one.
  Scalars whole_or_masked(Scalar count, const std::function<Scalars(const ActiveLanes&)>& body);

 private:
  Scalar size_at(int64_t byte_offset);
  Scalar ramp(Scalar first);
  Scalars scalars_of(const Values& values);

  Program& program_;
  Builder b_;
  int64_t lanes_;
  Scalar zero_;
};

}  // namespace pirogue::jit
