#pragma once

#include <functional>

#include "translator/onnx/read/call.h"

/// What the quantised ops of all domains share.
namespace pirogue::onnx::reading {

/// A scale or a zero point. It has rank 0 if it has one element.
Term parameter(const Term& given);
/// The zero point in `input` as the integer layers take it, or else 0.
Term zero_point(const Call& c, size_t input);

/// Reshapes `x` to blocks of `size` along `axis`, for an element-wise function whose other operands have one element
/// for each block, and an axis of 1 after `axis`. The last block may be partial.
Term in_blocks(const Term& x, int64_t axis, int64_t size, const std::function<Term(const Term&)>& function);
/// Along the last axis, each u8 becomes its codes of `bits` bits, the lowest first.
Term unpacked(const Term& bytes, int64_t bits);

struct Quantized {
  Term levels, scale, zero;
};
/// To u8, by the range of the whole tensor.
Quantized quantized_dynamically(const Term& x);
/// The matmul of the real numbers that the operands stand for, accumulated in integers.
Term dequantized_matmul(const Quantized& left, const Quantized& right);

}  // namespace pirogue::onnx::reading
