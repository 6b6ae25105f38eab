#include <algorithm>
#include <cmath>

#include "dialects/tensor/ops.h"
#include "kernels/reference/kernels.h"

namespace pirogue::reference {
namespace {

/// Gauss-Jordan elimination with partial pivoting, on the augmented matrix [A | I].
void invert(double* matrix, int64_t n) {
  const Array<double> both(2 * n * n);
  std::vector<std::span<double>> rows(n);
  for (int64_t i = 0; i < n; ++i) {
    rows[i] = both.subspan(2 * n * i, 2 * n);
    std::copy_n(matrix + i * n, n, rows[i].begin());
    rows[i][n + i] = 1;
  }
  for (int64_t k = 0; k < n; ++k) {
    poll_limits();
    std::swap(rows[k], *std::ranges::max_element(rows.begin() + k, rows.end(), {},
                                                 [&](std::span<double> row) { return std::abs(row[k]); }));
    const double pivot = rows[k][k];
    if (pivot == 0) fail("the matrix is singular");
    for (double& x : rows[k]) x /= pivot;
    for (int64_t i = 0; i < n; ++i) {
      const double factor = rows[i][k];
      for (int64_t j = k; i != k && j < 2 * n; ++j) rows[i][j] -= factor * rows[k][j];
    }
  }
  for (int64_t i = 0; i < n; ++i) std::copy_n(rows[i].begin() + n, n, matrix + i * n);
}

Run inverse(const Operation&, const Signature& s) {
  return [s, n = s.input_shape(0).back()](const Call& call) {
    const Array<double> elements = widened<double>(s, call, 0);
    for (int64_t at = 0; at < std::ssize(elements); at += n * n) invert(&elements[at], n);
    store_result(s, call, elements);
  };
}

}  // namespace

Kernels linear_algebra_kernels() { return {plain<inverse>(tensor::kInverseOp)}; }

}  // namespace pirogue::reference
