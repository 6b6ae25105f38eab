#pragma once

#include <string>

#include "executor/runtime/shape_function.h"
#include "support/weight.h"

namespace pirogue::runtime {

inline constexpr size_t kNone = SIZE_MAX;
/// How many kernels may start together.
inline constexpr size_t kMaxLanes = 8;

/// Where a value is in a frame.
struct ValueRef {
  /// `kNone` for a weight that its kernel has packed, and reads from nowhere else.
  size_t slot;
  /// `kNone` for inputs and constants, and views of them.
  size_t buffer;
  /// Of a tensor, or of a list's items.
  DType dtype;
  size_t element_size;

  bool is_packed() const { return slot == kNone; }
};

/// A kernel, and how to find the shapes that it is prepared for.
struct KernelCall {
  /// `llvm tensor.conv f32 nhwc`. Empty for a view, which has shapes and no code.
  std::string symbol;
  /// What a kernel that was compiled ahead of time noted about its code.
  std::string descriptor;
  std::vector<ValueRef> inputs, outputs;
  std::vector<bool> is_input_on_device;
  /// The inputs whose elements shapes depend on.
  std::vector<size_t> size_inputs;
  /// The first output is in the memory of the first input.
  bool is_in_place = false;

  /// Its arguments are the rank and the sizes of each input that has a slot, then the elements of `size_inputs`.
  /// Without one, or where it fails, the shapes come from `KernelLibrary::infer`.
  std::optional<ShapeFunction> shape_function;
  /// For each input and then each value that the kernel computes: the registers of its sizes and elements.
  std::vector<Shaped> registers;
  /// The indices of the outputs in that list.
  std::vector<size_t> output_indices;

  /// For a slice that reads its bounds on each run. It is prepared again only when their distance changes.
  Ints slice_axes, slice_steps;
  /// For a kernel that reads a cache: `KernelDef::growing_axes`. It is prepared again only when the length doubles.
  Ints growing_axes;
  /// Its one output is sizes that the shape function computes, so it needs no launch.
  bool gives_sizes = false;
};

/// Gives values to other slots, all at once, and their memory with them. No data moves.
struct Handover {
  std::vector<std::pair<size_t, size_t>> moved_slots, swapped_buffers;
};

struct Thunk;

struct Region {
  std::vector<ValueRef> arguments;
  std::vector<Thunk> thunks;
  std::vector<ValueRef> yielded;
  /// To the results of a branch, or to a loop's arguments.
  Handover yield;
};

/// One instruction, as in XLA.
struct Thunk {
  enum class Kind : uint8_t {
    Kernel,
    Copy,
    ToDevice,
    ToHost,
    Append,
    Compact,
    If,
    While,
    Fail,
    Journal,
    Commit,
    SetState,
    ListNew,
    ListCopy,
    ListLength,
    ListRead,
    ListHas,
    ListUnset,
    ListWrite,
    ListSlice,
    ListConcat,
    ListStack,
  };

  Kind kind;
  /// From 0 to `Plan::thunk_count`.
  size_t id;
  /// How an error names it. For `Fail`, the whole message.
  std::string location;
  std::vector<ValueRef> operands, results;
  /// The thunks of its region that it must wait for, by `id`.
  std::vector<size_t> predecessors;
  /// It may not fill the cores by itself, so it may start together with its neighbours.
  bool may_overlap = false;
  /// Its kernel, its control flow or its state variable is the device's.
  bool is_on_device = false;
  bool is_in_loop = false;
  /// The step of a slice of a list, or the axis that a list, an append or a journal works along. For a download, the
  /// index of the one output that it is for, or else -1.
  int64_t parameter = 0;
  /// For a branch or a loop: a kernel for all of it, which may decline.
  std::optional<KernelCall> kernel;

  std::vector<Region> regions;
  /// From a loop's operands to its arguments, and from those to its results.
  Handover enter, leave;
  /// `location` after that of each enclosing thunk, for an error that a device reports later.
  std::string path;
  /// For the `KernelLibrary`: the position in the program of the op that it came from.
  size_t op = 0;
};

struct Input {
  std::string name;
  ValueRef value;
  /// For each axis, the register of `Plan::input_sizes` that it must equal, or -1. Absent if the rank is open.
  std::optional<Ints> sizes;
  /// For errors.
  std::string type, declared_shape;
  /// The axis on which it may come with room.
  std::optional<size_t> growing_axis;
};

struct Output {
  std::string name;
  ValueRef value;
};

/// A constant, or a state variable with its first value.
struct Global {
  std::string name;
  ValueRef value;
  Weight elements;
  bool is_on_device;
};

/// A compiled program. It is plain data, and refers to no IR.
struct Plan {
  std::vector<Input> inputs;
  /// Its arguments are the sizes of the inputs that have a rank.
  ShapeFunction input_sizes;
  std::vector<Output> outputs;
  std::vector<Global> constants, variables;
  std::vector<Thunk> thunks;

  size_t slot_count = 0, thunk_count = 0;
  std::vector<bool> is_buffer_on_device;
  /// Whether a thunk appends.
  bool has_appends = false;
};

/// Visits each of `thunks`, and then those in its regions.
void for_each_thunk(std::vector<Thunk>& thunks, const std::function<void(Thunk&)>& visit);

/// One line for each thunk, for people to read.
std::string print(const Plan& plan);

}  // namespace pirogue::runtime
