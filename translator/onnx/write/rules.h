#pragma once

#include "dialects/tensor/flow.h"
#include "translator/onnx/write/graph_writer.h"

/// An op is written by its rule. One that ONNX lacks, or has only in part, is first put in a plainer form.
namespace pirogue::onnx {

/// An op, with its operands as they have been written.
struct Writing {
  const Wire& operator[](size_t index) const { return operands.at(index); }
  const Type& type(size_t index = 0) const { return op.operand(index)->type(); }
  const Type& result() const { return op.result()->type(); }
  template <class T>
  decltype(auto) attr(AttrKey<T> key) const {
    return op.attr(key);
  }
  /// An operand that holds sizes, as a list of i64.
  Wire sizes(size_t index) const;

  GraphWriter& w;
  const Operation& op;
  Wires operands;
};

using Rules = std::map<std::string, Wires (*)(const Writing&), std::less<>>;
Rules elementwise_rules();
Rules layer_rules();
Rules list_rules();
Rules movement_rules();
Rules reduction_rules();
/// The constant that is added to a convolution, and so is written as a part of it; or null.
const Weight* bias_after(const Operation& op);
/// For any op that has a formula.
Wires write_formula(const Writing& c);

/// An op, as terms of a builder that stands before it.
struct Reforming {
  tensor::Term operator[](size_t index) const { return {b, op.operand(index)}; }
  template <class T>
  decltype(auto) attr(AttrKey<T> key) const {
    return op.attr(key);
  }

  Builder& b;
  const Operation& op;
  int64_t opset;
};

/// Each gives nothing for an op that its rule can take as it is.
using Forms = std::map<std::string, tensor::Terms (*)(const Reforming&), std::less<>>;
Forms detection_forms();
Forms indexing_forms();
Forms ordering_forms();
Forms resizing_forms();
Forms window_forms();

}  // namespace pirogue::onnx
