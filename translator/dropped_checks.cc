#include "translator/dropped_checks.h"

#include <algorithm>

#include "dialects/tensor/ops.h"

namespace pirogue {
namespace {

/// Whether `x` comes straight from a program input. Indices that the program computes itself are in range.
bool is_given(const Value* x) {
  const auto passes_on = [](const Operation* op) {
    return op && (op->has(Trait::View) || op->def().element || op->is(tensor::kCastOp) || op->is(tensor::kSplitOp));
  };
  while (passes_on(x->producer()) && !x->producer()->operands().empty()) x = x->producer()->operand(0);
  return !x->producer() && !x->block()->parent();
}

std::string_view fault_caught_by(const Operation& op, bool for_onnx) {
  if (op.is(tensor::kCheckOp)) return op.attr(kMessageAttr);
  if (!for_onnx) return {};
  if (op.is(tensor::kOneHotOp) && !op.attr(kLenientAttr)) return "an index is out of range";
  const bool refuses_negative = op.has_attr(kNegativeWrapsAttr) && !op.attr(kNegativeWrapsAttr);
  return refuses_negative && is_given(op.operand(1)) ? "an index is negative" : "";
}

void add_checks(const Block& block, bool for_onnx, Strings& lines) {
  for (const Operation& op : block) {
    for (const auto& region : op.regions()) add_checks(*region, for_onnx, lines);
    const std::string_view fault = fault_caught_by(op, for_onnx);
    if (fault.empty()) continue;
    std::string line = fmt::format("a run-time check: {}: {}", op.describe(), fault);
    if (std::ranges::find(lines, line) == lines.end()) lines.push_back(std::move(line));
  }
}

}  // namespace

Strings dropped_checks(const Program& program, bool for_onnx) {
  Strings lines;
  add_checks(program.body(), for_onnx, lines);
  return lines;
}

}  // namespace pirogue
