#include "dialects/tensor/transforms/fold_shapes.h"

#include <algorithm>
#include <map>
#include <span>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "dialects/tensor/term.h"
#include "pir/rewriter.h"

namespace pirogue::tensor {
namespace {

using SymbolSources = std::map<std::string, Value*>;

SymbolSources symbols_of_inputs(const Program& program) {
  SymbolSources sources;
  for (Value* input : program.inputs()) {
    for (const Dim& dim : input->type().has_rank() ? input->type().dims() : Dims{}) {
      if (const auto symbol = dim.symbol_name()) sources.emplace(*symbol, input);
    }
  }
  return sources;
}

/// The inputs that give every symbol of `elements`, if all have one.
std::optional<Values> inputs_giving(const Dims& elements, const SymbolSources& sources) {
  Values inputs;
  bool complete = std::ranges::none_of(elements, &Dim::is_unknown);
  for (const Dim& element : elements) {
    element.substitute([&](const std::string& symbol) {
      const auto source = sources.find(symbol);
      complete = complete && source != sources.end();
      if (complete && std::ranges::count(inputs, source->second) == 0) inputs.push_back(source->second);
      return Dim::unknown();
    });
  }
  return complete ? std::optional(inputs) : std::nullopt;
}

Value* from_sources(Builder& b, const SymbolSources& sources, const Value& value) {
  const auto& [type, elements] = value.facts();
  if (!elements) return nullptr;
  if (const auto values = constant_values(*elements)) {
    return constant(b, Tensor::of_ints(type.dtype(), *constant_values(type.dims()), *values));
  }
  const auto inputs = inputs_giving(*elements, sources);
  if (!inputs) return nullptr;
  return b(kSizesOp, *inputs, {{kValuesAttr, *elements}, {kDtypeAttr, type.dtype()}, {kScalarAttr, type.rank() == 0}});
}

/// `size`, computed from the sizes of `sources`, which are not empty.
Term computed(const Dim& size, const Terms& sources) {
  if (size.is_constant()) return sources[0].integer(size.value());
  for (const Term& source : size.symbol_name() ? sources : Terms()) {
    const Dims& dims = source.type().dims();
    if (const auto found = std::ranges::find(dims, size); found != dims.end()) return source.size(found - dims.begin());
  }
  using enum Dim::Parts::Kind;
  const Dim::Parts parts = size.parts();
  if (parts.kind == Leaf) fail("no operand gives the size {}", size);
  Term result = computed(parts.operands[0], sources);
  for (const Dim& operand : std::span(parts.operands).subspan(1)) {
    const Term next = computed(operand, sources);
    result = parts.kind == Sum        ? result + next
             : parts.kind == Product  ? result * next
             : parts.kind == Quotient ? result / next
             : parts.kind == Min      ? min(result, next)
             : parts.kind == Max      ? max(result, next)
                                      : select(result == 1, next, result);
  }
  return result;
}

}  // namespace

Value* unfolded_sizes(Builder& b, const Operation& op) {
  const Type& type = op.result()->type();
  if (const auto values = constant_values(op.attr(kValuesAttr))) {
    return constant(b, Tensor::of_ints(type.dtype(), *constant_values(type.dims()), *values));
  }
  const Terms sources = terms_of(b, op.operands());
  Terms sizes;
  for (const Dim& size : op.attr(kValuesAttr)) sizes.push_back(computed(size, sources));
  return (type.rank() == 0 ? sizes[0] : sizes[0].list(sizes)).cast(type.dtype());
}

Value* from_input_sizes(Builder& b, const Program& program, const Value& value) {
  return from_sources(b, symbols_of_inputs(program), value);
}

void fold_shapes(Program& program) {
  const SymbolSources sources = symbols_of_inputs(program);
  rewrite(program.body(), [&](Rewriter& b, const Operation& op) {
    // A check has its operand's elements, but must still run.
    if (op.results().size() != 1 || op.has(Trait::Constant | Trait::Effect) || op.is(kSizesOp) || op.is(kCheckOp)) {
      return false;
    }
    Value* known = from_sources(b, sources, *op.result());
    return known && b.replace(known);
  });
}

}  // namespace pirogue::tensor
