#include "kernels/llvm/fusion/region_lowering.h"

#include <list>

#include "dialects/kernel/kernel.h"
#include "dialects/kernel/ops.h"
#include "kernels/declined.h"
#include "kernels/llvm/fusion/region_ops.h"
#include "pir/inference.h"

namespace pirogue::jit {
namespace {

using expr::Scalar;

/// Lowers the control flow. Every other op is first copied with static shapes, and "tensor" below means such a copy.
class RegionLowering {
 public:
  RegionLowering(Program& kernel, RegionData& data) : data_(data), b_(kernel, data), outside_(kernel.context()) {}

  void lower(const Site& site, const Signature& signature) {
    for (size_t i = 0; i < site.inputs.size(); ++i) {
      Value* buffer = b_.add_input(site.inputs[i]->dtype());
      if (site.inputs[i]->constant()) continue;
      Value* input = outside_.add_argument(signature.inputs[i].type);
      input->set_facts(signature.inputs[i]);
      tensors_.set(site.inputs[i], input);
      b_.bind(input, buffer);
    }
    const Operation& op = site.root();
    const bool is_loop = op.has(Trait::Loop);
    Values outputs;
    for (const Value* result : op.results()) outputs.push_back(b_.add_input(result->dtype()));
    // The instruction of the outermost loop names it in errors.
    const auto stop = [](const expr::Fault&, const Limits& limits) { limits.stop(); };
    const Values results = is_loop ? variables_for(read(op.region().arguments())) : lower_branch(op);
    if (is_loop) {
      assign(results, read(op.region().arguments()));
      lower_trips(op, results, b_.trips_made(), stop);
    }
    for (size_t i = 0; i < results.size(); ++i) {
      data_.output_shapes.push_back(shape_of(results[i]));
      if (is_small(results[i])) {
        b_.store(outputs[i], b_.whole(results[i]), load_whole(results[i]));
      } else if (!is_loop) {
        throw Declined("a result is large");
      }
    }
    b_.create(expr::kYieldOp, {});
  }

 private:
  /// A constant is copied for each use, since a rewrite erases one that it leaves unused.
  Values read(const Values& values) {
    for (const Value* value : values) {
      if (value->constant()) Builder(outside_).clone(*value->producer(), tensors_);
    }
    return tensors_(values);
  }

  Scalar load_whole(const Value* tensor) { return b_.load(b_.buffer_of(tensor), b_.whole(tensor)); }

  Value* load_condition(const Value* tensor) {
    if (element_count(shape_of(tensor)) != 1) throw Declined("a condition must be one bool");
    return load_whole(tensor).value();
  }

  /// Tensors to assign `like` to, of whose elements nothing is known. A large one keeps its buffer.
  Values variables_for(const Values& like) {
    Values variables;
    for (const Value* tensor : like) {
      variables.push_back(outside_.add_argument(tensor->type()));
      if (!is_small(tensor)) b_.bind(variables.back(), b_.buffer_of(tensor));
    }
    return variables;
  }

  /// All at once, since a value may be another of the variables.
  void assign(const Values& variables, const Values& values) {
    std::vector<std::pair<const Value*, Scalar>> stores;
    for (size_t i = 0; i < variables.size(); ++i) {
      if (variables[i]->type() != values[i]->type()) throw Declined("a shape changes");
      if (is_small(values[i])) {
        stores.emplace_back(variables[i], load_whole(values[i]));
      } else if (b_.buffer_of(variables[i]) != b_.buffer_of(values[i])) {
        throw Declined("a large tensor changes its buffer");
      }
    }
    for (const auto& [variable, value] : stores) b_.store(b_.buffer_of(variable), b_.whole(variable), value);
  }

  /// Gives what the block yields.
  Values lower_block(const Block& block) {
    for (const Operation& op : block) {
      if (op.has(Trait::Constant | Trait::Terminator)) continue;
      tensors_.set(op.results(), op.has(Trait::Branch) ? lower_branch(op)
                                 : op.has(Trait::Loop) ? lower_loop(op)
                                                       : lower_op(op));
    }
    return read(block.terminator().operands());
  }

  Values lower_branch(const Operation& op) {
    Values results;
    const auto side = [&](size_t i) {
      return [&, i] {
        const Values yields = lower_block(op.region(i));
        if (i == 0) results = variables_for(yields);
        assign(results, yields);
        return Values{};
      };
    };
    expr::build_if(b_, load_condition(read(op.operands())[0]), side(0), side(1));
    return results;
  }

  Values lower_loop(const Operation& op) {
    const Values operands = read(op.operands()), initial(operands.begin() + 1, operands.end());
    Values carried = variables_for(initial);
    assign(carried, initial);
    const auto stop = [location = op.describe()](const expr::Fault&, const Limits& limits) {
      with_location(location, [&] { limits.stop(); });
    };
    const auto enter = [&] {
      lower_trips(op, carried, b_.index(0), stop);
      return Values{};
    };
    expr::build_if(b_, load_condition(operands[0]), enter, [] { return Values{}; });
    return carried;
  }

  /// For a loop whose condition holds.
  void lower_trips(const Operation& loop, const Values& carried, Scalar trips_made, const RegionData::Failure& stop) {
    tensors_.set(loop.region().arguments(), carried);
    Value* counter = b_.add_stack_buffer(DType::I64, 1);
    b_.store(counter, b_.index(0), trips_made);
    expr::build_while(b_, [&] {
      const Scalar trips = b_.load(counter, b_.index(0));
      b_.check_limits(trips, stop);
      b_.store(counter, b_.index(0), trips + 1);
      const Values yields = lower_block(loop.region());
      Value* again = load_condition(yields[0]);
      assign(carried, {yields.begin() + 1, yields.end()});
      return again;
    });
  }

  /// For a `kernel.call`, or an op with no region.
  Values lower_op(const Operation& op) {
    Block& block = copies_.emplace_back(b_.context());
    const bool is_call = op.is(kernel::kCallOp);
    for (const Operation* each : is_call ? kernel::ops_of(op) : std::vector{&op}) {
      copy_with_static_shapes(*each, block).set_origin(each->origin().empty() ? op.describe() : each->origin());
    }
    Builder(block).create(expr::kYieldOp, read(is_call ? op.region().terminator().operands() : op.results()));
    lower_tensor_ops(b_, block);
    return block.terminator().operands();
  }

  /// Declines an op that rejects its operands. That is an error only if a run reaches it, and the interpreter reports
  /// it.
  Operation& copy_with_static_shapes(const Operation& op, Block& block) {
    std::vector<Facts> operands;
    for (const Value* operand : read(op.operands())) operands.push_back(operand->facts());
    Operation& copy = Builder(block).clone(op, tensors_);
    try {
      const std::vector<Facts> results = infer(op, operands);
      for (Value* result : copy.results()) {
        result->set_facts(results[result->index()]);
        checked_byte_size(result->dtype(), result->type().static_shape().value_or(Shape{}));
      }
    } catch (const Error& error) {
      throw Declined(error.what());
    }
    return copy;
  }

  RegionData& data_;
  RegionBuilder b_;
  /// Holds the inputs, the variables and the constants.
  Block outside_;
  std::list<Block> copies_;
  ValueMap tensors_;
};

}  // namespace

RegionData lower_region(const Site& site, const Signature& signature, Program& kernel) {
  RegionData data;
  RegionLowering(kernel, data).lower(site, signature);
  return data;
}

}  // namespace pirogue::jit
