#include <algorithm>

#include "dialects/kernel/kernel.h"
#include "executor/instruction.h"
#include "executor/timeline.h"
#include "kernels/evaluate.h"
#include "pir/inference.h"

namespace pirogue {
namespace {

/// Works out its results' shapes by the ops' own inference, which also checks the inputs. That happens once for
/// each set of input shapes; after it, a run only compares a few integers.
class KernelInstruction : public Instruction {
 public:
  KernelInstruction(const Operation& op, FrameLayout& layout)
      : Instruction(op),
        registry_(layout.registry()),
        index_(layout.new_prepared_index()),
        site_{op.has(Trait::View) ? std::vector{&op} : kernel::ops_of(op), direct_reads(op)},
        keeps_memory_(site_.root().has(Trait::View | Trait::InPlace)) {
    for (const Value* input : site_.inputs) {
      inputs_.push_back({layout.slot_of(input), input->dtype(), holds_sizes(input)});
    }
    for (const Value* result : op.results()) {
      outputs_.push_back({layout.slot_of(result), op.has(Trait::View) ? 0 : layout.buffer_of(result)});
    }
    if (!op.has(Trait::View)) {
      kernel_ = registry_.find(key_of(site_.root(), op.attr("backend").as_string()))->compile(site_);
    }
  }

  void run(Frame& frame) const override {
    const Prepared& prepared = find_or_prepare(frame);
    frame.inputs.clear();
    frame.outputs.clear();
    for (const Input& input : inputs_) frame.inputs.push_back(frame.slots[input.slot].data);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      Slot& slot = frame.slots[outputs_[i].slot];
      slot.shape = prepared.output_shapes[i];
      slot.data = keeps_memory_ && i == 0 ? frame.slots[inputs_[0].slot].data
                                          : frame.buffers[outputs_[i].buffer].reserve(prepared.output_bytes[i]);
      frame.outputs.push_back(slot.data);
    }
    if (prepared.launch.run) {
      prepared.launch.run({frame.inputs, frame.outputs, frame.scratch.reserve(prepared.launch.scratch_bytes)});
    }
  }

 private:
  struct Input {
    size_t slot;
    DType dtype;
    bool holds_sizes;
  };
  struct Output {
    size_t slot, buffer;
  };

  bool holds_sizes(const Value* input) const {
    for (const Operation* op : site_.ops) {
      for (const size_t i : op->def().size_operands) {
        if (i < op->operands().size() && op->operand(i) == input && is_integer(input->dtype())) return true;
      }
    }
    return false;
  }

  void make_key(Frame& frame) const {
    Ints& key = frame.key;
    key.clear();
    key.push_back(static_cast<int64_t>(index_));
    for (const Input& input : inputs_) {
      const auto& [data, shape] = frame.slots[input.slot];
      if (!data) fail("reads a value that was never set");
      key.push_back(std::ssize(shape));
      for (const int64_t size : shape) key.push_back(size);
      if (!input.holds_sizes) continue;
      const int64_t count = std::min(element_count(shape), kMaxTrackedElements);
      key.resize(key.size() + count);
      load_elements(input.dtype, data, count, key.data() + key.size() - count);
    }
  }

  const Prepared& find_or_prepare(Frame& frame) const {
    make_key(frame);
    std::shared_ptr<Prepared>& last = frame.last_prepared[index_];
    if (last && last->key == frame.key) return *last;
    last = frame.cache.find(frame.key);
    if (!last) frame.cache.add(last = prepare(frame));
    return *last;
  }

  Signature signature_in(const Frame& frame) const {
    Signature signature;
    std::unordered_map<const Value*, Facts> known;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const auto& [data, shape] = frame.slots[inputs_[i].slot];
      const DType dtype = inputs_[i].dtype;
      known[site_.inputs[i]] = signature.inputs.emplace_back(
          inputs_[i].holds_sizes ? facts_of(Tensor::copy_of(dtype, shape, data)) : Facts{Type::of_shape(dtype, shape)});
    }
    for (const Operation* op : site_.ops) {
      std::vector<Facts> operands;
      for (const Value* operand : op->operands()) operands.push_back(known.at(operand));
      signature.outputs = infer(*op, operands);
      for (const Value* result : op->results()) known[result] = signature.outputs[result->index()];
    }
    return signature;
  }

  std::shared_ptr<Prepared> prepare(const Frame& frame) const {
    const Signature signature = signature_in(frame);
    auto prepared = std::make_shared<Prepared>(Prepared{frame.key});
    for (size_t i = 0; i < outputs_.size(); ++i) {
      prepared->output_shapes.push_back(signature.output_shape(i));
      prepared->output_bytes.push_back(checked_byte_size(signature.output_dtype(i), prepared->output_shapes[i]));
    }
    if (kernel_ && std::ranges::any_of(prepared->output_bytes, std::identity())) {
      prepared->launch = kernel_(signature);
      if (!prepared->launch.run) prepared->launch = fall_back(registry_, site_, signature);
    }
    return prepared;
  }

  const KernelRegistry& registry_;
  size_t index_;
  Site site_;
  bool keeps_memory_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  Kernel kernel_;  // null for a view
};

}  // namespace

std::unique_ptr<Instruction> make_kernel_instruction(const Operation& op, FrameLayout& layout) {
  return std::make_unique<KernelInstruction>(op, layout);
}

}  // namespace pirogue
