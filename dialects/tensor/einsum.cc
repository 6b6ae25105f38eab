#include "dialects/tensor/einsum.h"

#include <algorithm>
#include <cctype>

#include "dialects/attributes.h"
#include "support/text.h"

namespace pirogue::tensor {
namespace {

/// A tensor with a character for each axis. The axes under an ellipsis are 1, 2, ... counted from its end.
struct Labelled {
  Term x;
  std::string labels;
};

constexpr std::string_view kEllipsis = "...";

bool has(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }
bool is_letter(char label) { return std::isalpha(static_cast<unsigned char>(label)) != 0; }

std::string filtered(std::string labels, std::string_view others, bool keeps_shared) {
  std::erase_if(labels, [&](char label) { return has(others, label) != keeps_shared; });
  return labels;
}
std::string among(const std::string& labels, std::string_view others) { return filtered(labels, others, true); }
std::string without(const std::string& labels, std::string_view others) { return filtered(labels, others, false); }

/// `labels`, with `count` axes in place of its ellipsis.
std::string spelt_out(std::string labels, int64_t count) {
  const size_t at = labels.find(kEllipsis);
  if (at != std::string::npos) labels.erase(at, kEllipsis.size());
  if (!std::ranges::all_of(labels, is_letter)) fail("the labels {} are not all letters", quote(labels));
  for (char label = 1; at != std::string::npos && label <= count; ++label) labels.insert(at, 1, label);
  return labels;
}

Labelled labelled(Term x, const std::string& text) {
  const std::string labels = spelt_out(text, x.rank() - std::ranges::count_if(text, is_letter));
  if (std::ssize(labels) != x.rank()) fail("the labels {} do not fit {}", quote(text), x.type());
  return {x, labels};
}

/// Without an arrow, the result has the ellipsis, then the letters that appear once, in order.
std::string implied_result(const std::string& inputs) {
  std::string letters = inputs;
  std::erase_if(letters, [&](char label) { return !is_letter(label) || std::ranges::count(inputs, label) > 1; });
  std::ranges::sort(letters);
  return std::string(kEllipsis) + letters;
}

/// Takes the diagonal of each repeated label, and sums over those that are not `needed`.
Labelled simplified(Labelled operand, std::string_view needed) {
  auto& [x, labels] = operand;
  for (const char label : std::string(labels)) {
    const size_t first = labels.find(label), last = labels.rfind(label);
    if (first == last) continue;
    x = diagonal_of(x, 0, static_cast<int64_t>(first), static_cast<int64_t>(last));
    labels.erase(last, 1).erase(first, 1).push_back(label);
  }
  Ints summed;
  for (const char label : without(labels, needed)) summed.push_back(static_cast<int64_t>(labels.find(label)));
  return {summed.empty() ? x : x.reduce(Reduction::Sum, summed).squeeze(summed), among(labels, needed)};
}

Term arranged(const Labelled& operand, const std::string& order) {
  Ints perm;
  for (const char label : order) perm.push_back(static_cast<int64_t>(operand.labels.find(label)));
  return operand.x.transpose(perm);
}

/// Joins `count` axes from `first` on into one. Of none, that makes an axis of size 1.
Term joined(Term x, int64_t first, int64_t count) {
  return count == 0 ? x.unsqueeze({first}) : x.flatten(first, first + count - 1);
}

Labelled product(const Labelled& a, const Labelled& b, std::string_view needed) {
  const std::string shared = among(a.labels, b.labels), batch = among(shared, needed), summed = without(shared, needed);
  const std::string rows = without(a.labels, shared), columns = without(b.labels, shared);
  const int64_t depth = std::ssize(summed), first = std::ssize(batch), middle = first + std::ssize(rows);
  Term left = arranged(a, batch + rows + summed), right = arranged(b, batch + summed + columns);
  const Term row_sizes = left.shape(first, middle), column_sizes = right.shape(first + depth, right.rank());
  // A summed axis of size 1 broadcasts, as any other does.
  left = left.broadcast({right.shape(first, first + depth)});
  right = right.broadcast({left.shape(middle, left.rank()), left.integers(Ints(columns.size(), 1))});
  left = joined(joined(left, middle, depth), first, std::ssize(rows));
  right = joined(joined(right, first + depth, std::ssize(columns)), first, depth);
  const Term result = depth == 0 ? left * right : matmul(left, right);
  return {result.reshape({result.shape(0, first), row_sizes, column_sizes}), batch + rows + columns};
}

}  // namespace

Term diagonal_of(Term x, int64_t offset, int64_t first_axis, int64_t second_axis) {
  const Ints pair = distinct_axes(x.type(), {first_axis, second_axis});
  Ints perm = iota(0, x.rank());
  std::erase_if(perm, [&](int64_t axis) { return std::ranges::count(pair, axis) > 0; });
  perm.insert(perm.end(), pair.begin(), pair.end());
  const Term rows = x.size(pair[0]), columns = x.size(pair[1]), shift = x.integer(offset);
  const Term first_row = max(0 - shift, 0), first_column = max(shift, 0);
  const Term steps = places_below(max(min(rows - first_row, columns - first_column), 0));
  const Term matrices = x.transpose(perm).flatten(-2);
  return matrices.gather((steps + first_row) * columns + steps + first_column, -1);
}

Term einsum_of(Builder& b, std::string equation, const Values& operands) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string inputs = equation.substr(0, arrow);
  if (std::ranges::count(inputs, ',') + 1 != std::ssize(operands)) {
    fail("the equation {} does not fit {} operands", quote(equation), operands.size());
  }
  std::vector<Labelled> terms;
  std::string all;
  int64_t ellipsis_rank = 0;
  for (size_t start = 0; terms.size() < operands.size(); start = inputs.find(',', start) + 1) {
    terms.push_back(labelled({b, operands[terms.size()]}, inputs.substr(start, inputs.find(',', start) - start)));
    all += terms.back().labels;
    ellipsis_rank = std::max(ellipsis_rank, std::ranges::count_if(terms.back().labels, std::not_fn(is_letter)));
  }
  const std::string wanted =
      spelt_out(arrow == std::string::npos ? implied_result(inputs) : equation.substr(arrow + 2), ellipsis_rank);
  if (std::ranges::any_of(wanted, [&](char c) { return !has(all, c) || std::ranges::count(wanted, c) > 1; })) {
    fail("the result of {} repeats a label, or has one that no operand has", quote(equation));
  }

  Labelled result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string later = wanted;
    for (size_t k = i + 1; k < terms.size(); ++k) later += terms[k].labels;
    const Labelled left = simplified(result, later + terms[i].labels);
    result = product(left, simplified(terms[i], later + left.labels), later);
  }
  return arranged(simplified(result, wanted), wanted);
}

}  // namespace pirogue::tensor
