#include "dialects/cf/ops.h"
#include "dialects/cf/state.h"
#include "dialects/paddle/export/raising.h"
#include "pir/rewriter.h"
#include "pir/walk.h"

namespace pirogue::paddle {
namespace {

/// To Paddle, the seed 0 means the next draw of its generator.
Term draw(Raising& r, bool has_state) {
  const auto seed = tensor::known_elements(r.operand(1));
  if (seed ? seed->front() <= 0 || seed->front() > INT32_MAX : !has_state) r.refuse();
  const DType dtype = r.attr(kDtypeAttr);
  Raising::Slots operands;
  Attributes attributes = {{"seed", seed ? seed->front() : 0}, {"dtype", code_of_dtype(wide(dtype))}};
  r.give(r.operand().flatten(), "shape", "ShapeTensor", operands, attributes);
  const bool is_uniform = r.attr(kDistributionAttr) == Distribution::Uniform;
  if (is_uniform) attributes.push_back({"min", 0.0});
  return r.paddle(is_uniform ? "uniform_random" : "gaussian_random", operands, attributes).cast(dtype);
}

}  // namespace

void seed_dropouts(Block& body) {
  const Row* dropout = find_row(body.context(), "dropout_train");
  for (Operation& op : body) {
    if (row_of(op) != dropout || !operands_in(op, "Seed").empty() || operands_in(op, kCounter).empty()) continue;
    if (op.attr("fix_seed").as_bool() && op.attr("seed").as_int() != 0) continue;
    Strings slots = op.attr("slots").as_strings();
    slots.emplace_back("Seed");
    op.append_operand(operands_in(op, kCounter)[0]);
    op.set_attr("slots", slots);
  }
}

void raise_random_ops(Program& program, Era era) {
  const auto variables = cf::state_variables(program);
  const auto state = variables.find(std::string(cf::kRandomState));
  const bool has_state = state != variables.end();
  rewrite(program.body(), [&](Rewriter& b, const Operation& op) {
    Raising raising(b, op, era);
    return op.is(tensor::kRandomOp) && b.replace(draw(raising, has_state));
  });
  if (!has_state) return;
  for (Operation* op : all_ops(program.body())) {
    if (op->is(cf::kSetStateOp) && op->operand(0) == state->second->result()) op->erase();
  }
  Rewriter b(*state->second);
  b.replace(tensor::scalar(b, DType::I64, 0));
}

}  // namespace pirogue::paddle
