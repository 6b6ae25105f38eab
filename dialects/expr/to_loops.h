#pragma once

#include "dialects/expr/fusion.h"
#include "dialects/expr/statements.h"
#include "pir/element_reader.h"
#include "pir/program.h"

namespace pirogue::expr {

/// What a kernel reports when an index is out of range. It stays zero otherwise.
struct Fault {
  int64_t index, size;
  /// The index of the op in `LoopKernel::checks`.
  int64_t number;
};

/// A fusion as loops, for tensors that are not empty.
struct LoopKernel {
  /// The size of `tensor` on `axis`; or the first index that the slice which gives it reads there.
  struct Size {
    std::string meaning;
    const Value* tensor;
    int64_t axis;
    bool is_slice_start = false;
  };

  Program program;
  /// The tensor of each of the program's inputs: those that it reads, then those that it writes. With any
  /// `checks`, one more input holds a `Fault`.
  std::vector<const Value*> tensors;
  std::vector<const Operation*> checks;
  std::vector<Size> sizes;
  /// The loops over rows, outermost first. The last holds a loop along the row for each pass.
  std::vector<Loop> nest;
};

/// How a later pass over a row gets an element that an earlier one computed.
enum class Reuse : uint8_t { KeptInBuffer, ComputedAgain };

/// Builds in `context`, which needs only the `expr` dialect. The fusion's own context is only read.
///
/// Half types are widened when loaded and narrowed when stored, so between them only a cast rounds.
LoopKernel to_loops(const Fusion& fusion, const SpecializationOf& specialization_of, Context& context,
                    Reuse reuse = Reuse::KeptInBuffer);

}  // namespace pirogue::expr
