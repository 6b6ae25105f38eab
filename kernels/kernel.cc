#include "kernels/kernel.h"

namespace pirogue {
namespace {

Shape shape_of(const Type& type) {
  const auto shape = type.static_shape();
  if (!shape) fail("a size of {} is too large", type);
  return *shape;
}

}  // namespace

void Limits::stop() const {
  if (is_interrupted()) fail("interrupted");
  fail("the loop did not end within the limit of {} trips", max_trips);
}

Shape Signature::input_shape(size_t index) const { return shape_of(inputs[index].type); }
Shape Signature::output_shape(size_t index) const { return shape_of(outputs[index].type); }

}  // namespace pirogue
