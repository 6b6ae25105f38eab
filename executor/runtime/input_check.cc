#include "executor/runtime/input_check.h"

#include <algorithm>

#include "support/text.h"

namespace pirogue {
namespace {

using Symbols = std::map<std::string, int64_t>;

std::string input_names(const Program& program) {
  return program.inputs().empty() ? "no inputs"
                                  : join(program.inputs(), [](const Value* input) { return quote(input->name()); });
}

void check_kind(const Program& program, const Value& input, const Tensor& tensor) {
  const Type& type = input.type();
  if (tensor.dtype() != type.dtype()) {
    fail("input {} must have dtype {}, found {}", quote(input.name()), type.dtype(), Type::of(tensor));
  }
  if (type.has_rank() && type.rank() != std::ssize(tensor.shape())) {
    const auto& declared = program.declared_shape(input.index());
    fail("input {} must have rank {}, as in {}, found {}", quote(input.name()), type.rank(),
         declared ? bracketed(*declared) : bracketed(type.dims()), Type::of(tensor));
  }
  if (!tensor.has_data()) fail("input {} has no elements", quote(input.name()));
}

void check_sizes(const Value& input, const Tensor& tensor, const Symbols& symbols) {
  for (int64_t axis = 0; axis < input.type().rank(); ++axis) {
    const Dim wanted = input.type().dim(axis).substitute([&](const std::string& symbol) {
      if (!symbols.contains(symbol)) fail("no input gives the size {} by itself", symbol);
      return symbols.at(symbol);
    });
    if (provably_different(wanted, tensor.shape()[axis])) {
      fail("input {} must be {}, with size {} on axis {}, found {}", quote(input.name()), input.type(), wanted, axis,
           Type::of(tensor));
    }
  }
}

}  // namespace

void check_inputs(const Program& program, const NamedTensors& given) {
  for (const auto& entry : given) {
    if (std::ranges::count(program.inputs(), entry.first, &Value::name) == 0) {
      fail("there is no input {}; the model takes {}", quote(entry.first), input_names(program));
    }
  }
  Symbols symbols;
  for (const Value* input : program.inputs()) {
    if (!given.contains(input->name())) {
      fail("input {} is missing; the model takes {}", quote(input->name()), input_names(program));
    }
    const Tensor& tensor = given.at(input->name());
    check_kind(program, *input, tensor);
    for (int64_t axis = 0; input->type().has_rank() && axis < input->type().rank(); ++axis) {
      if (const auto symbol = input->type().dim(axis).symbol_name()) symbols.emplace(*symbol, tensor.shape()[axis]);
    }
  }
  for (const Value* input : program.inputs()) {
    if (input->type().has_rank()) check_sizes(*input, given.at(input->name()), symbols);
  }
}

}  // namespace pirogue
