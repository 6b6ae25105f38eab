#include "dialects/tensor/transforms/tie_embeddings.h"

#include <algorithm>

#include "dialects/tensor/op_views.h"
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

/// Bit for bit. `other` has the shape of `table`, or of its transpose.
bool has_same_elements(const Weight& table, const Weight& other, bool is_transposed) {
  constexpr int64_t kStrip = 16;
  const Tensor first = table.load(), second = other.load();
  if (!is_transposed) return first.bytes() == second.bytes();
  const auto *a = reinterpret_cast<const uint32_t*>(first.data()),
             *b = reinterpret_cast<const uint32_t*>(second.data());
  const int64_t rows = table.shape()[0], columns = table.shape()[1];
  for (int64_t strip = 0; strip < rows; strip += kStrip) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = strip; row < std::min(strip + kStrip, rows); ++row) {
        if (a[row * columns + column] != b[column * rows + row]) return false;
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
  return other.shape() == wanted && other.has_data() && has_same_elements(own, other, !matmul.transpose_right());
}

}  // namespace

void tie_embeddings(Program& program) {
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
