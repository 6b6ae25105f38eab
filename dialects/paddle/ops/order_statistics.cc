// Medians, modes, extremes with their indices, and histograms.

#include <algorithm>
#include <cmath>

#include "dialects/paddle/terms.h"
#include "dialects/tensor/elementary.h"
#include "dialects/tensor/flat_indices.h"

namespace pirogue::paddle {
namespace {

/// A tensor whose reduced axes are moved to the end and merged. No axes means all.
class Reduced {
 public:
  Reduced(const Term& x, const Ints& axes)
      : axes_(axes.empty() || x.rank() == 0 ? tensor::iota(0, x.rank()) : tensor::distinct_axes(x.type(), axes)) {
    std::ranges::sort(axes_);
    Ints perm = tensor::iota(0, x.rank());
    std::ranges::stable_partition(perm, [&](int64_t axis) { return !std::ranges::binary_search(axes_, axis); });
    rows = x.transpose(perm).unsqueeze({-1}).flatten(x.rank() - std::ssize(axes_));
  }

  /// The element of each row at `indices`, which are [..., 1].
  static Term pick(const Term& rows, const Term& indices) { return gather_elements(rows, indices, -1); }
  /// From [..., 1] to the shape of the result.
  Term result(const Lowering& l, const Term& y) const {
    return y.squeeze({-1}).unsqueeze(l.flag("keepdim") ? axes_ : Ints{});
  }

  Term rows = 0;

 private:
  Ints axes_;
};

Term first_extreme(const Term& rows, Reduction kind) {
  return rows.apply(tensor::kArgReduceOp, {}, {{kKindAttr, kind}, {kAxisAttr, -1}});
}

// NaN sorts last. `nanmedian` leaves it out, and `median` gives the first one.
Values median(Lowering& l) {
  const bool averages = l.text("mode") == "avg", skips_nan = l.row().type == "nanmedian";
  if (!averages && l.text("mode") != "min") l.refuse("mode");
  const Reduced x(term(l, "X"), l.ints("axis"));
  const Term size = x.rows.size(-1), order = x.rows.order(size);
  const Term count = size - size.like(is_nan(x.rows)).reduce(Reduction::Sum, {-1});
  const auto index_at = [&](const Term& rank) {
    return Reduced::pick(order, skips_nan ? max(rank, 0) : select(count < size, count, rank));
  };
  const Term low = index_at((count - 1) / 2), high = index_at(count / 2), below = Reduced::pick(x.rows, low);
  const auto reported = [&](const Term& index) {
    return x.result(l, skips_nan ? select(count == 0, -1, index) : index);
  };
  if (!averages) return {x.result(l, below), reported(low)};
  const Term mean = below.like(trunc_div(below.widened() + Reduced::pick(x.rows, high).widened(), 2));
  return {x.result(l, select(low == high, below, mean)),
          concat({reported(low).unsqueeze({-1}), reported(high).unsqueeze({-1})}, -1)};
}

// The least of the commonest values, and its last index.
Values mode(Lowering& l) {
  const Reduced x(term(l, "X"), {l.integer("axis")});
  const Term order = x.rows.order(x.rows.size(-1)), sorted = Reduced::pick(x.rows, order), ranks = sorted.places(-1);
  const Term run_starts = select(sorted == sorted.take(max(ranks - 1, 0), -1), 0, ranks)
                              .apply(tensor::kScanOp, {}, {{kKindAttr, Reduction::Max}, {kAxisAttr, -1}});
  const Term index = Reduced::pick(order, first_extreme(ranks - run_starts, Reduction::Max));
  return {x.result(l, Reduced::pick(x.rows, index)), x.result(l, index)};
}

Values extreme_with_index(Lowering& l) {
  const Reduced x(term(l, "X"), l.flag("flatten") ? Ints{} : Lowering::known(l.sizes("dim"), "dim"));
  const Term index = first_extreme(x.rows, enum_named<Reduction>(l.row().target));
  return {x.result(l, Reduced::pick(x.rows, index)), x.result(l, index)};
}

// An empty range means that of the elements. The last bin includes its upper edge.
Values histogram(Lowering& l) {
  const int64_t bins = positive(l, "bins");
  if (l.real("max") < l.real("min")) l.refuse("max");
  const Term given = term(l, "X").flatten(), x = given.cast(is_float(given.dtype()) ? wide(given.dtype()) : DType::F64);
  const auto bound = [&](std::string_view name, Reduction kind) {
    return l.real("min") == l.real("max") ? x.total(kind) : x.like(given.like(l.real(name)));
  };
  const Term least = bound("min", Reduction::Min), most = bound("max", Reduction::Max), margin = x.like(least == most);
  const Term low = least - margin, high = most + margin, is_inside = (x >= low) & (x <= high);
  const Term numbers = select(is_inside, min(floor((x - low) * bins / (high - low)), bins - 1), bins).cast(DType::I64);
  const auto weights = optional_term(l, "Weight");
  const Term each = weights ? weights->flatten().cast(DType::F32) : x.integer(1);
  const Term sums = each.filled({bins + 1}, 0).scatter(Reduction::Sum, numbers, each).slice(0, 0, bins);
  if (!l.flag("density")) return {sums};
  return {(x.like(sums) / x.like(sums.total(Reduction::Sum)) * bins / (high - low)).cast(DType::F32)};
}

}  // namespace

Rows order_statistic_rows() {
  const AttrDef keepdim = {"keepdim", false};
  const std::vector<AttrDef> middle = {{"axis", Ints{}}, {"keepdim", true}, {"mode", "avg"}};
  const auto extreme = [&](std::string_view type, Reduction kind) {
    return Row{type,
               {"X", "dim"},
               {"Out", "Indices"},
               {{"dim", 0}, keepdim, {"flatten", false}},
               extreme_with_index,
               read_only("(X, @dim)"),
               name_of(kind)};
  };
  return {
      {"median", {"X"}, {"Out", "MedianIndex"}, middle, median, {"{axis:intarray}", "-"}},
      {"nanmedian", {"X"}, {"Out", "MedianIndex"}, middle, median, {"{axis:intarray}", "{-mode}"}},
      {"mode", {"X"}, {"Out", "Indices"}, {{"axis", -1}, keepdim}, mode},
      extreme("max_with_index", Reduction::Max),
      extreme("min_with_index", Reduction::Min),
      {"histogram",
       {"X", "Weight"},
       {"Out"},
       {{"bins", 100}, {"min", 0.0}, {"max", 0.0}, {"density", false}},
       histogram,
       {"(X, Weight?) {bins:i64}", "-"}},
  };
}

}  // namespace pirogue::paddle
