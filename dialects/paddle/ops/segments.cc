#include "dialects/paddle/ops/segments.h"

#include "dialects/tensor/ops.h"
#include "support/text.h"

namespace pirogue::paddle {
namespace {

std::string lod_slot(std::string_view slot) { return std::string(slot) + std::string(kLodSuffix); }

/// The offsets' name in error messages.
std::string name_of(const Value* offsets, std::string_view slot) {
  return offsets->name().empty() ? fmt::format("the offsets (.lod0) of {}", slot)
                                 : fmt::format("the offsets {} of {}", quote(offsets->name()), slot);
}

Term running_sum(const Term& list) {
  return Term::build(tensor::kScanOp, {list}, {{kKindAttr, Reduction::Sum}, {kAxisAttr, 0}});
}

/// Prepends an element during the check, since a check on an empty tensor would not run.
Term checked_list(const Term& list, const Term& holds, std::string_view message) {
  return list.list({0, list}).checked(holds, message).from(0, 1);
}

}  // namespace

Segments Segments::of(Lowering& l, std::string_view slot, size_t index) {
  const Values variables = l.inputs(slot), offsets = l.inputs(lod_slot(slot));
  if (variables.empty() || offsets.size() != variables.size()) {
    fail("{} needs sequence offsets, but no input NAME.lod0 or op before this gives it any", slot);
  }
  return checked(Term(l, offsets[index]), Term(l, variables[index]).size(0), name_of(offsets[index], slot));
}

Segments Segments::of(Lowering& l, std::string_view slot, const Term& fallback) {
  const Term rows = term(l, slot).size(0);
  const auto own = optional_term(l, lod_slot(slot));
  if (!own) return checked(fallback, rows, fmt::format("the offsets (.lod0) of {}", slot));
  const Term unless_given = fallback.slice(0, 0, select(own->size(0) == 0, fallback.size(0), 0));
  return checked(own->list({*own, unless_given}), rows, name_of(*own, slot));
}

Segments Segments::of_boxes(Lowering& l, std::string_view slot, std::string_view counts_slot) {
  const auto counts = optional_term(l, counts_slot);
  if (!counts) return of(l, slot);
  return checked(of_lengths(*counts).offsets(), term(l, slot).size(0), fmt::format("the sums of {}", counts_slot));
}

Segments Segments::checked(const Term& offsets, const Term& rows, std::string_view name) {
  const Term list = offsets.list({offsets});
  const Term holds = concat({(list.size(0) > 0).flatten(), list.slice(0, 0, 1) == 0, list.from(0, -1) == rows,
                             list.slice(0, 0, -1) <= list.from(0, 1)});
  return {checked_list(list, holds, fmt::format("{} are missing, or do not rise from 0 to the number of rows", name)),
          rows};
}

Segments Segments::of_lengths(const Term& lengths) {
  const Term offsets = running_sum(lengths.list({0, lengths}));
  return {offsets, offsets.take(offsets.size(0) - 1)};
}

Segments Segments::even(const Term& count, const Term& length) {
  return {count.iota(count + 1) * length, count * length};
}

Term Segments::segment_ids() const {
  return running_sum(offsets_.filled({rows_ + 1}, 0).scatter(Reduction::Sum, ends(), 1)).slice(0, 0, rows_);
}

Segments Segments::keeping(const Term& indices) const {
  return of_lengths(offsets_.filled({count()}, 0).scatter(Reduction::Sum, segment_ids().take(indices), 1));
}

Term Segments::pad(const Term& x, const Term& steps, const Term& filler) const {
  const Term rows = starts().unsqueeze({1}) + offsets_.iota(steps);
  return with_extra_row(x, filler).take(select(rows < ends().unsqueeze({1}), rows, rows_));
}

Term Segments::unpad(const Term& padded) const {
  return padded.flatten(0, 1).take(segment_ids() * padded.size(1) + positions());
}

Term offsets_or_none(Lowering& l, std::string_view slot) {
  return optional_term(l, lod_slot(slot)).value_or(Term(l, tensor::sizes(l, {})));
}

Term checked_lengths(Lowering& l, std::string_view slot, const Term& limit) {
  const Term lengths = limit.list({term(l, slot)});
  return lengths.checked((lengths >= 0) & (lengths <= limit), fmt::format("{} is negative or too long", slot));
}

Term with_count(const Term& list, const Term& count, std::string_view message) {
  return list.checked(list.size(0) == count, message);
}

Term along_rows(const Term& list, const Term& x) { return list.unsqueeze(tensor::iota(1, x.rank())); }

Term with_extra_row(const Term& x, const Term& filler) {
  return concat({x, x.like(filler).broadcast({1, x.shape().from(0, 1)})});
}

}  // namespace pirogue::paddle
