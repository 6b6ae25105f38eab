#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pir/names.h"

namespace pirogue {

class Builder;
class ElementReader;
class Inference;
class Operation;
class Rewriter;
class Value;
struct Coordinate;
using Values = std::vector<Value*>;

/// What passes may assume of an op. They ask for these, and keep no lists of names.
enum class Trait : uint16_t {
  None = 0,
  /// Has side effects: it is never removed, merged, folded or moved past another such op.
  Effect = 1 << 0,
  /// Ends a block, and passes its operands to the parent op.
  Terminator = 1 << 1,
  /// Its result is its tensor attribute `value`.
  Constant = 1 << 2,
  /// Each element of the result depends on the same element of the broadcast operands.
  Elementwise = 1 << 3,
  /// Keeps the rank, and treats alike all axes but those in its attribute `axis` or `axes`.
  AlongAxes = 1 << 4,
  /// Its result is the elements of operand 0, in the same order, under another shape.
  View = 1 << 5,
  /// Its result is operand 0 with some elements changed, and is computed in that operand's memory.
  InPlace = 1 << 6,
  /// Runs one of its regions once; that region's terminator gives the results.
  Branch = 1 << 7,
  /// Runs its region repeatedly. Its operands and its terminator's are a condition, then the carried values,
  /// which are also the region's arguments and the results.
  Loop = 1 << 8,
  /// Its region is a unit that passes must not change.
  Sealed = 1 << 9,
  /// Combines its operand over its attribute `axes` (none means all), which stay with size 1. Its attribute `kind` is
  /// sum, mean, prod, min or max.
  Reduces = 1 << 10,
  /// Its `element` may read one element of an operand for many of its own.
  Repeats = 1 << 11,
  /// A contraction, such as a matmul or a convolution. These gain the most from a lower precision.
  Product = 1 << 12,
  /// Reads only the shapes of its operands, and none of their elements.
  Measures = 1 << 13,
  /// Its operands 1 and 2 are starts and ends along its attributes `axes` and `steps`, which its kernels read on each
  /// run. A kernel is prepared again only when the result's shape changes.
  Slices = 1 << 14,
};

constexpr Trait operator|(Trait a, Trait b) { return Trait(static_cast<uint16_t>(a) | static_cast<uint16_t>(b)); }

/// How many operands an op takes.
struct Arity {
  static constexpr size_t kAny = std::numeric_limits<size_t>::max();
  // NOLINTNEXTLINE(google-explicit-constructor): `.operands = 2`
  constexpr Arity(size_t exactly = 0) : min(exactly), max(exactly) {}
  constexpr Arity(size_t min, size_t max) : min(min), max(max) {}
  size_t min, max;
};

/// An attribute that an op takes: `{kAxisAttr, -1}` has a default, `kPermAttr`, or by name
/// `{"perm", Attribute::Kind::Ints}`, has none.
struct AttrDef {
  template <class T>
  AttrDef(AttrKey<T> key) : AttrDef(key, Attribute::kind_of<T>()) {}  // NOLINT(google-explicit-constructor)
  AttrDef(std::string_view name, Attribute::Kind kind) : name(name), kind(kind) {}
  AttrDef(std::string_view name, Attribute fallback)
      : name(name), kind(fallback.kind()), fallback(std::move(fallback)) {}
  std::string_view name;
  Attribute::Kind kind;
  Attribute fallback;
};

/// Everything about one op, as data and plain functions.
struct OpDef {
  std::string name;  ///< With its dialect: `tensor.add`.
  Arity operands;
  /// Operands that hold sizes, not data: the result's shape may depend on their elements.
  std::vector<size_t> size_operands;
  std::vector<AttrDef> attrs;
  std::vector<std::string_view> regions;
  Trait traits = Trait::None;

  /// Checks the operands and states the results. It serves as the verifier, as shape inference on symbols, and
  /// as the run-time check on real sizes. An op with none has no results.
  void (*infer)(Inference&) = nullptr;
  /// Canonicalizes or folds the op, and returns whether it did.
  bool (*simplify)(Rewriter&, Operation&) = nullptr;
  /// Decomposes a composite: computes the results with simpler ops.
  Values (*expand)(Builder&, const Operation&) = nullptr;
  /// Given the gradient of each float result, builds that of each operand, with null for one that has none. It may read
  /// the op's operands and results. An op that lacks this has the gradient of its expansion.
  Values (*gradient)(Builder&, const Operation&, const Values& result_gradients) = nullptr;
  /// For an element-wise op: computes one element with scalar ops, from one element of each operand.
  Value* (*formula)(Builder&, const Operation&, const Values& elements) = nullptr;
  /// For an op that only moves elements: reads the one that its result has at `index`.
  Value* (*element)(ElementReader&, const Operation&, const std::vector<Coordinate>& index) = nullptr;
  /// Whether its results need all the range or all the digits of f32, when the precision is lowered.
  bool (*is_sensitive)(const Operation&) = nullptr;
  /// For a `Product` on real types: how many multiplications it stands for.
  Dim (*multiplications)(const Operation&, const Type& left, const Type& right, const Type& result) = nullptr;
  /// What else the dialect keeps about this op, such as its row in a table.
  std::shared_ptr<const void> details;
  /// In place of `gradient`, for an op that must not be expanded: its results as a formula of `operands`, which is
  /// built only to be differentiated.
  Values (*gradient_formula)(Builder&, const Operation&, const Values& operands) = nullptr;
  /// For the manual. The last name stands for any further operands.
  std::vector<std::string_view> operand_names;
  std::string_view summary;

  std::string_view dialect() const { return std::string_view(name).substr(0, name.find('.')); }
  /// `add` for `expr.add`.
  std::string_view short_name() const { return std::string_view(name).substr(name.find('.') + 1); }
  bool has(Trait trait) const { return (static_cast<uint16_t>(traits) & static_cast<uint16_t>(trait)) != 0; }
  /// Whether it is that op, or has one of those traits.
  bool matches(OpName root) const { return root == name; }
  bool matches(Trait root) const { return has(root); }
  bool is_size_operand(size_t index) const;
};

}  // namespace pirogue
