#pragma once

#include "pir/program.h"

namespace pirogue::tensor {

/// Has a language model's last matmul read the table of its embedding, where its weights are that table or its
/// transpose. A back end can then store them once.
///
///   gather(table, ids);  x @ transpose(table)        =>    gather(table, ids);  x @ table {transpose_right}
///   gather(table, ids);  x @ a constant equal to that
void tie_embeddings(Program& program);

/// Whether `op` looks up rows of a large constant matrix, which nothing but such look-ups and tied matmuls read.
bool is_embedding(const Operation& op);
/// One that multiplies by the transpose of `table`, or null.
const Operation* tied_matmul(const Value* table);

}  // namespace pirogue::tensor
