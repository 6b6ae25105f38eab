#include <algorithm>
#include <map>
#include <utility>

#include "dialects/cf/lists.h"
#include "dialects/cf/ops.h"
#include "dialects/kernel/ops.h"
#include "dialects/tensor/slice_range.h"
#include "executor/runtime/instruction.h"
#include "executor/runtime/tensor_list.h"
#include "support/text.h"

namespace pirogue {
namespace {

size_t element_size_of(const Type& type) {
  const Type& tensor = cf::is_list(type) ? type.parameters()[0] : type;
  return tensor.is_tensor() ? size_of(tensor.dtype()) : 0;
}

/// The ops of `cf` on lists, and the copy of a list.
class ListInstruction : public Instruction {
 public:
  ListInstruction(const Operation& op, FrameLayout& layout)
      : Instruction(op),
        action_(kActions.at(op.name())),
        element_size_(element_size_of(op.result()->type())),
        step_(op.has_attr(kStepAttr) ? op.attr(kStepAttr) : 1),
        axis_(op.has_attr(kAxisAttr) ? op.attr(kAxisAttr) : 0),
        stacks_(op.has_attr(kStackAttr) && op.attr(kStackAttr)) {
    for (const Value* operand : op.operands()) operands_.push_back(layout.slot_of(operand));
    for (const Value* result : op.results()) results_.emplace_back(layout.slot_of(result), layout.buffer_of(result));
  }

  void run(Frame& frame) const override { (this->*action_)(frame); }

 private:
  using Action = void (ListInstruction::*)(Frame&) const;
  static const std::map<std::string, Action> kActions;

  const Slot& operand(const Frame& frame, size_t index) const {
    const Slot& slot = frame.slots[operands_[index]];
    if (!slot.data) fail("reads a value that was never set");
    return slot;
  }
  TensorList& list(const Frame& frame) const { return *static_cast<TensorList*>(operand(frame, 0).data); }
  Slot& result(Frame& frame, size_t index = 0) const { return frame.slots[results_[index].first]; }
  Buffer& buffer(Frame& frame, size_t index = 0) const { return frame.buffers[results_[index].second]; }

  int64_t integer(const Frame& frame, size_t index) const {
    const auto& [data, shape] = operand(frame, index);
    if (element_count(shape) != 1) fail("an index must be one integer, found the shape {}", bracketed(shape));
    int64_t value = 0;
    load_elements(op().operand(index)->dtype(), data, 1, &value);
    return value;
  }

  void create(Frame& frame) const {
    buffer(frame).list().clear();
    result(frame).data = &buffer(frame).list();
  }

  void copy(Frame& frame) const {
    const auto* original = static_cast<const TensorList*>(frame.slots[operands_[0]].data);
    if (original) buffer(frame).list().assign(*original, element_size_);
    result(frame).data = original ? &buffer(frame).list() : nullptr;
  }

  void length(Frame& frame) const {
    int64_t size = list(frame).size();
    buffer(frame).hold_copy({&size}, sizeof size, result(frame));
  }

  void read(Frame& frame) const {
    const int64_t index = integer(frame, 1);
    const bool falls_back = operands_.size() > 2 && !list(frame).has(index);
    buffer(frame).hold_copy(falls_back ? operand(frame, 2) : list(frame).at(index), element_size_, result(frame));
  }

  void has(Frame& frame) const {
    bool is_there = list(frame).has(integer(frame, 1));
    buffer(frame).hold_copy({&is_there}, sizeof is_there, result(frame));
  }

  void unset(Frame& frame) const {
    if (const int64_t index = integer(frame, 1); list(frame).has(index)) list(frame).write(index, {}, element_size_);
    result(frame).data = &list(frame);
  }

  void write(Frame& frame) const {
    list(frame).write(integer(frame, 1), operand(frame, 2), element_size_);
    result(frame).data = &list(frame);
  }

  void slice(Frame& frame) const {
    const auto [first, count] = tensor::slice_range(list(frame).size(), integer(frame, 1), integer(frame, 2), step_);
    list(frame).keep(first.value(), count.value(), step_);
    result(frame).data = &list(frame);
  }

  /// Sets the shape of the joined tensor and the sizes of its parts, and gives the place of the axis.
  int64_t measure_parts(const TensorList& parts, Shape& joined, int64_t* sizes) const {
    const Shape& first = parts.at(0).shape;
    const int64_t rank = std::ssize(first) + stacks_, axis = axis_ < 0 ? axis_ + rank : axis_;
    if (axis < 0 || axis >= rank) fail("axis {} is outside items of the shape {}", axis_, bracketed(first));
    joined = first;
    if (stacks_) joined.insert(joined.begin() + axis, 1);
    joined[axis] = 0;
    for (int64_t i = 0; i < parts.size(); ++i) {
      const Shape& shape = parts.at(i).shape;
      bool fits = shape.size() == first.size();
      for (int64_t k = 0; fits && k < std::ssize(shape); ++k) fits = shape[k] == first[k] || (k == axis && !stacks_);
      if (!fits) {
        fail("cannot join items of the shapes {} and {} along axis {}", bracketed(first), bracketed(shape), axis_);
      }
      joined[axis] += sizes[i] = stacks_ ? 1 : shape[axis];
    }
    return axis;
  }

  void concat(Frame& frame) const {
    const TensorList& parts = list(frame);
    if (parts.size() == 0) fail("cannot join the items of an empty list");
    Slot &joined = result(frame), &sizes = result(frame, 1);
    sizes.shape.assign(1, parts.size());
    sizes.data = buffer(frame, 1).reserve(parts.size() * sizeof(int64_t));
    const int64_t axis = measure_parts(parts, joined.shape, static_cast<int64_t*>(sizes.data));
    joined.data = buffer(frame).reserve(checked_byte_size(op().result()->dtype(), joined.shape));

    auto* out = static_cast<std::byte*>(joined.data);
    const int64_t rows = element_count(joined.shape) == 0 ? 0 : element_count(std::span(joined.shape).first(axis));
    if (Stream* stream = buffer(frame).stream(); stream && rows > 0) {
      const size_t pitch = element_count(joined.shape) / rows * element_size_;
      for (int64_t i = 0; i < parts.size(); ++i) {
        const size_t bytes = element_count(parts.at(i).shape) / rows * element_size_;
        stream->copy({parts.at(i).data, std::exchange(out, out + bytes), bytes, static_cast<size_t>(rows), pitch});
      }
      return;
    }
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < parts.size(); ++i) {
        const auto& [data, shape] = parts.at(i);
        const size_t bytes = element_count(shape) / rows * element_size_;
        out = std::copy_n(static_cast<const std::byte*>(data) + row * bytes, bytes, out);
      }
    }
  }

  Action action_;
  size_t element_size_;
  int64_t step_, axis_;
  bool stacks_;
  std::vector<size_t> operands_;
  std::vector<std::pair<size_t, size_t>> results_;  // slot, buffer
};

const std::map<std::string, ListInstruction::Action> ListInstruction::kActions = {
    {cf::kListNewOp, &ListInstruction::create},  {cf::kListLengthOp, &ListInstruction::length},
    {cf::kListReadOp, &ListInstruction::read},   {cf::kListWriteOp, &ListInstruction::write},
    {cf::kListSliceOp, &ListInstruction::slice}, {cf::kListConcatOp, &ListInstruction::concat},
    {cf::kListHasOp, &ListInstruction::has},     {cf::kListUnsetOp, &ListInstruction::unset},
    {kernel::kCopyOp, &ListInstruction::copy}};

}  // namespace

std::unique_ptr<Instruction> make_list_instruction(const Operation& op, FrameLayout& layout) {
  return std::make_unique<ListInstruction>(op, layout);
}

}  // namespace pirogue
