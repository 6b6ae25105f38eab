#pragma once

#include <filesystem>
#include <optional>

#include "support/device_call.h"
#include "support/limits.h"
#include "support/metadata.h"
#include "support/tensor.h"

/// Loading and running models. A bad model, option or input is a `pirogue::Error`.
namespace pirogue {

/// Each is the command line's flag of that name. Later releases may add members at the end.
struct Options {
  std::string device = "cpu";
  /// bf16 or f16 to keep weights and activations in that type, or i8 to quantise matmuls and 1x1 convolutions. Inputs
  /// and outputs keep their dtypes.
  DType precision = DType::F32;
  /// For each call. Zero means `OMP_NUM_THREADS`, or else what the CPU quota and affinity allow.
  int threads = 0;
  /// Those to use beside `reference`; without a list, all.
  std::optional<std::vector<std::string>> backends;
  std::vector<std::filesystem::path> plugins;
  bool optimize = true;
  bool tf32 = false;
  /// Where they are, if not beside the program.
  std::optional<std::filesystem::path> weights;
  /// Variables to take as the outputs, in place of the model's own.
  std::vector<std::string> fetch;
  /// Sizes to fix for some inputs, with -1 for those that stay open.
  std::map<std::string, Shape> shapes;
  /// A program whose run gives the weights, in place of those beside the model.
  std::optional<std::filesystem::path> startup;
  /// For the random ops that have no seed of their own.
  std::optional<uint32_t> seed;
  /// The variables to give gradients for too; with no names, the float inputs.
  std::optional<std::vector<std::string>> wrt;
  /// Averages the parameters' gradients over the ranks of an MPI job, each of which loads the model and makes every
  /// call.
  bool data_parallel = false;
  /// For a model that is written as ONNX.
  std::optional<int64_t> opset;
  /// In bytes, for the weights and the tensors of all calls together. Zero means all that the machine or container has.
  size_t memory_limit = 0;
  /// A promise that the model's files stay as and where they are while it lives. Its source program, and the weights
  /// that only saving needs, are then read from them again on demand, and no temporary file is made.
  bool files_stay = false;
  /// Optimisations to leave out, by the names of their passes.
  std::vector<std::string> disabled_passes;
  /// 8 or 4 to quantise the weights of matmuls and embeddings, as `--weights int8` and `--weights int4` do.
  int weight_bits = 0;
  /// Layers not to quantise, by the names that `pirogue compare` prints.
  std::vector<std::string> keep_float;

  bool operator==(const Options&) const = default;
};

/// An input or an output.
struct Port {
  std::string name;
  DType dtype;
  /// With -1 for an open size; absent if even the rank is open. A Paddle input takes other shapes than it declares.
  std::optional<Shape> shape;
};

/// What the two files of a model hold.
struct ModelBytes {
  std::string program, weights;
};

/// A compiled model. It serves any input shapes, and any number of threads at once; if it has state, they take
/// turns. Copies share it.
class Model {
 public:
  /// `path` is a file, a folder, or a file without its suffix. The content tells the format.
  static Model load(const std::filesystem::path& path, const Options& options = {});
  /// From what the files hold. Neither is needed afterwards.
  static Model load_bytes(std::string_view program, std::string_view weights, const Options& options = {});
  /// Loads what `compile` wrote, and so runs the machine code in it: give it only a file that you would run as a
  /// program. Of the options it takes `threads` and `memory_limit`. The file must not be written to while the model
  /// lives. Such a model has no source program, so it cannot be saved, differentiated or called in a `Graph`.
  static Model load_compiled(const std::filesystem::path& path, const Options& options = {});

  const std::vector<Port>& inputs() const;
  /// Those that have a default, as an ONNX input with an initializer does. The first call that gives some set of them
  /// compiles the model for that set.
  const std::vector<Port>& optional_inputs() const;
  const std::vector<Port>& outputs() const;
  /// `save`, `bytes` and `translate` keep it, except in Paddle's formats.
  const Metadata& metadata() const;
  /// What an ONNX file says of its inputs and outputs, with its names for the open sizes. An output's need not be true.
  const std::map<std::string, std::vector<StatedSize>>& stated_shapes() const;

  /// Gives the outputs in order; they are the caller's own. Inputs are neither copied nor changed. After an error the
  /// next call works, and finds the state as it was. An input with the name of a state variable sets that first.
  std::vector<Tensor> run(const NamedTensors& inputs, const Limits& limits = {}) const;
  /// The same, for a model on `cuda`, with inputs and outputs in the GPU's memory.
  std::vector<Tensor> run_on_device(const NamedTensors& inputs, const DeviceCall& call,
                                    const Limits& limits = {}) const;
  /// Gives back the working memory that ended calls have left for the next.
  void trim() const;

  /// A copy of each variable that lasts from call to call: the parameters and moments of a program that is trained.
  NamedTensors state() const;
  void set_state(const NamedTensors& values) const;

  /// A copy of each weight of floats, under its name in the model's file.
  NamedTensors weights() const;
  /// A model in which these weights or state variables have these values, and all state is constant. A name with `@`
  /// that it lacks is an optimizer's, and is passed over. When it is saved, its weights are not folded or renamed.
  Model frozen(const NamedTensors& values = {}) const;

  /// The forward and the backward half of its gradient for these inputs, weights or state variables, or with no names
  /// for the float inputs. The first gives this model's outputs, and then what it has saved. The second takes that by
  /// its names, and `OUTPUT@GRAD` for each float output, and gives each `NAME@GRAD`. The first has a copy of the state.
  std::pair<Model, Model> differentiate(const std::vector<std::string>& wrt = {}) const;

  /// The optimised program as text, and the same with its kernels and buffers.
  std::string ir() const;
  std::string plan() const;
  /// Writes the format that the suffix names, with the weights and the state beside it. `.pir` holds the program as it
  /// was read, and the others the optimised one.
  void save(const std::filesystem::path& path) const;
  /// The same as `.pir`, for `load_bytes`. Its precision, outputs and shapes need not be asked for again.
  ModelBytes bytes() const;

  /// For Pirogue's own tools; its header is not installed.
  struct Compiled;
  const Compiled& compiled() const { return *compiled_; }

 private:
  friend class Graph;
  explicit Model(std::shared_ptr<const Compiled> compiled) : compiled_(std::move(compiled)) {}

  std::shared_ptr<const Compiled> compiled_;
};

/// Writes a model in the format that the suffix of `target` names: `.pdmodel`, `.json`, `.onnx` or `.pir`.
void translate(const std::filesystem::path& source, const std::filesystem::path& target, const Options& options = {});

/// Compiles a model ahead of time into one file, for each of `targets`: `native`, `x86-64-v3`, `x86-64-v4`, `aarch64`
/// or `aarch64-dotprod`.
void compile(const std::filesystem::path& source, const std::filesystem::path& file, const Options& options = {},
             const std::vector<std::string>& targets = {"native"});

}  // namespace pirogue
