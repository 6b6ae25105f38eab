#pragma once

#include "kernels/device.h"
#include "kernels/kernel.h"

/// Ops that only move elements, where they stand alone on a device: each is strided copies, whatever its rank.
namespace pirogue::fused {

/// Elements in a device's memory. The strides count elements, and may be zero or negative.
struct Strided {
  const void* first;
  Ints strides;
};

using CopyStrided = void (*)(Stream&, size_t element_size, const Shape&, const Strided& from, const Strided& to);
using StridedMove = Launch (*)(const Operation&, const Signature&, CopyStrided);

Launch transpose(const Operation& op, const Signature& s, CopyStrided copy);
Launch broadcast(const Operation& op, const Signature& s, CopyStrided copy);
Launch concat(const Operation& op, const Signature& s, CopyStrided copy);
Launch split(const Operation& op, const Signature& s, CopyStrided copy);
/// These two read their bounds on the host, and the third its conditions.
Launch slice(const Operation& op, const Signature& s, CopyStrided copy);
Launch update_slice(const Operation& op, const Signature& s, CopyStrided copy);
Launch checked_copy(const Operation& op, const Signature& s, CopyStrided copy);

}  // namespace pirogue::fused
