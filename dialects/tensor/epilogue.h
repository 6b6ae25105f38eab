#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "pir/builder.h"

namespace pirogue::tensor {

/// The element-wise ops after a matmul or a convolution, its *root*, that can be applied to each accumulator before it
/// is stored. They keep the root's shape and, but for quantising, its dtype; and only the last one's result is read
/// elsewhere.
///
///     %acc = tensor.matmul %x, %w : f32[M, 64]     // the root
///     %a = tensor.add %acc, %bias                  // %bias: f32[64] is per-channel
///     %b = tensor.mul %a, %half                    // %half: f32[] is a scalar
///     %y = tensor.add %b, %skip                    // %skip: f32[M, 64] is full
///
/// A back end passes `match` a predicate for what it can fuse, and emits code from `ops` or from `build_formula`.
class Epilogue {
 public:
  enum class OperandKind : uint8_t {
    /// Computed by the root or by an op of the epilogue.
    Internal,
    /// A constant with one element, or after an integer layer any tensor of rank 0.
    Scalar,
    /// One element for each output channel.
    PerChannel,
    /// Of the result's shape, as a residual is.
    Full,
  };

  /// Whether `op` may follow the ops so far. It is asked once for each op, in order, until it refuses one.
  using Predicate = std::function<bool(const Epilogue& so_far, const Operation& op)>;

  /// `root`, then the longest epilogue that `accepts` allows. That of an integer layer may quantise its result, and
  /// dequantise a residual.
  static std::vector<Operation*> match(Operation& root, const Predicate& accepts);

  /// `ops` begin with the root. The epilogue ends before the next op that is not element-wise.
  explicit Epilogue(std::span<const Operation* const> ops);

  const Operation& root() const { return *root_; }
  /// Without the root.
  const std::vector<const Operation*>& ops() const { return ops_; }
  const Value* result() const { return (ops_.empty() ? root_ : ops_.back())->result(); }
  /// What the ops read from outside, each once. The full ones come last.
  std::vector<const Value*> operands() const;
  /// Empty for a value that an epilogue cannot read.
  std::optional<OperandKind> kind_of(const Value* value) const;
  /// Whether `op` is the only use of the result, so that a linear chain of post-ops can take it.
  bool is_chained(const Operation& op) const { return result()->sole_user() == &op; }
  /// The constant, scalar or per-channel, if `op` adds one to the root's result. Otherwise null.
  const Value* bias_of(const Operation& op) const;

  /// Builds the `expr` ops for one element of the result, from one of the root's result and one of each of `operands`.
  /// Half types are given and computed in f32.
  Value* build_formula(Builder& b, Value* accumulator, const Values& elements) const;

 private:
  const Operation* root_;
  std::vector<const Operation*> ops_;
};

}  // namespace pirogue::tensor
