#pragma once

#include <limits>

#include "dialects/tensor/term.h"
#include "translator/onnx/read/graph.h"

namespace pirogue::onnx::reading {

using tensor::concat;
using tensor::Term;
using tensor::Terms;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Translator;
using AttrMap = std::map<std::string, const Attr*, std::less<>>;

bool equal_but_for_case(std::string_view a, std::string_view b);

/// A node's inputs and attributes, as its translation function sees them.
class Call {
 public:
  Call(Translator& translator, const Node& node, Values inputs, AttrMap attrs)
      : translator_(translator), node_(node), inputs_(std::move(inputs)), attrs_(std::move(attrs)) {}

  Translator& translator() const { return translator_; }
  int64_t opset() const;
  const std::string& type() const { return std::get<1>(node_.op); }

  size_t input_count() const { return inputs_.size(); }
  bool has(size_t input) const { return input < inputs_.size() && inputs_[input]; }
  /// An input that must be a tensor.
  Term operator[](size_t input) const;
  /// An input that may be a sequence too.
  Term any(size_t input) const;
  /// The inputs from `first` on, of either kind.
  Terms rest(size_t first = 0) const;
  /// An input that may be left out.
  std::optional<Term> optional(size_t input) const { return has(input) ? std::optional((*this)[input]) : std::nullopt; }
  /// The same node and attributes, on other inputs.
  Call with_inputs(const Terms& inputs) const { return {translator_, node_, tensor::values_of(inputs), attrs_}; }
  size_t output_count() const { return node_.outputs.size(); }
  bool wants(size_t output) const { return output < output_count() && !node_.outputs[output].empty(); }

  Term constant(Weight value) const;
  Term scalar(DType dtype, double value) const { return constant(Tensor::of_floats(dtype, {}, {value})); }
  Term list(const Ints& values) const { return constant(Tensor::of_ints(DType::I64, {std::ssize(values)}, values)); }
  Terms create(std::string_view op, const Terms& operands, const Attributes& attributes = {}) const;

  bool has(std::string_view name) const { return attrs_.contains(name); }
  /// Fails if it is missing, or of another kind.
  const Attr& attr(std::string_view name, AttrKind kind) const;
  int64_t integer(std::string_view name) const { return attr(name, kInteger).integers[0]; }
  int64_t integer(std::string_view name, int64_t usual) const { return has(name) ? integer(name) : usual; }
  bool flag(std::string_view name, bool usual = false) const { return integer(name, usual) != 0; }
  double real(std::string_view name, float usual) const { return has(name) ? attr(name, kReal).reals[0] : usual; }
  Ints integers(std::string_view name) const { return has(name) ? attr(name, kIntegers).integers : Ints(); }
  /// A count attribute, bounded so that products of a few cannot overflow i64.
  int64_t positive(std::string_view name, std::optional<int64_t> usual = std::nullopt) const;
  /// One of `choices`, ignoring case. The first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  DType dtype(std::string_view name, std::optional<DType> usual = std::nullopt) const;
  /// A list of i64 that is an attribute in older opsets, and an input in newer ones.
  std::optional<Term> integers(std::string_view name, size_t input) const;

  /// Refuses each of these integer attributes unless it is 0 or absent.
  void refuse_if_set(std::initializer_list<std::string_view> names) const;
  [[noreturn]] void refuse(std::string_view name) const;
  [[noreturn]] void refuse_because(std::string_view reason) const;

 private:
  Translator& translator_;
  const Node& node_;
  Values inputs_;
  AttrMap attrs_;
};

}  // namespace pirogue::onnx::reading
