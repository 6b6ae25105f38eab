#include "dialects/paddle/terms.h"

namespace pirogue::paddle {

Term nearly_equal(Term x, Term y) {
  return is_float(x.dtype()) && !is_half(x.dtype()) ? (x == y) | (abs(x - y) < 1e-8) : x == y;
}

}  // namespace pirogue::paddle
