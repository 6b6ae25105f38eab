#include "translator/onnx/read/graph.h"

#include <algorithm>

#include "support/text.h"

namespace pirogue::onnx::reading {

std::string Node::describe() const {
  const auto output = std::ranges::find_if_not(outputs, &std::string::empty);
  return output == outputs.end() ? type() : fmt::format("{} {}", type(), quote(*output));
}

}  // namespace pirogue::onnx::reading
