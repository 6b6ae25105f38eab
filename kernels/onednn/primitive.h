#pragma once

#include <oneapi/dnnl/dnnl.hpp>
#include <vector>

#include "kernels/kernel.h"

namespace pirogue::onednn {

using Desc = dnnl::memory::desc;

const dnnl::engine& cpu_engine();

/// f32 memory. The sizes are in oneDNN's logical order, whatever the strides.
Desc strided(const Shape& sizes, const Ints& strides);
Desc dense(const Shape& sizes);
/// For sizes [N, C, spatial...], stored with the channels last.
Desc channels_last(const Shape& sizes);
/// Lets the primitive choose.
Desc any_layout(const Shape& sizes);

/// With scratch memory from the caller, without which a primitive is tied to the thread that made it.
dnnl::primitive_attr base_attributes();

/// A primitive with its arguments, each tied to a fixed address or to an input or output of the call.
class BoundPrimitive {
 public:
  explicit BoundPrimitive(const dnnl::primitive_desc_base& desc) : BoundPrimitive(desc, dnnl::primitive(desc.get())) {}
  BoundPrimitive(const dnnl::primitive_desc_base& desc, dnnl::primitive primitive);

  BoundPrimitive& input(int argument, const Desc& desc, size_t index);
  BoundPrimitive& output(int argument, const Desc& desc);
  BoundPrimitive& fixed(int argument, const dnnl::memory& memory);
  /// Reorders an input into `to` before each run, and passes that.
  BoundPrimitive& reordered_input(int argument, const Desc& from, const Desc& to, size_t index);

  size_t scratch_bytes() const { return scratch_bytes_; }
  /// For a primitive whose inputs and outputs each have `rows` rows: runs it on those from `first` on.
  /// Says whether it succeeded.
  bool run_on_rows(const Call& call, int64_t first, int64_t rows) const;
  void run(const Call& call) const;
  Launch into_launch() &&;

 private:
  struct Moving {
    enum class From : uint8_t { Input, Output, Scratch } from;
    size_t index, bytes;
    dnnl::memory memory;
  };
  void add_moving(int argument, const Desc& desc, Moving::From from, size_t index);

  dnnl::primitive primitive_;
  size_t scratch_bytes_;
  size_t held_bytes_;
  std::vector<dnnl_exec_arg_t> arguments_;
  std::vector<Moving> moving_;
  std::vector<dnnl::memory> fixed_;
  std::vector<BoundPrimitive> preludes_;
};

/// Makes a kernel that declines empty inputs, and shapes for which oneDNN has no implementation.
Kernel declining_the_rest(Kernel prepare);

}  // namespace pirogue::onednn
