#include "translator/legacy/weights.h"

#include <algorithm>
#include <map>

#include "dialects/paddle/paddle.h"
#include "pir/text.h"

namespace pirogue::legacy {
namespace {

/// Sorted by name, which is the order of a combined file.
using SavedVariables = std::map<std::string, const VarDesc*>;

SavedVariables saved_variables(const ProgramDesc& program) {
  SavedVariables saved;
  for (const BlockDesc& block : program.blocks()) {
    for (const VarDesc& var : block.vars()) {
      if (is_saved(var)) saved.emplace(var.name(), &var);
    }
  }
  return saved;
}

Tensor read_record(ByteReader& in, const VarDesc& var) {
  const auto expect_version_zero = [&] {
    if (in.take<uint32_t>() != 0) fail("this is not a tensor as Paddle saves it");
  };
  expect_version_zero();
  for (auto lod_levels = in.take<uint64_t>(); lod_levels > 0; --lod_levels) in.take(in.take<uint64_t>());
  expect_version_zero();
  const std::string_view header = in.take(in.take<uint32_t>());
  TensorDesc desc;
  if (!desc.ParseFromString(std::string(header))) fail("the tensor's header is damaged");
  const DType dtype = paddle::dtype_of_code(desc.dtype());
  const Shape shape(desc.dims().begin(), desc.dims().end());
  const size_t bytes = checked_byte_size(dtype, shape);
  const Type found = Type::of_shape(dtype, shape), declared = declared_type(var);
  // Eras differ on whether a scalar has the shape [1].
  const bool is_scalar = element_count(shape) == 1 && product(declared.dims()) == 1 && dtype == declared.dtype();
  if (!is_scalar && !compatible(found, declared)) {
    fail("the program declares {}, but the file holds {}", declared, found);
  }
  return Tensor::copy_of(dtype, shape, in.take(bytes).data());
}

void read_file(const Path& path, const SavedVariables& variables, Weights& weights) {
  const FileBytes content(path);
  at_place("weights " + path.string(), [&] {
    if (content.view().starts_with('\x80')) fail("pickled weights are not supported; export the model for inference");
    if (content.view().starts_with("version https://git-lfs")) {
      fail("this is a Git LFS pointer; fetch the file with git lfs pull");
    }
    ByteReader in(content.view());
    for (const auto& entry : variables) {
      weights[entry.first] = at_place(quote(entry.first), [&] { return read_record(in, *entry.second); });
    }
    if (in.left() > 0) fail("they do not fit the program: {} bytes are left over", in.left());
  });
}

Weights read_folder(const Path& folder, const SavedVariables& variables) {
  Weights weights;
  for (const auto& [name, var] : variables) {
    const Path relative = Path(name).lexically_normal();
    if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
        name.find('\0') != std::string::npos) {
      fail("the weight {} would lie outside the model's folder", quote(name));
    }
    if (!is_file(folder / relative)) {
      fail("the weight {} is missing: there is no {}", quote(name), (folder / relative).string());
    }
    read_file(folder / relative, {{name, var}}, weights);
  }
  return weights;
}

/// A combined file, or the folder if it has a file for any variable.
Path find_weights(const Path& program_path, const SavedVariables& variables) {
  const Path folder = program_path.has_parent_path() ? program_path.parent_path() : ".";
  const Path usual = Path(program_path).replace_extension(".pdiparams");
  for (const Path& candidate : {usual, folder / "params", folder / "__params__"}) {
    if (is_file(candidate)) return candidate;
  }
  if (std::ranges::any_of(variables, [&](const auto& entry) { return is_file(folder / entry.first); })) return folder;
  if (const Path pickled = Path(program_path).replace_extension(".pdparams"); is_file(pickled)) return pickled;
  fail("the weights are missing: there is no {}, params, __params__ or file for each variable; name them with --params",
       usual.string());
}

}  // namespace

Weights read_weights(const ProgramDesc& program, const Path& program_path, const std::optional<Path>& given) {
  const SavedVariables variables = saved_variables(program);
  if (variables.empty()) return {};
  const Path path = given ? *given : find_weights(program_path, variables);
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) return read_folder(path, variables);
  Weights weights;
  read_file(path, variables, weights);
  return weights;
}

size_t declared_weight_bytes(const ProgramDesc& program) {
  size_t bytes = 0;
  for (const auto& [name, var] : saved_variables(program)) {
    if (!is_dense(*var)) continue;
    if (const auto shape = declared_type(*var).static_shape()) bytes += checked_byte_size(declared_dtype(*var), *shape);
  }
  return bytes;
}

}  // namespace pirogue::legacy
