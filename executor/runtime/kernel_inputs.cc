#include "executor/runtime/kernel_inputs.h"

#include <algorithm>
#include <unordered_set>

#include "dialects/kernel/ops.h"
#include "pir/inference.h"
#include "pir/walk.h"

namespace pirogue {
namespace {

/// What the ops of the site, and those inside them, take as size operands.
std::unordered_set<const Value*> size_operands_of(const Site& site) {
  std::unordered_set<const Value*> values;
  const auto note = [&](const Operation& op) {
    for (size_t i = 0; i < op.operands().size(); ++i) {
      if (op.def().is_size_operand(i)) values.insert(op.operand(i));
    }
  };
  for (const Operation* op : site.ops) {
    note(*op);
    for (const auto& region : op->regions()) walk(*region, note);
  }
  return values;
}

/// A fusion's kernel takes them in when it is prepared, be it of one op.
bool reads_sizes_on_each_run(const Operation& root) {
  return root.def().shape_key && chosen_key(*root.parent()).op != kFusion;
}

}  // namespace

KernelInputs::KernelInputs(const Site& site, FrameLayout& layout)
    : root_(site.root()), has_shape_key_(reads_sizes_on_each_run(root_)), index_(layout.new_prepared_index()) {
  const auto size_operands = size_operands_of(site);
  for (const Value* input : site.inputs) {
    const bool is_carry = input->block()->parent() == &root_;
    const bool holds_sizes = is_integer(input->dtype()) && !is_carry && size_operands.contains(input);
    const KernelDef* def = root_.parent() && root_.parent()->is(kernel::kCallOp)
                               ? layout.registry().find(chosen_key(*root_.parent()))
                               : nullptr;
    bool is_packed = def && def->packs && input->constant();
    for (const Use& use : input->uses()) {
      if (is_packed && use.user->parent() == root_.parent()) is_packed = def->packs(*use.user, use.index);
    }
    inputs_.push_back({is_packed ? layout.shape_slot(input) : layout.slot_of(input), input->dtype(), holds_sizes,
                       is_packed ? input->constant() : nullptr});
  }
  // A shape key is made from size operands alone, and a value may stand in two places.
  for (size_t i = 0; has_shape_key_ && i < root_.operands().size(); ++i) {
    inputs_[i].holds_sizes = root_.def().is_size_operand(i);
  }
}

bool KernelInputs::are_all_set(const Frame& frame) const {
  return std::ranges::all_of(inputs_, [&](const Input& input) { return frame.slots[input.slot].data != nullptr; });
}

std::vector<Facts> KernelInputs::facts(const Frame& frame) const {
  std::vector<Facts> facts;
  for (const auto& [slot, dtype, holds_sizes, packed] : inputs_) {
    const auto& [data, shape] = frame.slots[slot];
    facts.push_back(holds_sizes ? facts_of(Tensor::copy_of(dtype, shape, data)) : Facts{Type::of_shape(dtype, shape)});
  }
  return facts;
}

void KernelInputs::start_call(const Frame& frame, CallSpace& space) const {
  space.inputs.clear();
  space.outputs.clear();
  for (const Input& input : inputs_) space.inputs.push_back(frame.slots[input.slot].data);
}

void KernelInputs::make_key(Frame& frame) const {
  Ints &key = frame.key, &sizes = frame.sizes;
  key.assign(1, static_cast<int64_t>(index_));
  sizes.clear();
  for (const Input& input : inputs_) {
    const auto& [data, shape] = frame.slots[input.slot];
    if (!data && !input.packed) fail("reads a value that was never set");
    key.push_back(std::ssize(shape));
    for (const int64_t size : shape) key.push_back(size);
    if (!input.holds_sizes) continue;
    const int64_t count = std::min(element_count(shape), kMaxTrackedElements);
    sizes.resize(sizes.size() + count);
    load_elements(input.dtype, data, count, sizes.data() + sizes.size() - count);
  }
  if (has_shape_key_) root_.def().shape_key(root_, frame.slots[inputs_[0].slot].shape, sizes);
  for (const int64_t size : sizes) key.push_back(size);
}

}  // namespace pirogue
