#include "translator/paddle/input_types.h"

#include <algorithm>

#include "dialects/paddle/paddle.h"
#include "pir/inference.h"
#include "pir/walk.h"

namespace pirogue {
namespace {

enum class Trust : uint8_t { Nothing, ShortLists, Everything };

void set_input_types(Program& program, Trust trust) {
  int symbol_count = 0;
  for (Value* input : program.inputs()) {
    const Shape& declared = program.declared_shape(input->index()).value();
    const bool is_short_list =
        is_integer(input->dtype()) && declared.size() == 1 && declared[0] <= 2 * int64_t{kMaxRank};
    const bool is_trusted = trust == Trust::Everything || (trust == Trust::ShortLists && is_short_list);
    Dims dims;
    for (const int64_t size : declared) {
      dims.push_back(is_trusted && size >= 0 ? size : Dim::symbol(fmt::format("s{}", symbol_count++)));
    }
    input->set_facts({Type::tensor(input->dtype(), std::move(dims))});
  }
}

}  // namespace

void settle_input_types(Program& program, bool is_checked) {
  for (const Trust trust : {Trust::Nothing, Trust::ShortLists, Trust::Everything}) {
    if (is_checked && trust != Trust::Everything) continue;
    try {
      set_input_types(program, trust);
      return infer_types(program.body());
    } catch (const Error&) {
      if (trust == Trust::Everything) throw;
    }
  }
}

Values inputs_of_any_rank(const Program& program) {
  if (std::ranges::none_of(all_ops(program.body()), [](const Operation* op) { return paddle::row_of(*op); })) return {};
  Values inputs = program.inputs();
  std::erase_if(inputs, [&](const Value* input) {
    const Type& type = input->type();
    return !program.declared_shape(input->index()) || input->name().ends_with(kOffsetsSuffix) || !type.has_rank() ||
           !std::ranges::all_of(type.dims(), [](const Dim& size) { return size.symbol_name().has_value(); });
  });
  return inputs;
}

void set_input_ranks(Program& program, const std::map<std::string, int64_t>& ranks) {
  if (ranks.empty()) return;
  for (Value* input : program.inputs()) {
    const auto rank = ranks.find(input->name());
    if (rank == ranks.end()) continue;
    Dims dims;
    for (int64_t axis = 0; axis < rank->second; ++axis) {
      dims.push_back(Dim::symbol(fmt::format("s{}_{}", input->index(), axis)));
    }
    input->set_facts({Type::tensor(input->dtype(), std::move(dims))});
  }
  infer_types(program.body());
}

}  // namespace pirogue
