#pragma once

#include "dialects/attributes.h"
#include "dialects/paddle/terms.h"

namespace pirogue::paddle {

/// The two halves of a tensor [..., 4], each [..., (x, y)]: a box's corners, or an encoding's offset and log-scale.
struct Halves {
  explicit Halves(const Term& x) : Halves(x.split(-1, 2)) {}
  Term first, second;

 private:
  explicit Halves(const Terms& parts) : first(parts[0]), second(parts[1]) {}
};

/// Decodes `codes` against `priors`. `edge` is 1 if a box includes its last pixel, and otherwise 0.
inline Term decoded_boxes(const Term& priors, const Term& codes, double edge) {
  const Halves prior(priors), code(codes);
  const Term size = prior.second - prior.first + edge;
  const Term centre = code.first * size + (prior.first + size / 2), half = exp(code.second) * size / 2;
  return concat({centre - half, centre + half - edge}, -1);
}

/// Width times height.
inline Term area_of(const Term& size) { return size.reduce(Reduction::Prod, {-1}).squeeze({-1}); }

/// The (width, height) in rows that begin with (height, width), `copies` times over.
inline Term image_size(const Term& rows, int64_t copies = 1) {
  Ints columns;
  while (std::ssize(columns) < 2 * copies) columns.insert(columns.end(), {1, 0});
  return rows.take({rows.builder(), tensor::sizes(rows.builder(), columns)}, -1);
}

}  // namespace pirogue::paddle
