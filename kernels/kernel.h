#pragma once

#include <functional>
#include <span>
#include <vector>

#include "kernels/launch.h"
#include "pir/element_reader.h"
#include "pir/operation.h"

/// A kernel has three phases, each of which gives the next as a closure:
///
///     compile(site)       once, when the program is loaded        -> Kernel
///     kernel(signature)   once for each set of input shapes       -> Launch
///     launch.run(call)    on every call, with nothing but pointers
namespace pirogue {

class Stream;

/// The fused subgraph that one kernel computes.
struct Site {
  std::vector<const Operation*> ops;
  /// As `kernel::inputs_of` gives them: the operands of the first op come first. For a branch, its condition and what
  /// it captures. For a loop, whose condition is known to hold, its arguments and what it captures; the arguments are
  /// also its outputs.
  Values inputs;
  /// Empty for a branch or a loop.
  Values outputs;
  /// In a compiled file: what `KernelDef::precompile` gave.
  std::string descriptor = {};

  const Operation& root() const { return *ops.front(); }
};

Site site_of(const Operation& call);

/// Runs `body`, and adds `op` to the location of any error, unless it is the first of its call, which is named anyway.
void about_op(const Operation& op, const std::function<void()>& body);

/// The concrete types of a call's inputs and outputs. The ops are known to accept them.
struct Signature {
  std::vector<Facts> inputs, outputs;
  /// Of these, and of all that the ops compute between them.
  KnownFacts values;
  /// For a kernel on a device: what its launch will give work to.
  Stream* stream = nullptr;

  Shape input_shape(size_t index) const;
  Shape output_shape(size_t index = 0) const;
  DType input_dtype(size_t index) const { return inputs[index].type.dtype(); }
  DType output_dtype(size_t index = 0) const { return outputs[index].type.dtype(); }
};

/// Fails if the ops do not accept these inputs.
Signature signature_of(const Site& site, std::vector<Facts> inputs);

/// Shared by every thread that runs the program.
using Kernel = std::function<Launch(const Signature&)>;

}  // namespace pirogue
