#pragma once

#include <functional>

#include "dialects/paddle/families.h"
#include "dialects/paddle/paddle.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"

namespace pirogue::paddle {

/// A builder, with the Paddle op that it is lowering: its operands by slot, and its attributes.
class Lowering : public Builder {
 public:
  using Slots = std::initializer_list<std::string_view>;

  Lowering(const Builder& builder, const Operation& op);

  const Operation& op() const { return op_; }
  const Row& row() const { return *row_of(op_); }

  Values inputs(std::string_view slot) const { return operands_in(op_, slot); }
  /// Null if the slot is empty.
  Value* optional_input(std::string_view slot) const;
  Value* input(std::string_view slot) const;

  const Attribute& attr(std::string_view name) const { return op_.attr(name); }
  bool has_attr(std::string_view name) const { return op_.has_attr(name); }
  bool flag(std::string_view name) const { return attr(name).as_bool(); }
  int64_t integer(std::string_view name) const { return attr(name).as_int(); }
  double real(std::string_view name) const { return attr(name).as_float(); }
  const std::string& text(std::string_view name) const { return attr(name).as_string(); }
  const Ints& ints(std::string_view name) const { return attr(name).as_ints(); }
  [[noreturn]] void refuse(std::string_view attr_name) const;

  /// The tensors of the first non-empty slot, concatenated into a list of i64. Null if all are empty.
  Value* optional_sizes(Slots slots);
  /// The same, or else the integers of the attribute that those slots override.
  Value* sizes(std::string_view attr_name, Slots slots = {});
  /// The one element in `slot`, or else the attribute that it overrides, with rank 0.
  Value* scalar(DType dtype, std::string_view attr_name, std::string_view slot);
  /// A constant of rank 0 with the dtype of `like`.
  Value* number(const Value* like, double value) { return tensor::scalar(*this, like->dtype(), value); }
  Value* reshape(Value* x, const Ints& shape) { return (*this)(tensor::kReshapeOp, {x, tensor::sizes(*this, shape)}); }
  /// Element `index` of a list.
  Value* element(Value* list, int64_t index);

  /// The length of a list, which must be static.
  static int64_t count_of(const Value* list);
  /// The elements of a list, which must be compile-time constants.
  static Ints known(const Value* list, std::string_view what);

  /// Lowers for an axis that is given as a tensor. If it is not constant, builds a branch for each of the `rank` axes
  /// that `lower` accepts.
  Values for_axis(Value* axis, const std::function<int64_t()>& rank,
                  const std::function<Values(Builder&, int64_t)>& lower);

 private:
  const Operation& op_;
};

using Kind = Attribute::Kind;

/// The literal elements of `assign_value` or `set_value`, from whichever attribute the file's era uses.
Value* literal_values(Lowering& l, DType dtype);
/// Appends those attributes to `attrs`.
std::vector<AttrDef> with_literal_values(std::vector<AttrDef> attrs);

/// Whether a `data_format` or `data_layout` attribute puts the channels last.
bool is_channels_last(const Lowering& l, std::string_view attr_name);

}  // namespace pirogue::paddle
