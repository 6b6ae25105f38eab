// The parts are all the elements, how many each item has, all the sizes, and how many of those each has. Since an empty
// list cannot be joined, there is one more item at the end, which holds nothing.

#include "dialects/autodiff/packed_lists.h"

#include "dialects/cf/ops.h"
#include "dialects/tensor/flow.h"

namespace pirogue::autodiff {

using tensor::Term;
using tensor::Terms;
using tensor::while_loop;

Values pack_list(Builder& b, Value* list) {
  const Type& item_type = list->type().parameters()[0];
  if (item_type.is_none()) return {};
  const Term length(b, b(cf::kListLengthOp, {list}));
  const auto with = [&](Value* all, const Term& index, const Term& item) {
    return index.with(b(cf::kListWriteOp, {all, index, item}));
  };
  const auto begun = [&](DType dtype) {
    return with(b(cf::kListNewOp, {}), length, length.with(tensor::constant(b, Tensor(dtype, {0}))));
  };
  const auto trip = [&](const Terms& state) {
    const Term index = state[0], item = index.with(b(cf::kListReadOp, {list, index}));
    return Terms{index + 1, with(state[1], index, item.flatten()), with(state[2], index, item.shape())};
  };
  const Terms flat = while_loop([&](const Terms& state) { return state[0] < length; }, trip,
                                {length.integer(0), begun(item_type.dtype()), begun(DType::I64)});
  const Operation &elements = b.create(cf::kListConcatOp, {flat[1]}), &sizes = b.create(cf::kListConcatOp, {flat[2]});
  return {elements.result(0), elements.result(1), sizes.result(0), sizes.result(1)};
}

Value* unpack_list(Builder& b, const Values& parts, const Type& type) {
  Value* empty = b(cf::kListNewOp, {});
  if (parts.empty()) return empty;
  const Type& item_type = type.parameters()[0];
  const Term elements(b, parts[0]), counts(b, parts[1]), sizes(b, parts[2]), ranks(b, parts[3]);
  const auto trip = [&](const Terms& state) {
    const Term index = state[0], end = state[1] + counts.take(index), end_of_sizes = state[2] + ranks.take(index);
    Terms shape = {sizes.slice(0, state[2], end_of_sizes)};
    if (item_type.has_rank()) {
      const Term all = std::exchange(shape, {})[0];
      for (const Dim& dim : item_type.dims()) {
        shape.push_back(dim.is_constant() ? Term(dim.value()) : all.at(std::ssize(shape)));
      }
    }
    const Term item = elements.slice(0, state[1], end).reshape(shape);
    return Terms{index + 1, end, end_of_sizes, index.with(b(cf::kListWriteOp, {state[3], index, item}))};
  };
  const Term zero = counts.integer(0), length = counts.size(0) - 1;
  return while_loop([&](const Terms& state) { return state[0] < length; }, trip,
                    {zero, zero, zero, zero.with(empty)})[3];
}

}  // namespace pirogue::autodiff
