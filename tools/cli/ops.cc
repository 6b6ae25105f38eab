#include "dialects/tensor/ops.h"

#include <algorithm>

#include "dialects/paddle/signature.h"
#include "dialects/tensor/window.h"
#include "support/text.h"
#include "tools/cli/commands.h"
#include "translator/onnx/read/reader.h"

namespace pirogue::cli {
namespace {

std::string names_in(const paddle::Row& row, paddle::Era era) {
  Strings names;
  for (const paddle::Signature& signature : signatures_of(row, era)) {
    const std::string name = fmt::format("`{}`", signature.name);
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names.empty() ? "as other ops" : join(names);
}

std::string operands_of(const OpDef& def) {
  Strings names;
  for (const std::string_view name : def.operand_names) {
    const bool repeats = def.operands.max == Arity::kAny && names.size() + 1 == def.operand_names.size();
    const bool is_optional = !repeats && names.size() >= def.operands.min;
    names.push_back(is_optional ? fmt::format("[`{}`]", name) : fmt::format("`{}`{}", name, repeats ? "..." : ""));
  }
  return join(names);
}

std::string attributes_of(const OpDef& def) {
  return join(def.attrs, [](const AttrDef& attr) {
    return attr.fallback ? fmt::format("`{} = {}`", attr.name, attr.fallback) : fmt::format("`{}`", attr.name);
  });
}

/// With their dtypes, where those are few.
std::string backends_of(const OpDef& def, const KernelRegistry& registry) {
  if (def.has(Trait::View | Trait::Constant)) return "needs no kernel";
  Strings takers;
  for (const std::string& backend : registry.backends()) {
    std::vector<DType> dtypes;
    std::ranges::copy_if(kAllDTypes, std::back_inserter(dtypes), [&](DType dtype) {
      const auto takes = [&](const std::string& op, std::string_view layout) {
        return registry.find({op, backend, dtype, std::string(layout)});
      };
      return takes(def.name, "") || takes(def.name, tensor::kChannelsFirst) || takes(def.name, tensor::kChannelsLast) ||
             ((def.formula || def.element || def.has(Trait::Reduces)) && takes(std::string(kFusion), ""));
    });
    if (!dtypes.empty()) takers.push_back(dtypes.size() > 2 ? backend : fmt::format("{} ({})", backend, join(dtypes)));
  }
  if (def.expand) takers.emplace_back(takers.empty() ? "as its parts" : "or as its parts");
  return takers.empty() ? "needs no kernel" : join(takers);
}

}  // namespace

void ops(const Arguments& arguments) {
  Engine engine(engine_options(arguments));
  fmt::print(
      "# Ops\n\n`pirogue ops` prints this page.\n\n## Paddle's ops\n\n"
      "Each is read under its own name from legacy programs, and is read under the names beside it, of which one may\n"
      "be written.\n"
      "Each runs as some of the tensor ops below, on their back ends.\n"
      "The `_grad` op of each is read too, and `X_train` is what `X` means in a [training program](training.md).\n"
      "A program that has state is written as [converting](converting.md) says.\n\n| Op | `.pdmodel` | `.json` "
      "|\n|---|---|---|\n");
  for (const auto& [name, def] : engine.context().ops()) {
    if (def.dialect() != "paddle") continue;
    const auto& row = *static_cast<const paddle::Row*>(def.details.get());
    fmt::print("| `{}` | {} | {} |\n", row.type, names_in(row, paddle::Era::Paddle2),
               names_in(row, paddle::Era::Paddle3));
  }
  fmt::print("\n## ONNX's ops\n\nThese are [read](onnx.md#reading) straight into tensor ops.\n");
  char initial = 0;
  for (const std::string& name : onnx::readable_ops()) {
    fmt::print("{}`{}`", std::exchange(initial, name[0]) == name[0] ? ", " : "\n- ", name);
  }
  fmt::print(
      "\n\n## Tensor ops\n\nThese are in `.pir` files, and `Graph` builds them by name. An operand in brackets is "
      "optional, and an\n"
      "attribute with no default is required. Broadcasting and negative axes are as in NumPy. The first back end that\n"
      "takes an op's shapes and dtype runs it.\n\n"
      "| Op | Operands | Attributes | Meaning | Back ends |\n|---|---|---|---|---|\n");
  for (const auto& [name, def] : engine.context().ops()) {
    if (def.dialect() != tensor::kDialect) continue;
    fmt::print("| `{}` | {} | {} | {} | {} |\n", name, operands_of(def), attributes_of(def), def.summary,
               backends_of(def, engine.registry()));
  }
}

}  // namespace pirogue::cli
