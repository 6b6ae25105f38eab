#include "kernels/llvm/fusion/region_builder.h"

#include <cstddef>

#include "kernels/declined.h"

namespace pirogue::jit {

using expr::Scalar;

Shape shape_of(const Value* tensor) {
  const auto shape = tensor->type().static_shape();
  if (!shape || element_count(*shape) == 0) throw Declined("a tensor is empty, or its shape depends on data");
  return *shape;
}

bool is_small(const Value* tensor) { return element_count(shape_of(tensor)) <= kMaxSmallElements; }

RegionBuilder::RegionBuilder(Program& kernel, RegionData& data)
    : Builder(kernel.body()),
      kernel_(kernel),
      data_(data),
      status_(add_input(DType::I64)),
      interrupt_(add_input(DType::U8)),
      max_trips_(parameter(0).value()),
      trips_made_(parameter(0).value()) {}

Scalar RegionBuilder::parameter(int64_t value) {
  data_.sizes.push_back(value);
  return {*this, (*this)(expr::kSizeOp, {}, {{kIndexAttr, std::ssize(data_.sizes) - 1}, {kMayBeZeroAttr, true}})};
}

void RegionBuilder::check_limits(Scalar trips, const RegionData::Failure& stop) {
  fail_if(trips >= Scalar(*this, max_trips_), stop);
  fail_if(Scalar(*this, (*this)(expr::kPollOp, {interrupt_})) != 0, stop);
}

Value* RegionBuilder::add_stack_buffer(DType dtype, int64_t count) {
  return Builder(kernel_.body().front())(expr::kAllocaOp, {}, {{kDtypeAttr, dtype}, {kCountAttr, count}});
}

Value* RegionBuilder::buffer_of(const Value* tensor) {
  Value*& buffer = buffers_[tensor];
  if (buffer) return buffer;
  if (!tensor->constant()) return buffer = add_stack_buffer(tensor->dtype(), element_count(shape_of(tensor)));
  data_.constants.push_back(tensor->constant()->load());
  return buffer = add_input(tensor->dtype());
}

Scalar RegionBuilder::whole(const Value* tensor) {
  const int64_t count = element_count(shape_of(tensor));
  if (count == 1) return index(0);
  return {*this, (*this)(expr::kRampOp, {index(0).value(), index(1).value()}, {{kLanesAttr, count}})};
}

void RegionBuilder::fail_if(Scalar condition, RegionData::Failure failure, const Values& fault) {
  const auto report = [&] {
    for (int64_t i = 0; i < std::ssize(fault); ++i) store(status_, index(i), {*this, fault[i]});
    store(status_, index(offsetof(RegionStatus, failure) / sizeof(int64_t)), index(std::ssize(data_.failures)));
    create(expr::kReturnOp, {});
    return Values{};
  };
  expr::build_if(*this, condition.value(), report, [] { return Values{}; });
  data_.failures.push_back(std::move(failure));
}

}  // namespace pirogue::jit
