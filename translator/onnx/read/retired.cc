// The experimental ops that ONNX withdrew at opset 10. Converters wrote them, and ONNX Runtime still runs them.

#include "dialects/tensor/elementary.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

Terms affine(Call& c) { return {c[0] * c.real("alpha", 1) + c.real("beta", 0)}; }
Terms scale(Call& c) { return {c[0] * c.real("scale", 1)}; }
Terms scaled_tanh(Call& c) { return {c.real("alpha", 1) * tanh(c.real("beta", 1) * c[0])}; }
Terms parametric_softplus(Call& c) { return {c.real("alpha", 1) * softplus(c.real("beta", 1) * c[0])}; }

Terms image_scaler(Call& c) {
  const Term x = c[0].with_rank(4), scaled = x * c.real("scale", 1);
  if (!c.has("bias")) return {scaled};
  const Floats& bias = c.attr("bias", kReals).reals;
  return {scaled + x.constant({std::ssize(bias), 1, 1}, bias)};
}

// The border is left, top, right and bottom. `scale` is a height and a width, which override the last two.
Terms crop(Call& c) {
  const Ints border = c.integers("border"), size = c.integers("scale");
  if (border.size() != 4) c.refuse("border");
  if (!size.empty() && size.size() != 2) c.refuse("scale");
  Term x = c[0].with_rank(4);
  for (const int64_t i : {0, 1}) {
    const Term whole = x.size(2 + i), start = x.integer(border[1 - i]);
    const Term end = size.empty() ? whole - x.integer(border[3 - i]) : start + x.integer(size[i]);
    x = x.checked((start >= 0) & (start <= end) & (end <= whole), "the crop is outside the image")
            .slice(2 + i, start, end);
  }
  return {x};
}

}  // namespace

Rows retired_rows() {
  return {{"Affine", affine, 1, "alpha beta"},
          {"Crop", crop, 1, "border scale"},
          {"ImageScaler", image_scaler, 1, "bias scale"},
          {"ParametricSoftplus", parametric_softplus, 1, "alpha beta"},
          {"Scale", scale, 1, "scale"},
          {"ScaledTanh", scaled_tanh, 1, "alpha beta"}};
}

}  // namespace pirogue::onnx::reading
