// Fourier transforms, and the windows and filters that go with them.

#include <numbers>

#include "dialects/tensor/fourier.h"
#include "dialects/tensor/ops.h"
#include "translator/onnx/read/cases.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

/// From x[..., 1 or 2].
tensor::Complex signal_of(const Term& x) {
  return {x.at(0, -1), x.type().dim(-1) == 1 ? Term(0) : select(x.size(-1) > 1, x.at(-1, -1), 0)};
}

Term dft_along(const Call& c, int64_t axis) {
  const Term x = c[0];
  const bool is_inverse = c.flag("inverse"), is_one_sided = c.flag("onesided");
  const Term length = c.has(1)                     ? as_scalar(c[1]).cast(DType::I64)
                      : is_inverse && is_one_sided ? 2 * x.size(axis) - 2
                                                   : x.size(axis);
  const int64_t along = x.type().axis(axis);
  const Term y = is_inverse && is_one_sided
                     ? hermitian_dft(signal_of(x), along, length, true).unsqueeze({-1})
                     : dft(signal_of(x), along, length, is_one_sided ? length / 2 + 1 : length, is_inverse).pairs();
  return x.like(is_inverse ? y / y.like(length) : y);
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
  return {x.like(
      tensor::dft(signal_of(frames), -1, length, c.flag("onesided", true) ? length / 2 + 1 : length, false).pairs())};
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
