#pragma once

#include "pir/operation.h"

namespace pirogue {

/// The base of a typed view: a pointer to an op, or null, that names the op's operands and attributes. `View::kRoot`
/// is the op's name, or a trait.
///
///   if (const auto matmul = MatmulOp::producer_of(value)) return matmul.transpose_right();
template <class View>
class OpView {  // NOLINT(bugprone-crtp-constructor-accessibility): a view is an aggregate
 public:
  /// Null if `op` is null, or is another op.
  static View dyn_cast(const Operation* op) {
    View view;
    if (op && op->def().matches(View::kRoot)) view.op_ = op;
    return view;
  }
  /// Fails on another op.
  static View cast(const Operation& op) {
    const View view = dyn_cast(&op);
    if (!view) fail("did not expect {}", op.name());
    return view;
  }
  static View producer_of(const Value* value) { return dyn_cast(value->producer()); }

  explicit operator bool() const { return op_ != nullptr; }
  const Operation& operator*() const { return *op_; }
  const Operation* operator->() const { return op_; }
  Value* result(size_t index = 0) const { return op_->result(index); }

 protected:
  Value* operand(size_t index) const { return op_->operand(index); }
  template <class T>
  decltype(auto) attr(AttrKey<T> key) const {
    return op_->attr(key);
  }

 private:
  const Operation* op_ = nullptr;
};

/// `cf.while`, or any other op with `Trait::Loop`. Carry `i` is also result `i`.
struct LoopOp : OpView<LoopOp> {
  static constexpr Trait kRoot = Trait::Loop;

  Block& body() const { return (*this)->region(); }
  const Values& carries() const { return body().arguments(); }
  /// Whether the first trip runs, and what the carries hold on it.
  Value* initial_condition() const { return operand(0); }
  Value* initial(size_t i) const { return operand(i + 1); }
  Values initial_values() const { return {(*this)->operands().begin() + 1, (*this)->operands().end()}; }
  /// The same for the next trip.
  Value* next_condition() const { return body().terminator().operand(0); }
  Value* next(size_t i) const { return body().terminator().operand(i + 1); }
};

}  // namespace pirogue
