#pragma once

#include "dialects/tensor/flow.h"
#include "translator/onnx/write/graph_writer.h"

/// A rule writes one op as ONNX nodes. An op that ONNX lacks, or supports only in part, is legalised first.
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
Rules nms_rules();
Rules quantization_rules();
Rules reduction_rules();
/// The bias that is added to a convolution, and is written as its input; or null.
const Weight* bias_after(const Operation& op);
/// The attributes of a Conv, a ConvInteger or a ConvTranspose.
Attributes convolution_attributes(const Writing& c);
/// For any op that has a formula.
Wires write_formula(const Writing& c);

/// An op to legalise, and a builder that inserts before it.
struct Legalizing {
  tensor::Term operator[](size_t index) const { return {b, op.operand(index)}; }
  template <class T>
  decltype(auto) attr(AttrKey<T> key) const {
    return op.attr(key);
  }

  Builder& b;
  const Operation& op;
  int64_t opset;
};

/// Each returns the replacement values, or nothing if the op is already legal.
using Legalizations = std::map<std::string, tensor::Terms (*)(const Legalizing&), std::less<>>;
Legalizations detection_legalizations();
Legalizations indexing_legalizations();
Legalizations nms_legalizations();
Legalizations ordering_legalizations();
Legalizations quantization_legalizations();
Legalizations resizing_legalizations();
Legalizations window_legalizations();

}  // namespace pirogue::onnx
