#pragma once

#include "pir/context.h"
#include "pir/operation.h"

/// Paddle's ops as Paddle means them, on immutable values. Each is one row of a table.
///
/// An op's attribute `slots` names the input slot of each operand. It is left empty when the operands fill the
/// row's first slots, one each.
namespace pirogue::paddle {

class Lowering;

/// In a row, the slot `X.lod` stands for the sequence offsets of the variables in `X`, as i64. An op whose row has no
/// such slot passes on the offsets of its first operand that has any.
inline constexpr std::string_view kLodSuffix = ".lod";

struct Row {
  /// The op's type in a legacy program.
  std::string_view type;
  /// Slots. An attribute's name among them stands for the variable that such an attribute may refer to,
  /// and an output slot for the variable that the op changes.
  std::vector<std::string_view> inputs;
  /// The slots that become results. Paddle's other outputs serve only training. `Out.lod` comes after `Out`.
  std::vector<std::string_view> outputs;
  /// With the defaults that Paddle supplies to old files.
  std::vector<AttrDef> attrs;
  /// Computes the results with `tensor` and `cf` ops. Result types are inferred by running it.
  Values (*lower)(Lowering&) = nullptr;
  /// For a `lower` that serves several rows: what this one maps to.
  std::string_view target;
};

/// Set on an op whose result has rank 0 in today's Paddle, where the file declares the shape [1], as up to 2.4.
inline constexpr std::string_view kScalarAsVector = "scalar_as_vector";
/// Set on an op whose number of results only its output list tells.
inline constexpr std::string_view kResultCount = "result_count";

Dialect dialect();

/// The op for a row, to be added to a dialect named `paddle`.
OpDef define(Row row);
const Row* find_row(const Context& context, std::string_view type);

/// The attribute `slots` for operands in these slots.
NamedAttribute slots_attribute(const Row& row, Strings slots);

/// The dtype that Paddle's files mean by `code`. Fails on one that Pirogue lacks.
DType dtype_of_code(int64_t code);
int64_t code_of_dtype(DType dtype);

}  // namespace pirogue::paddle
