#include "dialects/expr/elements.h"

#include <algorithm>

#include "dialects/expr/ops.h"
#include "dialects/expr/scalar.h"

namespace pirogue::expr {
namespace {

using Key = std::vector<const Value*>;

Key key(const Value* tensor, const Place& at) {
  Key key = {tensor};
  for (const auto& [index, size] : at) key.insert(key.end(), {index, size});
  return key;
}

bool is_number(const Value* tensor) { return tensor->constant() && tensor->constant()->size() == 1; }

}  // namespace

Value* apply_formula(Builder& b, const Operation& op, const Values& elements, DType dtype) {
  const auto build = [&] { return Scalar(b, op.def().formula(b, op, elements)).cast(dtype).value(); };
  // A `kernel.call` has the location of its first op, which then has none of its own.
  return op.origin().empty() ? build() : with_location([&] { return "fused with " + op.origin(); }, build);
}

Elements::Elements(const Fusion& fusion, const SpecializationOf& specialization_of, LoopKernel& kernel)
    : fusion_(fusion),
      specialization_of_(specialization_of),
      kernel_(kernel),
      b_(kernel.program.body()),
      zero_(index(b_, 0)),
      one_(index(b_, 1)) {
  for (const Operation* op : fusion.ops) {
    for (size_t i = 0; i < op->operands().size(); ++i) {
      const Value* operand = op->operand(i);
      if (!op->def().is_size_operand(i) && !is_computed(operand) && !is_number(operand)) add_buffer(operand);
    }
  }
  for (const Value* output : fusion.outputs) add_buffer(output);
}

Value* Elements::size(const Value* tensor, int64_t axis) {
  Value*& size = sizes_[{tensor, axis}];
  if (size) return size;
  if (const int64_t fixed = specialization_of_(tensor)[axis]; fixed != kDynamic) {
    Builder top(*zero_->producer());
    return size = fixed == 1 ? one_ : index(top, fixed);
  }
  const std::string name =
      buffers_.contains(tensor) ? "buffer " + std::to_string(buffers_.at(tensor)->index()) : tensor->type().str();
  return size = add_size({fmt::format("size {} of {}", axis, name), tensor, axis});
}

Value* Elements::slice_start(const Operation& slice, int64_t axis) {
  return add_size({fmt::format("where a slice starts on axis {}", axis), slice.result(), axis, true});
}

Value* Elements::read(const Value* tensor, const Place& at) {
  if (const auto found = known_.find(key(tensor, at)); found != known_.end()) return found->second;
  return remember(tensor, at, is_computed(tensor) ? compute(*tensor->producer(), at) : fetch(tensor, at));
}

Value* Elements::read_broadcast(const Value* tensor, const Place& at) {
  const Specialization fixed = specialization_of_(tensor);
  Place own(at.end() - std::ssize(fixed), at.end());
  for (size_t axis = 0; axis < fixed.size(); ++axis) {
    if (fixed[axis] == 1) own[axis] = unit_coordinate();
  }
  return read(tensor, own);
}

Value* Elements::choose(Value* condition, const std::function<Value*()>& then,
                        const std::function<Value*()>& otherwise) {
  const auto side = [&](const std::function<Value*()>& body) {
    return [&] { return scoped([&] { return Values{body()}; }); };
  };
  return build_if(b_, condition, side(then), side(otherwise))[0];
}

Value* Elements::checked(const Operation& op, Value* index, Value* size, bool negative_wraps) {
  if (kernel_.checks.empty()) fault_ = kernel_.program.add_input("fault", Type::unranked(DType::I64));
  kernel_.checks.push_back(&op);
  const Scalar given = Scalar(b_, index).cast(DType::I64), count(b_, size);
  const Scalar wrapped = negative_wraps ? select(given < 0, given + count, given) : given;
  const Scalar is_outside = wrapped.cast(DType::U64) >= count.cast(DType::U64);
  const auto report = [&] {
    const Values fields = {given.value(), size, expr::index(b_, std::ssize(kernel_.checks) - 1)};
    for (int64_t i = 0; i < std::ssize(fields); ++i) b_.create(kStoreOp, {fault_, expr::index(b_, i), fields[i]});
    return Values{};
  };
  build_if(b_, is_outside.value(), report, [] { return Values{}; });
  return select(is_outside, 0, wrapped).value();
}

Value* Elements::remember(const Value* tensor, const Place& at, Value* element) {
  return known_[key(tensor, at)] = element;
}

Values Elements::scoped(const std::function<Values()>& body) {
  const auto outside = known_;
  Values results = body();
  known_ = outside;
  return results;
}

Value* Elements::offset_of(const Place& at) {
  Scalar offset(b_, zero_);
  for (const auto& [index, size] : at) offset = offset * Scalar(b_, size) + Scalar(b_, index);
  return offset.value();
}

void Elements::store_if_output(const Value* tensor, const Place& at) {
  if (std::ranges::count(fusion_.outputs, tensor) == 0) return;
  Value* element = Scalar(b_, read(tensor, at)).cast(tensor->dtype()).value();
  b_.create(kStoreOp, {buffers_.at(tensor), offset_of(at), element});
}

bool Elements::is_computed(const Value* tensor) const {
  return std::ranges::count(fusion_.ops, tensor->producer()) > 0;
}

void Elements::add_buffer(const Value* tensor) {
  if (buffers_.contains(tensor)) return;
  buffers_[tensor] =
      kernel_.program.add_input(fmt::format("buffer{}", kernel_.tensors.size()), Type::unranked(tensor->dtype()));
  kernel_.tensors.push_back(tensor);
}

Value* Elements::add_size(LoopKernel::Size size) {
  const bool may_be_zero = size.is_slice_start;
  kernel_.sizes.push_back(std::move(size));
  return Builder(*zero_->producer())(kSizeOp, {},
                                     {{kIndexAttr, std::ssize(kernel_.sizes) - 1}, {kMayBeZeroAttr, may_be_zero}});
}

Value* Elements::fetch(const Value* tensor, const Place& at) {
  Value* element = is_number(tensor) ? constant(b_, tensor->constant()->load().reshaped({}))
                                     : b_(kLoadOp, {buffers_.at(tensor), offset_of(at)});
  return Scalar(b_, element).widened().value();
}

Value* Elements::compute(const Operation& op, const Place& at) {
  if (op.def().element) return op.def().element(*this, op, at);
  // A reduction over more than one element was remembered by its pass.
  if (op.has(Trait::Reduces)) return gives_index(op) ? zero_ : read(op.operand(0), at);
  Values operands;
  for (const Value* operand : op.operands()) operands.push_back(read_broadcast(operand, at));
  // Only a cast rounds to a half type.
  const DType dtype = op.result()->dtype();
  return Scalar(b_, apply_formula(b_, op, operands, is_free_to_repeat(op) ? dtype : wide(dtype))).widened().value();
}

}  // namespace pirogue::expr
