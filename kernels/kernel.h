#pragma once

#include <functional>
#include <span>
#include <vector>

#include "pir/element_reader.h"
#include "pir/operation.h"
#include "support/limits.h"

/// A kernel has three phases, each of which gives the next as a closure:
///
///     compile(site)       once, when the program is loaded        -> Kernel
///     kernel(signature)   once for each set of input shapes       -> Launch
///     launch.run(call)    on every call, with nothing but pointers
namespace pirogue {

class Stream;

/// The ops that one kernel computes.
struct Site {
  std::vector<const Operation*> ops;
  /// As `kernel::inputs_of` gives them: the operands of the first op come first. For a branch, its condition and what
  /// it captures. For a loop, whose condition is known to hold, its arguments and what it captures; the arguments are
  /// also its outputs.
  Values inputs;
  /// Empty for a branch or a loop.
  Values outputs;

  const Operation& root() const { return *ops.front(); }
};

Site site_of(const Operation& call);

/// Runs `body`, which is about `op`. The call that holds `op` names its first op in an error, and this any other.
void about_op(const Operation& op, const std::function<void()>& body);

/// The real types of a call's inputs and outputs, which the ops' own inference has checked.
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

/// Dense row-major memory. An output never overlaps an input, but for an in-place op's first of each. For a
/// kernel on a device it is the device's, but for the inputs that the kernel needs on the host.
struct Call {
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  void* scratch = nullptr;
  /// For a branch or a loop that is compiled whole, which may take over after some trips.
  const Limits* limits = nullptr;
  int64_t trips_made = 0;
};

/// A kernel made ready for one signature. One thread at a time uses it, so it may keep state between runs.
/// It is not run when every output is empty.
struct Launch {
  /// Null if the back end cannot take these shapes after all. The fallback back end then does.
  std::function<void(const Call&)> run;
  size_t scratch_bytes = 0;
  /// Roughly what keeping this launch costs, for the cache's limit.
  size_t held_bytes = 0;
  /// For a branch or a loop, whose signature has no outputs: they depend on what is in its regions.
  std::vector<Shape> output_shapes;
  /// For a CPU kernel that is wrong on some values, such as NaN: asked after each run whether it met none. If it did,
  /// the fallback back end computes the call again.
  std::function<bool(const Call&)> is_right = nullptr;
};

/// Shared by every thread that runs the program.
using Kernel = std::function<Launch(const Signature&)>;

}  // namespace pirogue
