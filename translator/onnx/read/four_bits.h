#pragma once

#include "translator/onnx/read/call.h"

/// Pirogue has no 4-bit dtypes. A tensor of int4 or uint4 is one of i8 or u8, and is known by the op that made it.
namespace pirogue::onnx::reading {

/// A tensor of the file. One of 4 bits stays packed, under `tensor.unpack_nibbles`.
Term constant_of(Builder& b, const Stored& stored);

bool has_4_bits(const Value* x);
/// Whether the op knows such tensors from those of 8 bits, or only moves their elements.
bool takes_4_bits(std::string_view op_type);

/// The attributes that make `tensor.quantize` give 4 bits in `dtype`.
Attributes range_of_4_bits(DType dtype);
/// Keeps the four low bits of the whole part.
Term cast_to_4_bits(const Term& x, DType dtype);

}  // namespace pirogue::onnx::reading
