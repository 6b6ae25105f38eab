// Padding and cropping.

#include "dialects/paddle/terms.h"
#include "dialects/tensor/margins.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

/// Pads one axis with elements of `x`.
Term extend(Lowering& l, Term x, int64_t axis, Term before, Term after) {
  const std::string& mode = l.text("mode");
  const Term size = x.size(axis), indices = places_below(size + before + after) - before;
  if (mode == "circular") return x.gather(indices % size, axis);
  if (mode != "reflect") return x.gather(min(max(indices, 0), size - 1), axis);
  const Term mirrored = size - 1 - abs(size - 1 - abs(indices));
  return x.gather(mirrored.checked(max(before, after) < size, "a reflected margin must be narrower than its axis"),
                  axis);
}

/// Pads the spatial axes. `befores` has the index in `paddings` of each axis's pair of widths.
Values pad_image(Lowering& l, const Ints& befores, std::string_view value_attr) {
  Term x = term(l, "X");
  const Term widths(l, l.sizes("paddings", {"Paddings"}));
  const int64_t count = std::ssize(befores), first = is_channels_last(l, "data_format") ? 1 : 2;
  if (x.rank() != count + 2) fail("the input must have rank {}, found {}", count + 2, x.type());
  if (provably_different(widths.type().dim(0), 2 * count)) l.refuse("paddings");
  const std::string& mode = l.text("mode");
  if (mode == "constant") {
    const auto side = [&](int64_t which) {
      Ints indices = befores;
      for (int64_t& index : indices) index += which;
      return concat({x.integers(Ints(first, 0)), widths.gather(x.integers(indices)), x.integers(Ints(2 - first, 0))});
    };
    return {pad_with(x, side(0), side(1), x.like(l.real(value_attr)))};
  }
  if (mode != "reflect" && mode != "replicate" && mode != "edge" && mode != "circular") l.refuse("mode");
  for (int64_t i = count - 1; i >= 0; --i) {
    const Term before = widths.at(befores[i]), after = widths.at(befores[i] + 1);
    if (!tensor::is_known_zero(before) || !tensor::is_known_zero(after)) x = extend(l, x, first + i, before, after);
  }
  return {x};
}

Values pad2d(Lowering& l) { return pad_image(l, {0, 2}, "pad_value"); }
Values pad3d(Lowering& l) { return pad_image(l, {4, 2, 0}, "value"); }

Values pad(Lowering& l) {
  const Term x = term(l, "X");
  const Ints& widths = l.ints("paddings");
  if (std::ssize(widths) != 2 * x.rank()) l.refuse("paddings");
  Ints before, after;
  for (size_t i = 0; i < widths.size(); ++i) (i % 2 == 0 ? before : after).push_back(widths[i]);
  return {pad_with(x, x.integers(before), x.integers(after), l.scalar(x.dtype(), "pad_value", "pad_value"))};
}

Values crop(Lowering& l) {
  const Term x = term(l, "X");
  Term offsets(l, l.sizes("offsets", {"Offsets", "OffsetsTensor"}));
  if (offsets.type().dim(0) == 0) offsets = x.integers(Ints(x.rank(), 0));
  Term shape = l.optional_input("Y") ? term(l, "Y").shape() : x.with(l.sizes("shape", {"Shape", "ShapeTensor"}));
  // The size -1 takes the rest. Shape inference follows arithmetic, but not a select.
  shape = shape - min(shape, 0) * (x.shape() - offsets + 1);
  const Term ends = offsets + shape, fits = (offsets >= 0) & (offsets <= ends) & (ends <= x.shape());
  const Term part = x.apply(tensor::kSliceOp, {offsets, ends}, tensor::every_step(tensor::iota(0, x.rank())));
  return {part.checked(fits, "the part to crop lies outside the input")};
}

}  // namespace

Rows padding_rows() {
  const AttrDef paddings = {"paddings", Ints{}}, mode = {"mode", "constant"};
  const std::vector<AttrDef> crop_attrs = {{"shape", Ints{}}, {"offsets", Ints{}}};
  return {
      {"pad", {"X", "pad_value"}, {"Out"}, {paddings, {"pad_value", 0.0}}, pad, {"(X, @pad_value)"}},
      {"pad2d",
       {"X", "Paddings"},
       {"Out"},
       {paddings, mode, {"pad_value", 0.0}, {"data_format", "NCHW"}},
       pad2d,
       {"-"}},
      {"pad3d",
       {"X", "Paddings"},
       {"Out"},
       {paddings, mode, {"value", 0.0}, {"data_format", "NCDHW"}},
       pad3d,
       {"(X, @paddings/Paddings) {pad_value=value:f64}"}},
      {"crop", {"X", "Y", "Offsets"}, {"Out"}, crop_attrs, crop, {"-"}},
      {"crop_tensor",
       {"X", "Shape", "Offsets", "ShapeTensor", "OffsetsTensor"},
       {"Out"},
       crop_attrs,
       crop,
       {"crop(X, @shape/Shape/ShapeTensor[], @offsets/Offsets/OffsetsTensor[])"}},
  };
}

}  // namespace pirogue::paddle
