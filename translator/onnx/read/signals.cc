// Fourier transforms, and the windows and filters that go with them.

#include <numbers>

#include "dialects/tensor/ops.h"
#include "translator/onnx/read/cases.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

/// The first `bins` bins of the DFT of x[..., step, 1 or 2], truncated or padded to `length`, as a matmul.
Term transformed(const Term& x, const Term& length, const Term& bins, bool is_inverse) {
  const Term used = x.cast(DType::F64).slice(-2, 0, length);
  const Term real = used.at(0, -1), imaginary = select(x.size(-1) > 1, used.at(-1, -1), 0);
  const Term phases = real.like(used.places(-2).unsqueeze({1}) * x.iota(bins) % length);
  const Term angles = phases * (is_inverse ? kTurn : -kTurn) / real.like(length), cos = angles.apply(tensor::kCosOp),
             sin = angles.apply(tensor::kSinOp);
  const bool is_real = x.type().dim(-1) == 1;
  const Term first = is_real ? matmul(real, cos) : matmul(real, cos) - matmul(imaginary, sin);
  const Term second = is_real ? matmul(real, sin) : matmul(real, sin) + matmul(imaginary, cos);
  const Term y = concat({first.unsqueeze({-1}), second.unsqueeze({-1})}, -1);
  return is_inverse ? y / y.like(length) : y;
}

Term dft_along(const Call& c, int64_t axis) {
  const Term x = c[0].move_axis(axis, -2);
  const bool is_inverse = c.flag("inverse"), is_one_sided = c.flag("onesided");
  const Term length = c.has(1)                     ? as_scalar(c[1]).cast(DType::I64)
                      : is_inverse && is_one_sided ? 2 * x.size(-2) - 2
                                                   : x.size(-2);
  if (!is_inverse || !is_one_sided) {
    return x.like(transformed(x, length, is_one_sided ? length / 2 + 1 : length, is_inverse)).move_axis(-2, axis);
  }
  // Each bin also counts for its conjugate, except DC and Nyquist.
  const Term half = x.slice(-2, 0, length / 2 + 1).cast(DType::F64), bins = half.places(-2).unsqueeze({1});
  const Term doubled = select((bins == 0) | (2 * bins == length), half, 2 * half);
  return x.like(transformed(doubled, length, length, true).slice(-1, 0, 1)).move_axis(-2, axis);
}

Terms dft(Call& c) {
  const Term axis = c.has(2) ? c[2] : c[0].integer(c.integer("axis", c.opset() < 20 ? 1 : -2));
  const Term checked_axis =
      known_number(axis) ? axis
                         : axis.checked((axis != -1) & (axis != c[0].rank() - 1), "the last axis holds no signal");
  if (known_number(axis) == -1 || known_number(axis) == c[0].rank() - 1) fail("the last axis holds no signal");
  return {by_axis(c[0], checked_axis,
                  [&](int64_t along) { return along == c[0].rank() - 1 ? c[0] : dft_along(c, along); })};
}

Terms stft(Call& c) {
  const Term x = c[0].rank() == 2 ? c[0].unsqueeze({2}) : c[0].with_rank(3), step = as_scalar(c[1]).cast(DType::I64);
  const Term length = c.has(3) ? as_scalar(c[3]).cast(DType::I64) : c.has(2) ? c[2].size(0) : x.size(1);
  Term frames = x.take((x.iota((x.size(1) - length) / step + 1) * step).unsqueeze({1}) + x.iota(length), 1);
  if (c.has(2)) frames = frames * c[2].unsqueeze({1});
  return {x.like(transformed(frames, length, c.flag("onesided", true) ? length / 2 + 1 : length, false))};
}

/// first - second * cos(t) + third * cos(2t).
Terms cosine_window(const Call& c, double first, double second, double third) {
  const Term size = as_scalar(c[0]).cast(DType::I64), indices = size.iota(size).cast(DType::F64);
  const Term angles = indices * kTurn / indices.like(size - !c.flag("periodic", true));
  return {(first - second * angles.apply(tensor::kCosOp) + third * (2 * angles).apply(tensor::kCosOp))
              .cast(c.dtype("output_datatype", DType::F32))};
}

Terms hann_window(Call& c) { return cosine_window(c, 0.5, 0.5, 0); }
Terms blackman_window(Call& c) { return cosine_window(c, 0.42, 0.5, 0.08); }
Terms hamming_window(Call& c) {
  return c.opset() < 29 ? cosine_window(c, 25.0 / 46, 21.0 / 46, 0)
                        : cosine_window(c, c.real("alpha", 0.54F), c.real("beta", 0.46F), 0);
}

// Triangles between whole bins, whose corners are evenly spaced in mels.
Terms mel_weight_matrix(Call& c) {
  const auto real = [&](size_t input) { return as_scalar(c[input]).cast(DType::F64); };
  const auto mels = [](const Term& hertz) { return log(1 + hertz / 700); };
  const Term count = as_scalar(c[0]).cast(DType::I64), low = mels(real(3));
  const Term spaced = low + low.like(count.iota(count + 2)) * (mels(real(4)) - low) / (real(0) + 2);
  const Term corners = floor((real(1) + 1) * 700 * (exp(spaced) - 1) / real(2));
  const Term left = corners.slice(0, 0, count), peak = corners.slice(0, 1, count + 1), right = corners.from(0, 2);
  const Term bins = low.like(count.iota(count.like(as_scalar(c[1])) / 2 + 1)).unsqueeze({1});
  const Term slope = select(bins < peak, (bins - left) / (peak - left), (right - bins) / (right - peak));
  return {select(bins == peak, 1, max(slope, 0)).cast(c.dtype("output_datatype", DType::F32))};
}

}  // namespace

Rows signal_rows() {
  return {{"DFT", dft, 3, "axis inverse onesided"},
          {"STFT", stft, 4, "onesided"},
          {"HannWindow", hann_window, 1, "periodic output_datatype"},
          {"BlackmanWindow", blackman_window, 1, "periodic output_datatype"},
          {"HammingWindow", hamming_window, 1, "periodic output_datatype alpha beta"},
          {"MelWeightMatrix", mel_weight_matrix, 5, "output_datatype"}};
}

}  // namespace pirogue::onnx::reading
