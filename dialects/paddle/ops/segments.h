#pragma once

#include "dialects/paddle/terms.h"

namespace pirogue::paddle {

/// A partition of rows into sequences, or of boxes into images.
class Segments {
 public:
  /// By the offsets of the variable in `slot`, the `index`-th if it has several.
  static Segments of(Lowering& l, std::string_view slot, size_t index = 0);
  /// The same, or by `fallback` where the variable has no offsets, in the file or when it runs.
  static Segments of(Lowering& l, std::string_view slot, const Term& fallback);
  /// By the numbers in `counts_slot` if it is filled, and else by the offsets of `slot`.
  static Segments of_boxes(Lowering& l, std::string_view slot, std::string_view counts_slot);
  /// With a check at run time that `offsets` rise from 0 to `rows`. The message calls them `name`.
  static Segments checked(const Term& offsets, const Term& rows, std::string_view name);
  static Segments of_lengths(const Term& lengths);
  /// `count` segments of one length.
  static Segments even(const Term& count, const Term& length);
  /// Unchecked: the offsets must be valid by construction.
  Segments(const Term& offsets, const Term& rows) : offsets_(offsets), rows_(rows) {}

  const Term& offsets() const { return offsets_; }
  Term count() const { return offsets_.size(0) - 1; }
  Term starts() const { return offsets_.slice(0, 0, -1); }
  Term ends() const { return offsets_.from(0, 1); }
  Term lengths() const { return ends() - starts(); }
  /// The segment id of each row.
  Term segment_ids() const;
  /// The position of each row within its segment.
  Term positions() const { return offsets_.iota(rows_) - offsets_.take(segment_ids()); }
  /// The segments that remain when only the rows at `indices` are kept.
  Segments keeping(const Term& indices) const;

  /// The rows of `x` as [segment, step, ...], with `filler`, a row or a number, past the end of each segment.
  Term pad(const Term& x, const Term& steps, const Term& filler = 0) const;
  /// The rows of padded[segment, step, ...] that are in the segments.
  Term unpad(const Term& padded) const;

 private:
  Term offsets_, rows_;
};

/// The offsets of the variable in `slot`, unchecked, to be passed on. Empty if it has none.
Term offsets_or_none(Lowering& l, std::string_view slot);
/// The lengths in `slot`, as a list of i64, checked at run time to be in [0, `limit`].
Term checked_lengths(Lowering& l, std::string_view slot, const Term& limit);
/// `list`, with a check at run time that it has `count` rows.
Term with_count(const Term& list, const Term& count, std::string_view message);
/// A list shaped to broadcast along axis 0 of `x`.
Term along_rows(const Term& list, const Term& x);
/// `x` with one more row, which is `filler`, broadcast.
Term with_extra_row(const Term& x, const Term& filler);

}  // namespace pirogue::paddle
