#pragma once

#include "pir/context.h"
#include "pir/operation.h"

/// Paddle's ops with Paddle's semantics, on SSA values. Each is one row of a table.
///
/// An op's attribute `slots` names the input slot of each operand. It is left empty when the operands fill the
/// row's first slots, one each.
namespace pirogue::paddle {

class Lowering;

/// In a row, the slot `X.lod` stands for the sequence offsets of the variables in `X`, as i64. An op whose row has no
/// such slot passes on the offsets of its first operand that has any.
inline constexpr std::string_view kLodSuffix = ".lod";

/// How each generation of Paddle writes a row's op, where that differs from the row. `signature.h` has the notation.
struct Spelling {
  std::string_view paddle3, paddle2;
  /// Read, but written as other ops.
  bool is_read_only = false;
};

/// For an op that only some builds of Paddle run, or that means something else here, as one on complex values does.
inline Spelling read_only(std::string_view paddle3 = "") { return {paddle3, "-", true}; }

struct Row {
  /// The op's type in a legacy program.
  std::string_view type;
  /// Input slots. An attribute's name stands for the variable that the attribute may refer to,
  /// and an output slot for the variable that the op updates in place.
  std::vector<std::string_view> inputs;
  /// The slots that become results; Paddle's other outputs serve only training. `Out.lod` follows `Out`.
  /// Slots that end in `[]` are variadic, and all have the same length.
  std::vector<std::string_view> outputs;
  /// With the defaults that Paddle supplies to old files.
  std::vector<AttrDef> attrs;
  /// Computes the results with `tensor` and `cf` ops. Result types are inferred by running it.
  Values (*lower)(Lowering&) = nullptr;
  Spelling spelling;
  /// Parameterises a `lower` that serves several rows: the `tensor` op to build, or a variant's name.
  std::string_view target;
  /// As `OpDef::gradient`. Overrides the gradient of the lowering.
  Values (*gradient)(Builder&, const Operation&, const Values& result_gradients) = nullptr;
};

/// The slot in which a random op takes and returns `cf::kRandomState`. No file has it.
inline constexpr std::string_view kCounter = "Counter";
/// The slot for the indices of the rows that the gradient in `Grad` holds, if it is sparse.
inline constexpr std::string_view kSparseRows = "SparseRows";

/// An attribute of every op: the slots that hold complex tensors. Each is a real one, with a last axis of size 2.
inline constexpr std::string_view kComplexSlots = "complex_slots";
/// Set if the file declares the result's shape as [1], as Paddle did up to 2.4, where it now has rank 0.
inline constexpr std::string_view kScalarAsVector = "scalar_as_vector";
/// The number of results, for an op whose attributes do not determine it.
inline constexpr std::string_view kResultCount = "result_count";

Dialect dialect();

/// The op for a row, to be added to a dialect named `paddle`.
OpDef define(Row row);
const Row* find_row(const Context& context, std::string_view type);

/// Null for an op of another dialect.
const Row* row_of(const Operation& op);
/// Null if the row has none of that name.
const AttrDef* find_attr(const Row& row, std::string_view name);
/// The attribute `slots` for operands in these slots.
NamedAttribute slots_attribute(const Row& row, Strings slots);

/// The operands or results in one slot of a Paddle op.
Values operands_in(const Operation& op, std::string_view slot);
Values results_in(const Operation& op, std::string_view slot);

inline bool is_lod_slot(std::string_view slot) { return slot.ends_with(kLodSuffix); }
inline bool is_variadic(std::string_view slot) { return slot.find("[]") != std::string_view::npos; }
/// The name of the slot in a file: `Out` for `Out[]` and for `Out.lod`.
inline std::string_view base_of(std::string_view slot) { return slot.substr(0, slot.find_first_of("[.")); }

inline constexpr int64_t kComplex64 = 23, kComplex128 = 24;
inline bool is_complex_code(int64_t code) { return code == kComplex64 || code == kComplex128; }
/// The dtype that Paddle's files mean by `code`, or that of a complex number's parts. Fails on one that Pirogue lacks.
DType dtype_of_code(int64_t code);
int64_t code_of_dtype(DType dtype);

}  // namespace pirogue::paddle
