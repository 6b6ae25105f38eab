#include "translator/save.h"

#include "dialects/paddle/export/legalize.h"
#include "pir/clone.h"
#include "support/text.h"
#include "translator/dropped_checks.h"
#include "translator/json/writer.h"
#include "translator/legacy/writer.h"
#include "translator/onnx/write/writer.h"
#include "translator/paddle/training.h"
#include "translator/paddle/weights.h"
#include "translator/paddle/writing.h"
#include "translator/pir_file/pir_file.h"

namespace pirogue {

Strings save(const Program& program, const Path& path, const std::optional<Path>& weights_in_use,
             std::optional<int64_t> opset, const Metadata& metadata) {
  if (path.extension() == ".onnx") {
    onnx::write(program, path, opset.value_or(onnx::kUsualOpset), metadata);
    return dropped_checks(program, true);
  }
  if (opset) fail("cannot write {}: only ONNX has opsets", path.string());
  if (path.extension() == ".pir") {
    pir_file::write(program, path, {}, metadata);
    return {};
  }
  const bool is_json = path.extension() == ".json";
  if (!is_json && path.extension() != ".pdmodel") {
    fail("cannot write {}: the name must end in .pir, .pdmodel, .json or .onnx", path.string());
  }
  Weights weights;
  const std::set<std::string> optimizer_state = optimizer_variables(program);
  const std::string bytes =
      with_location(fmt::format("cannot write {} for Paddle {}", path.string(), is_json ? 3 : 2), [&] {
        Program legal = clone(program);
        paddle::legalize(legal, is_json ? paddle::Era::Paddle3 : paddle::Era::Paddle2);
        settle_ranks(legal);
        return is_json ? json::text_of(legal, weights, optimizer_state) : legacy::bytes_of(legal, weights);
      });
  if (has_state(program)) {
    write_with_state(path, bytes, weights, optimizer_state, weights_in_use);
  } else {
    write_with_weights(path, bytes, weights, weights_in_use);
  }
  Strings dropped = dropped_checks(program, false);
  for (const auto& [key, value] : metadata.properties) dropped.push_back("the metadata " + quote(key));
  return dropped;
}

}  // namespace pirogue
