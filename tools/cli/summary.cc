#include "tools/cli/summary.h"

#include <numeric>
#include <sstream>

#include "pir/type.h"
#include "support/text.h"

namespace pirogue::cli {
namespace {

/// Of elements, and of rows of scores.
constexpr int64_t kMaxShown = 8;

std::string summary_of(const Tensor& tensor) {
  const Floats values = tensor.floats();
  if (tensor.size() <= kMaxShown && !is_float(tensor.dtype())) return bracketed(tensor.ints());
  if (tensor.size() <= kMaxShown) {
    return "[" + join(values, [](double value) { return fmt::format("{:g}", value); }) + "]";
  }
  const auto [least, most] = std::ranges::minmax(values);
  return fmt::format("min {:g}, mean {:g}, max {:g}", least,
                     std::reduce(values.begin(), values.end()) / static_cast<double>(values.size()), most);
}

/// The length of each row of [N, K] or [N, K, 1, 1], with or without N. Zero if it holds no rows of scores.
int64_t class_count(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  if (!is_float(tensor.dtype()) || shape.empty() || tensor.size() == 0) return 0;
  if (shape.size() == 1) return shape[0];
  return tensor.size() == shape[0] * shape[1] ? shape[1] : 0;
}

void print_best(const Tensor& tensor, const Labels& labels) {
  const int64_t classes = class_count(tensor), rows = tensor.size() / classes;
  const Floats scores = tensor.floats();
  for (int64_t row = 0; row < std::min(rows, kMaxShown); ++row) {
    const double* first = &scores[row * classes];
    Ints order(classes);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](int64_t i) { return std::isnan(first[i]) ? -HUGE_VAL : first[i]; });
    order.resize(std::min(classes, labels.shown));
    if (rows > 1) fmt::print("  row {}\n", row);
    for (const int64_t i : order) {
      fmt::print("  {:9.4f} {:5}{}\n", first[i], i, labels.names.empty() ? "" : "  " + labels.names[i]);
    }
  }
}

}  // namespace

Labels read_labels(const Path& path) {
  const FileBytes file(path);
  std::string_view text = file.view();
  if (text.find('\0') != std::string_view::npos) fail("{} is UTF-16, or is not text; save it as UTF-8", path.string());
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  Labels labels;
  std::istringstream lines{std::string(text)};
  const char ending = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  for (std::string line; std::getline(lines, line, ending);) {
    labels.names.push_back(line.erase(line.find_last_not_of(" \t\r") + 1));
  }
  while (!labels.names.empty() && labels.names.back().empty()) labels.names.pop_back();
  if (labels.names.empty()) fail("{} holds no labels", path.string());
  return labels;
}

bool print_summary(const arrays::NamedArrays& outputs, const Labels& labels, bool may_classify) {
  bool is_labelled = false;
  for (const auto& [name, tensor] : outputs) {
    fmt::print("{}: {} {}\n", name, Type::of(tensor), summary_of(tensor));
    const int64_t classes = class_count(tensor);
    const bool has_scores = labels.names.empty()
                                ? may_classify && outputs.size() == 1 && classes == tensor.size() && classes > kMaxShown
                                : classes == std::ssize(labels.names);
    if (has_scores) print_best(tensor, labels);
    is_labelled |= has_scores;
  }
  return is_labelled;
}

}  // namespace pirogue::cli
