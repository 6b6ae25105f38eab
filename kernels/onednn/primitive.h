#pragma once

#include <oneapi/dnnl/dnnl.hpp>
#include <vector>

#include "kernels/kernel.h"

namespace pirogue::onednn {

using Desc = dnnl::memory::desc;

/// A primitive cannot be interrupted, so a long op is cut into parts of about so many multiplications.
inline constexpr int64_t kWorkPerPart = int64_t{1} << 33;

const dnnl::engine& cpu_engine();

/// The sizes are in oneDNN's logical order, whatever the strides.
Desc strided(const Shape& sizes, const Ints& strides, DType dtype = DType::F32);
Desc dense(const Shape& sizes, DType dtype = DType::F32);
/// For sizes [N, C, spatial...], stored with the channels last.
Desc channels_last(const Shape& sizes, DType dtype);
/// Lets the primitive choose.
Desc any_layout(const Shape& sizes, DType dtype);

/// The dtype that primitives compute `stored` tensors in: a half type only where this CPU multiplies it faster than
/// f32.
DType primitive_dtype(DType stored);
bool is_f32(const Desc& desc);

/// With scratch memory from the caller, without which a primitive is tied to the thread that made it.
dnnl::primitive_attr base_attributes();

/// A primitive with its arguments, each bound to a fixed address or to an input or output of the call. The call's
/// tensors are `stored`; if that is a half type, those that the primitive takes in f32 pass through scratch memory.
class BoundPrimitive {
 public:
  explicit BoundPrimitive(const dnnl::primitive_desc_base& desc, DType stored = DType::F32)
      : BoundPrimitive(desc, dnnl::primitive(desc.get()), stored) {}
  BoundPrimitive(const dnnl::primitive_desc_base& desc, dnnl::primitive primitive, DType stored);

  /// These two pass a tensor from its element `first` on.
  BoundPrimitive& input(int argument, const Desc& desc, size_t index, int64_t first = 0);
  BoundPrimitive& output(int argument, const Desc& desc, int64_t first = 0);
  BoundPrimitive& fixed(int argument, const dnnl::memory& memory);
  /// Passes scratch memory, for a result that nothing reads.
  BoundPrimitive& discarded(int argument, const Desc& desc);
  /// Runs `earlier` before each run, and passes what that gives as `result`.
  BoundPrimitive& computed_input(int argument, const Desc& desc, BoundPrimitive earlier, int result);
  /// Reorders an input into `to` before each run, and passes that.
  BoundPrimitive& reordered_input(int argument, const Desc& from, const Desc& to, size_t index);
  /// Reorders a result into the output after each run.
  BoundPrimitive& reordered_output(int argument, const Desc& from, const Desc& to);

  size_t scratch_bytes() const { return scratch_bytes_; }
  /// For a primitive whose inputs and outputs each have `rows` rows: runs it on those from `first` on.
  void run_on_rows(const Call& call, int64_t first, int64_t rows) const;
  void run(const Call& call) const;
  Launch into_launch() &&;

 private:
  struct CallArgument {
    enum class From : uint8_t { Input, Output, Scratch } from;
    /// In scratch memory, the index is an offset.
    size_t index, bytes;
    dnnl::memory memory;
    /// The offset of its f32 copy in the scratch memory, if it has one.
    std::optional<size_t> copy;
    size_t skipped_bytes = 0;
  };
  void add_call_argument(int argument, const Desc& desc, CallArgument::From from, size_t index);
  /// Gives the offset of so many more bytes of scratch memory.
  size_t take_scratch(size_t bytes);
  /// Makes `argument` and the argument `others` of `other` the same scratch memory, and reserves the rest that `other`
  /// needs.
  void share_scratch(int argument, const Desc& desc, BoundPrimitive& other, int others);
  BoundPrimitive reorder(const Desc& from, const Desc& to) const;
  void execute() const;

  dnnl::primitive primitive_;
  DType stored_;
  /// The `ThreadLimit` that it was created under.
  int threads_;
  bool synchronizes_;
  /// Where its scratch memory begins in that of the primitive which it runs before or after.
  size_t scratch_start_ = 0;
  size_t scratch_bytes_ = 0;
  std::vector<dnnl_exec_arg_t> arguments_;
  std::vector<CallArgument> call_arguments_;
  std::vector<dnnl::memory> fixed_;
  std::vector<BoundPrimitive> before_, after_;
};

/// Runs each of `parts`, and polls the limits between them.
Launch in_sequence(std::vector<BoundPrimitive> parts);

/// Makes a kernel that declines empty inputs, and shapes for which oneDNN has no implementation.
Kernel declining_unsupported(Kernel prepare);

}  // namespace pirogue::onednn
