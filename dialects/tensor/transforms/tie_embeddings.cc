#include "dialects/tensor/transforms/tie_embeddings.h"

#include <algorithm>

#include "dialects/tensor/op_views.h"
#include "dialects/tensor/tensor.h"
#include "pir/rewriter.h"
#include "pir/walk.h"

namespace pirogue::tensor {
namespace {

/// A look-up in a smaller table is better fused with what follows.
constexpr size_t kMinTableBytes = 1 << 20;

bool is_table(const Value* value) {
  const Weight* weight = value->constant();
  return weight && weight->dtype() == DType::F32 && weight->shape().size() == 2 &&
         weight->byte_size() >= kMinTableBytes;
}

bool looks_up_rows(const Use& use) {
  return use.user->is(kGatherOp) && use.index == 0 && use.user->operand(0)->type().axis(use.user->attr(kAxisAttr)) == 0;
}

bool is_tied(const Use& use) {
  const auto matmul = MatmulOp::dyn_cast(use.user);
  return matmul && use.index == 1 && matmul.transpose_right() && !matmul.transpose_left();
}

/// Whether `visit` holds for the bits of each element of `table` and of its counterpart in `transposed`.
template <class Visit>
bool all_transposed(const Tensor& table, const Tensor& transposed, const Visit& visit) {
  constexpr int64_t kStrip = 16;
  auto *a = reinterpret_cast<uint32_t*>(table.data()), *b = reinterpret_cast<uint32_t*>(transposed.data());
  const int64_t rows = table.shape()[0], columns = table.shape()[1];
  for (int64_t strip = 0; strip < rows; strip += kStrip) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = strip; row < std::min(strip + kStrip, rows); ++row) {
        if (!visit(a[row * columns + column], b[column * rows + row])) return false;
      }
    }
  }
  return true;
}

bool multiplies_by_transpose(MatmulOp matmul, const Value* table) {
  const auto transpose = TransposeOp::producer_of(matmul.right());
  if (transpose && transpose.input() == table) return transpose.perm() == Ints{1, 0} && !matmul.transpose_right();
  if (!is_table(matmul.right()) || matmul.right() == table) return false;
  const Weight &own = *table->constant(), &other = *matmul.right()->constant();
  const Shape wanted = matmul.transpose_right() ? own.shape() : Shape{own.shape()[1], own.shape()[0]};
  if (other.shape() != wanted || !other.has_data()) return false;
  return matmul.transpose_right() ? own.load().bytes() == other.load().bytes()
                                  : all_transposed(own.load(), other.load(), std::equal_to());
}

/// Where the matmul's weights are the constant and the table is their transpose, makes the table a constant too.
bool store_as_table(Rewriter& b, TransposeOp transpose) {
  if (!is_table(transpose.input()) || !transpose.input()->constant()->has_data() || transpose.perm() != Ints{1, 0} ||
      std::ranges::none_of(transpose.result()->uses(), looks_up_rows)) {
    return false;
  }
  const Tensor weights = transpose.input()->constant()->load(),
               table(DType::F32, {weights.shape()[1], weights.shape()[0]});
  all_transposed(table, weights, [](uint32_t& to, uint32_t from) {
    to = from;
    return true;
  });
  return b.replace(constant(b, table));
}

}  // namespace

void tie_embeddings(Program& program) {
  apply_patterns(program.body(), {store_as_table});
  Values tables;
  walk(program.body(), [&](Operation& op) {
    if (!op.has(Trait::Constant) || !is_table(op.result()) || !op.result()->constant()->has_data()) return;
    if (std::ranges::any_of(op.result()->uses(), looks_up_rows)) tables.push_back(op.result());
  });
  for (Value* table : tables) {
    for (Operation* op : all_ops(program.body())) {
      const auto matmul = MatmulOp::dyn_cast(op);
      if (!matmul || matmul.transpose_left() || !multiplies_by_transpose(matmul, table)) continue;
      if (table->producer() != &program.body().front()) table->producer()->move_before(program.body().front());
      op->set_operand(1, table);
      op->set_attr(kTransposeRightAttr, true);
    }
  }
}

bool is_embedding(const Operation& op) {
  const Value* table = op.operand(0);
  return is_table(table) &&
         std::ranges::all_of(table->uses(), [](const Use& use) { return looks_up_rows(use) || is_tied(use); });
}

const Operation* tied_matmul(const Value* table) {
  const auto use = std::ranges::find_if(table->uses(), is_tied);
  return use == table->uses().end() ? nullptr : use->user;
}

}  // namespace pirogue::tensor
