// Fourier transforms, and the frames of a signal. Complex tensors are pairs.

#include "dialects/paddle/terms.h"
#include "dialects/tensor/fourier.h"

namespace pirogue::paddle {
namespace {

using tensor::Complex;

const Ints& transformed_axes(const Lowering& l) {
  if (l.ints("axes").empty()) l.refuse("axes");
  return l.ints("axes");
}

/// Along all of the axes but the last.
Complex along_leading_axes(const Lowering& l, Complex x) {
  const Ints& axes = transformed_axes(l);
  for (size_t i = 0; i + 1 < axes.size(); ++i) {
    x = dft(x, axes[i], x.real.size(axes[i]), x.real.size(axes[i]), !l.flag("forward"));
  }
  return x;
}

/// `normalization` names the direction that divides by the number of elements of a signal.
Term normalized(Lowering& l, const Term& y, const Term& signal) {
  const std::string& mode = l.text("normalization");
  if (mode != "forward" && mode != "backward" && mode != "ortho") l.refuse("normalization");
  Term count = y.like(1);
  for (const int64_t axis : transformed_axes(l)) count = count * y.like(signal.size(axis));
  return term(l, "X").like(mode == "ortho"                            ? y / sqrt(count)
                           : (mode == "forward") == l.flag("forward") ? y / count
                                                                      : y);
}

Values to_complex(Lowering& l) {
  const bool is_real = l.row().type == "fft_r2c";
  const Complex x = is_real ? Complex{term(l, "X"), 0} : Complex::of_pairs(term(l, "X"));
  const int64_t last = transformed_axes(l).back();
  const Term length = x.real.size(last), bins = is_real && l.flag("onesided") ? length / 2 + 1 : length;
  return {normalized(l, along_leading_axes(l, dft(x, last, length, bins, !l.flag("forward"))).pairs(), x.real)};
}

Values to_real(Lowering& l) {
  const Complex x = along_leading_axes(l, Complex::of_pairs(term(l, "X")));
  const int64_t last = transformed_axes(l).back(), stated = l.integer("last_dim_size");
  if (stated < 0) l.refuse("last_dim_size");
  const Term length = stated > 0 ? x.real.integer(stated) : 2 * x.real.size(last) - 2;
  const Term y = hermitian_dft(x, last, length, !l.flag("forward"));
  return {normalized(l, y, y)};
}

/// The samples that each frame holds, as [frame, step] for axis 0, and else as [step, frame].
Term frame_indices(const Lowering& l, const Term& count, const Term& length, int64_t axis) {
  if (axis != 0 && axis != -1) l.refuse("axis");
  const Term starts = count.iota(count) * positive(l, "hop_length"), steps = count.iota(length);
  return axis == 0 ? starts.unsqueeze({1}) + steps : steps.unsqueeze({1}) + starts;
}

Term frames_of(Lowering& l, int64_t length, int64_t axis) {
  const Term x = term(l, "X"), slack = x.size(axis) - length;
  const Term indices = frame_indices(l, slack / positive(l, "hop_length") + 1, x.integer(length), axis);
  return x.take(indices.checked(slack >= 0, "the signal is shorter than a frame"), axis);
}

Values frame(Lowering& l) { return {frames_of(l, positive(l, "frame_length"), l.integer("axis"))}; }

Values overlap_add(Lowering& l) {
  const int64_t axis = l.integer("axis");
  const Term x = term(l, "X"), count = x.size(axis), length = x.size(axis == 0 ? 1 : -2);
  const Term total = (count - 1) * positive(l, "hop_length") + length;
  const Term zeros =
      x.filled(axis == 0 ? Terms{total, x.shape(2, x.rank())} : Terms{x.shape(0, x.rank() - 2), total}, 0);
  return {zeros.scatter(Reduction::Sum, frame_indices(l, count, length, axis), x, axis)};
}

Values stft(Lowering& l) {
  const Term frames = frames_of(l, positive(l, "n_fft"), -1) * term(l, "Window", 1).unsqueeze({1}),
             length = frames.size(-2);
  const Term y = tensor::dft({frames, 0}, -2, length, l.flag("onesided") ? length / 2 + 1 : length, false).pairs();
  return {frames.like(l.flag("normalized") ? y / sqrt(y.like(length)) : y)};
}

Row fft_row(std::string_view type, std::vector<AttrDef> attrs, Values (*lower)(Lowering&)) {
  attrs.insert(attrs.end(), {{"axes", Kind::Ints}, {"normalization", "backward"}, {"forward", true}});
  return {type, {"X"}, {"Out"}, std::move(attrs), lower, read_only()};
}

}  // namespace

Rows signal_rows() {
  const AttrDef hop = {"hop_length", Kind::Int}, axis = {"axis", -1}, onesided = {"onesided", true};
  return {
      fft_row("fft_c2c", {}, to_complex),
      fft_row("fft_r2c", {onesided}, to_complex),
      fft_row("fft_c2r", {{"last_dim_size", 0}}, to_real),
      {"frame", {"X"}, {"Out"}, {{"frame_length", Kind::Int}, hop, axis}, frame},
      {"overlap_add", {"X"}, {"Out"}, {hop, axis}, overlap_add},
      {"stft",
       {"X", "Window"},
       {"Out"},
       {{"n_fft", Kind::Int}, hop, {"normalized", false}, onesided},
       stft,
       read_only()},
  };
}

}  // namespace pirogue::paddle
