#include "executor/runtime/input_check.h"

#include <algorithm>

#include "support/text.h"

namespace pirogue::runtime {
namespace {

std::string input_names(const Plan& plan) {
  return plan.inputs.empty() ? "no inputs" : join(plan.inputs, [](const Input& input) { return quote(input.name); });
}

std::string type_of(const Tensor& tensor) { return fmt::format("{}{}", tensor.dtype(), bracketed(tensor.shape())); }

void check_kind(const Input& input, const Tensor& tensor) {
  if (tensor.dtype() != input.value.dtype) {
    fail("input {} must have dtype {}, found {}", quote(input.name), input.value.dtype, type_of(tensor));
  }
  if (input.sizes && input.sizes->size() != tensor.shape().size()) {
    fail("input {} must have rank {}, as in {}, found {}", quote(input.name), input.sizes->size(), input.declared_shape,
         type_of(tensor));
  }
  if (!tensor.has_data()) fail("input {} has no elements", quote(input.name));
}

}  // namespace

void check_inputs(const Plan& plan, const NamedTensors& given) {
  // The search for a wrong name takes quadratic time.
  const bool has_right_names =
      given.size() == plan.inputs.size() &&
      std::ranges::all_of(plan.inputs, [&](const Input& input) { return given.contains(input.name); });
  for (const auto& entry : given) {
    if (!has_right_names && std::ranges::count(plan.inputs, entry.first, &Input::name) == 0) {
      fail("there is no input {}; the model takes {}", quote(entry.first), input_names(plan));
    }
  }
  Ints sizes, registers;
  for (const Input& input : plan.inputs) {
    const auto found = given.find(input.name);
    if (found == given.end()) fail("input {} is missing; the model takes {}", quote(input.name), input_names(plan));
    check_kind(input, found->second);
    if (input.sizes) sizes.insert(sizes.end(), found->second.shape().begin(), found->second.shape().end());
  }
  if (!plan.input_sizes.evaluate(sizes, registers)) fail("the sizes of the inputs do not fit together");

  auto size = sizes.begin();
  for (const Input& input : plan.inputs) {
    for (size_t axis = 0; input.sizes && axis < input.sizes->size(); ++axis, ++size) {
      const int64_t wanted = (*input.sizes)[axis];
      if (wanted < 0 || registers[wanted] == *size) continue;
      fail("input {} must be {}, with size {} on axis {}, found {}", quote(input.name), input.type, registers[wanted],
           axis, type_of(given.at(input.name)));
    }
  }
}

}  // namespace pirogue::runtime
