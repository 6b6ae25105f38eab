#pragma once

#include <span>

#include "pir/operation.h"

namespace pirogue {

/// Elements are followed through integer tensors of at most this size: shapes, and parts of shapes.
inline constexpr int64_t kMaxTrackedElements = 256;

/// The facts of a tensor at hand.
Facts facts_of(const Weight& weight);

/// What an op's `infer` sees: facts about the operands, symbolic when compiling and concrete when running.
class Inference {
 public:
  Inference(const Operation& op, std::span<const Facts> operands) : op_(op), operands_(operands) {}

  const Operation& op() const { return op_; }
  const Attribute& attr(std::string_view name) const { return op_.attr(name); }
  template <class T>
  decltype(auto) attr(AttrKey<T> key) const {
    return op_.attr(key);
  }
  size_t operand_count() const { return operands_.size(); }
  std::span<const Facts> operands() const { return operands_; }
  const Facts& operand(size_t index) const { return operands_[index]; }

  /// The type of an operand that must be a tensor.
  const Type& tensor(size_t index) const;
  /// The elements of an operand that must be a list of integers, with `?` for each that is not known.
  /// Empty if not even their number is.
  std::optional<Dims> sizes(size_t index) const;

  /// `elements` are kept only where the type is one whose elements are followed.
  void add_result(Type type, std::optional<Dims> elements = std::nullopt);
  std::vector<Facts> take_results() { return std::move(results_); }

 private:
  const Operation& op_;
  std::span<const Facts> operands_;
  std::vector<Facts> results_;
};

/// The results of `op` for these operands. Fails if the op does not accept them.
std::vector<Facts> infer(const Operation& op, std::span<const Facts> operands);
/// The same, for the operands that it has.
std::vector<Facts> infer(const Operation& op);

/// Recomputes the facts of every value under `block` from its arguments. A loop's carried types are widened
/// until they hold on every trip.
void infer_types(Block& block);

struct InferenceFailure {
  Operation* op;
  std::string message;
};

/// The same, but gives the first op that does not accept its operands, where that would throw.
std::optional<InferenceFailure> try_infer_types(Block& block);

}  // namespace pirogue
