// Ops that rearrange the channels and pixels of an image.

#include <cmath>

#include "dialects/attributes.h"
#include "dialects/paddle/ops/patches.h"
#include "dialects/paddle/terms.h"

namespace pirogue::paddle {
namespace {

/// Applies `change`, which takes the channels first, to X in the layout of `data_format`.
template <Term (*change)(const Lowering&, const Term&)>
Values in_layout(Lowering& l) {
  const Term x = term(l, "X", 4);
  if (!l.has_attr("data_format") || !is_channels_last(l, "data_format")) return {change(l, x)};
  return {change(l, x.move_axis(-1, 1)).move_axis(1, -1)};
}

/// Splits `axis` into two, the second of `size`.
Term split_axis(const Term& x, int64_t axis, const Term& size) {
  Terms sizes = x.sizes();
  sizes[axis] = sizes[axis] / size;
  sizes.insert(sizes.begin() + axis + 1, size);
  return x.reshape(sizes);
}

Term pixel_shuffle(const Lowering& l, const Term& x) {
  const int64_t factor = positive(l, "upscale_factor");
  return split_axis(split_axis(x, 1, factor), 1, factor).transpose({0, 1, 4, 2, 5, 3}).flatten(4).flatten(2, 3);
}

Term pixel_unshuffle(const Lowering& l, const Term& x) {
  const int64_t factor = positive(l, "downscale_factor");
  return split_axis(split_axis(x, 3, factor), 2, factor).transpose({0, 1, 3, 5, 2, 4}).flatten(1, 3);
}

Term channel_shuffle(const Lowering& l, const Term& x) {
  const int64_t groups = positive(l, l.row().target);
  return x.reshape({x.size(0), groups, x.size(1) / groups, x.size(2), x.size(3)}).move_axis(2, 1).flatten(1, 2);
}

// The first channels come from the frame before, as many again from the frame after, and the rest stay.
Term temporal_shift(const Lowering& l, const Term& x) {
  const int64_t frames = positive(l, "seg_num");
  const double ratio = l.real("shift_ratio");
  if (ratio < 0 || ratio > 0.5 || std::isnan(ratio)) l.refuse("shift_ratio");
  const Term clips = split_axis(x, 0, frames), channels = x.size(1).cast(DType::F32);
  const Term first = (channels * ratio).cast(DType::I64), second = (channels * 2 * ratio).cast(DType::I64);
  const auto moved = [&](const Term& part, int64_t start) {
    const Term none = part.filled({part.size(0), 1, part.shape().from(0, 2)}, 0);
    return concat({none, part, none}, 1).slice(1, start, start + frames);
  };
  return concat({moved(clips.slice(2, 0, first), 0), moved(clips.slice(2, first, second), 2), clips.from(2, second)}, 2)
      .reshape(x.sizes());
}

Values maxout(Lowering& l) {
  const Term x = term(l, "X", 4);
  const int64_t axis = x.type().axis(l.integer("axis"));
  if (axis != 1 && axis != 3) l.refuse("axis");
  return {split_axis(x, axis, positive(l, "groups")).reduce(Reduction::Max, {axis + 1}).squeeze({axis + 1})};
}

}  // namespace

Rows image_rows() {
  const AttrDef format = {"data_format", "NCHW"};
  Rows rows = {
      {"pixel_shuffle", {"X"}, {"Out"}, {{"upscale_factor", 1}, format}, in_layout<pixel_shuffle>},
      {"pixel_unshuffle", {"X"}, {"Out"}, {{"downscale_factor", 1}, format}, in_layout<pixel_unshuffle>},
      {"channel_shuffle", {"X"}, {"Out"}, {{"groups", Kind::Int}, format}, in_layout<channel_shuffle>, {}, "groups"},
      {"shuffle_channel", {"X"}, {"Out"}, {{"group", 1}}, in_layout<channel_shuffle>, {}, "group"},
      {"temporal_shift",
       {"X"},
       {"Out"},
       {{"seg_num", Kind::Int}, {"shift_ratio", 0.25}, format},
       in_layout<temporal_shift>},
      {"maxout", {"X"}, {"Out"}, {{"groups", Kind::Int}, {"axis", 1}}, maxout},
  };
  for (Row& row : patch_rows()) rows.push_back(std::move(row));
  return rows;
}

}  // namespace pirogue::paddle
