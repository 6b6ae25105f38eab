#include "translator/paddle/weights.h"

#include <algorithm>
#include <map>

#include "dialects/cf/state.h"
#include "dialects/paddle/paddle.h"
#include "support/text.h"
#include "translator/arrays/named_values.h"
#include "translator/arrays/pickle.h"
#include "translator/paddle/program_desc.pb.h"
#include "translator/wrong_files.h"

namespace pirogue {
namespace {

Weight read_record(const FileBytes& file, ByteReader& in, const Type& declared) {
  const auto expect_version_zero = [&] {
    if (in.take<uint32_t>() != 0) fail("this is not a tensor as Paddle saves it");
  };
  expect_version_zero();
  for (auto lod_levels = in.take<uint64_t>(); lod_levels > 0; --lod_levels) in.take(in.take<uint64_t>());
  expect_version_zero();
  const std::string_view header = in.take(in.take<uint32_t>());
  legacy::TensorDesc desc;
  if (!desc.ParseFromString(std::string(header))) fail("the tensor's header is damaged");
  const DType dtype = paddle::dtype_of_code(desc.dtype());
  Shape shape(desc.dims().begin(), desc.dims().end());
  if (paddle::is_complex_code(desc.dtype())) shape.push_back(2);
  const size_t bytes = checked_byte_size(dtype, shape);
  const Type found = Type::of_shape(dtype, shape);
  // A variable that was never given elements is saved as f32.
  if (const auto own = declared.static_shape(); bytes == 0 && own && element_count(*own) == 0) {
    return Tensor(declared.dtype(), *own);
  }
  // Eras differ on whether a scalar has the shape [1].
  const bool is_scalar = element_count(shape) == 1 && product(declared.dims()) == 1 && dtype == declared.dtype();
  // Post-training quantisation saves int8 for weights that it declares as floats, and a list of scales as one row.
  const bool is_quantized = dtype == DType::I8 && is_float(declared.dtype());
  if (is_float(dtype) && shape.size() == 2 && shape[0] == 1 && declared.rank() == 1) shape.erase(shape.begin());
  if (!is_scalar && !compatible(Type::of_shape(is_quantized ? declared.dtype() : dtype, shape), declared)) {
    fail("the program declares {}, but the file holds {}", declared, found);
  }
  return {dtype, shape, file, in.take(bytes)};
}

Weights among(const NamedTensors& values, const SavedVariables& variables) {
  Weights weights;
  for (const auto& entry : variables) {
    const auto found = values.find(entry.first);
    if (found == values.end()) continue;
    weights[entry.first] =
        with_location(quote(entry.first), [&] { return cf::restored_as(entry.second, found->second); });
  }
  return weights;
}

Weights read_records(const FileBytes& file, const SavedVariables& variables) {
  const std::string_view bytes = file.view();
  if (bytes.empty()) fail("there are none, and the program needs {}", variables.size());
  if (arrays::looks_like_pickle(bytes)) return among(arrays::parse_pickled_arrays(bytes), variables);
  refuse_placeholder(bytes);
  refuse_archive(bytes);
  Weights weights;
  ByteReader in(bytes);
  for (const auto& entry : variables) {
    weights[entry.first] = with_location(quote(entry.first), [&] { return read_record(file, in, entry.second); });
  }
  if (in.left() > 0) fail("they do not fit the program: {} bytes are left over", in.left());
  return weights;
}

Weights read_file(const Path& path, const SavedVariables& variables) {
  if (const auto values = arrays::read_named_values(path)) {
    return with_location("weights " + path.string(), [&] { return among(*values, variables); });
  }
  const FileBytes content(path);
  return with_location("weights " + path.string(), [&] { return read_records(content, variables); });
}

Weights read_folder(const Path& folder, const SavedVariables& variables) {
  Weights weights;
  for (const auto& [name, type] : variables) {
    const Path relative = Path(name).lexically_normal();
    if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
        name.find('\0') != std::string::npos) {
      fail("the weight {} would lie outside the model's folder", quote(name));
    }
    if (!is_file(folder / relative)) {
      fail("the weight {} is missing: there is no {}", quote(name), (folder / relative).string());
    }
    weights.merge(read_file(folder / relative, {{name, type}}));
  }
  return weights;
}

/// What comes before a tensor's elements.
std::string record_header(const Weight& tensor) {
  legacy::TensorDesc desc;
  desc.set_dtype(static_cast<int>(paddle::code_of_dtype(tensor.dtype())));
  desc.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  const auto size = static_cast<uint32_t>(desc.ByteSizeLong());
  // Two versions and a count of LoD levels, all zero.
  return std::string(16, 0) + std::string(reinterpret_cast<const char*>(&size), sizeof size) + desc.SerializeAsString();
}

bool holds_exactly(const Path& path, const Weights& weights) {
  const FileBytes content(path);
  std::string_view rest = content.view();
  for (const auto& [name, tensor] : weights) {
    const std::string header = record_header(tensor);
    if (!rest.starts_with(header) || !rest.substr(header.size()).starts_with(tensor.load().bytes())) return false;
    rest.remove_prefix(header.size() + tensor.byte_size());
  }
  return rest.empty();
}

Path weights_beside(Path program) { return program.replace_extension(".pdiparams"); }

std::optional<Path> find_weights(const SavedVariables& variables, const Path& program_path) {
  Path folder = program_path.has_parent_path() ? program_path.parent_path() : ".";
  for (const Path& candidate : {weights_beside(program_path), folder / "params", folder / "__params__"}) {
    if (is_file(candidate)) return candidate;
  }
  if (std::ranges::any_of(variables, [&](const auto& entry) { return is_file(folder / entry.first); })) return folder;
  if (Path pickled = Path(program_path).replace_extension(".pdparams"); is_file(pickled)) return pickled;
  return std::nullopt;
}

SavedWeights read_files(const SavedVariables& variables, const Path& program, const LoadOptions& options) {
  if (variables.empty() || (options.initial && !options.weights && options.weight_bytes.value_or("").empty())) {
    return {};
  }
  if (options.weight_bytes) {
    return {
        with_location("weights", [&] { return read_records(FileBytes::borrowing(*options.weight_bytes), variables); })};
  }
  const std::optional<Path> path = options.weights ? options.weights : find_weights(variables, program);
  if (!options.needs_weights && !options.weights && (!path || is_missing(*path))) return {.are_missing = true};
  if (!path) {
    fail(
        "the weights are missing: there is no {}, .pdparams, params, __params__ or file for each variable; name them "
        "with --params",
        weights_beside(program).string());
  }
  std::error_code ignored;
  return {std::filesystem::is_directory(*path, ignored) ? read_folder(*path, variables) : read_file(*path, variables),
          path};
}

}  // namespace

SavedWeights read_weights(const SavedVariables& variables, const Path& program, const LoadOptions& options) {
  // Paddle's own files know nothing of this one.
  SavedVariables paddles = variables;
  const auto random_state = paddles.extract(std::string(cf::kRandomState));
  const bool is_named =
      options.weights && is_file(*options.weights) && FileBytes(*options.weights).view().starts_with("PK");
  SavedWeights saved = read_files(is_named ? variables : paddles, program, options);
  if (options.initial) {
    saved.weights.merge(with_location("the startup program", [&] { return among(*options.initial, variables); }));
  }
  if (random_state) saved.weights.emplace(random_state.key(), first_random_state(options.seed.value_or(0)));
  return saved;
}

const Weight& weight_named(const Weights& weights, const std::string& name) {
  const auto found = weights.find(name);
  if (found == weights.end()) {
    fail("the weights hold no value for {}; a startup program may give it one: see --startup", quote(name));
  }
  return found->second;
}

size_t declared_bytes(const SavedVariables& variables) {
  size_t bytes = 0;
  for (const auto& [name, type] : variables) {
    if (const auto shape = type.static_shape()) bytes += checked_byte_size(type.dtype(), *shape);
  }
  return bytes;
}

void write_with_weights(const Path& path, std::string_view program, const Weights& weights,
                        const std::optional<Path>& weights_in_use) {
  const Path weights_path = weights_beside(path);
  std::error_code ignored;
  const bool is_shared = weights_in_use && std::filesystem::equivalent(*weights_in_use, weights_path, ignored);
  if (is_shared && !holds_exactly(weights_path, weights)) {
    fail("{} holds the weights of the source, and the translation needs others; choose another name",
         weights_path.string());
  }
  AtomicFile program_file(path);
  program_file.write(program);
  program_file.flush();
  if (!is_shared) {
    AtomicFile weights_file(weights_path);
    for (const auto& [name, tensor] : weights) {
      weights_file.write(record_header(tensor));
      weights_file.write(tensor.load().bytes());
    }
    weights_file.commit();
  }
  program_file.commit();
}

void write_with_state(const Path& path, std::string_view program, const Weights& weights,
                      const std::set<std::string>& optimizer_state, const std::optional<Path>& weights_in_use) {
  const Path parameters_path = Path(path).replace_extension(".pdparams");
  std::error_code ignored;
  if (weights_in_use && std::filesystem::equivalent(*weights_in_use, parameters_path, ignored)) {
    fail("{} holds the weights of the source; choose another name", parameters_path.string());
  }
  if (is_file(weights_beside(path))) {
    fail("{} would be read in place of the .pdparams; choose another name", weights_beside(path).string());
  }
  NamedTensors parameters, moments;
  for (const auto& [name, weight] : weights) {
    (optimizer_state.contains(name) ? moments : parameters)[name] = weight.load();
  }
  AtomicFile program_file(path), parameters_file(parameters_path), moments_file(Path(path).replace_extension(".pdopt"));
  program_file.write(program);
  parameters_file.write(arrays::format_pickled_arrays(parameters));
  moments_file.write(arrays::format_pickled_arrays(moments));
  for (AtomicFile* file : {&parameters_file, &moments_file, &program_file}) file->flush();
  for (AtomicFile* file : {&parameters_file, &moments_file, &program_file}) file->commit();
}

}  // namespace pirogue
