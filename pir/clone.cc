#include "pir/clone.h"

#include <algorithm>

#include "pir/builder.h"
#include "pir/inference.h"
#include "pir/parser.h"
#include "pir/printer.h"
#include "support/text.h"

namespace pirogue {
namespace {

Value* add_pinned_input(Program& copy, const Value* input, const Shape& shape) {
  const Type& type = input->type();
  if (type.has_rank() && type.rank() != std::ssize(shape)) {
    fail("the input {} has rank {}, so it cannot have the shape {}", quote(input->name()), type.rank(),
         bracketed(shape));
  }
  Dims dims = type.has_rank() ? type.dims() : Dims(shape.size(), Dim::unknown());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] >= 0) dims[axis] = shape[axis];
  }
  return copy.add_input(input->name(), type.with_dims(std::move(dims)), shape);
}

}  // namespace

Program clone(const Program& program) { return with_input_shapes(program, {}); }

Program clone_into(Context& context, const Program& program) {
  const PrintedProgram printed = print(program);
  return parse(context, printed.text, [&](const std::string& key, const Type&) { return printed.weights.at(key); });
}

Program with_input_shapes(const Program& program, const std::map<std::string, Shape>& shapes) {
  for (const auto& [name, shape] : shapes) {
    if (std::ranges::count(program.inputs(), name, &Value::name) == 0) fail("there is no input {}", quote(name));
  }
  Program copy(program.context());
  ValueMap map;
  for (const Value* input : program.inputs()) {
    const auto pinned = shapes.find(input->name());
    map.set(input, pinned == shapes.end()
                       ? copy.add_input(input->name(), input->type(), program.declared_shape(input->index()))
                       : add_pinned_input(copy, input, pinned->second));
  }
  Builder b(copy.body());
  for (const Operation& op : program.body()) b.clone(op, map);
  copy.set_output_names(program.output_names());
  if (!shapes.empty()) infer_types(copy.body());
  return copy;
}

}  // namespace pirogue
