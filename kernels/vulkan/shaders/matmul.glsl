PARAMETERS {
  ivec4 batch_sizes, left_strides, right_strides;  // the strides count matrices
  int row_stride, left_k_stride, column_stride, right_k_stride;
  int batches, M, K, N;
};

#define Row int
#define Column int
#define KIndex int

int matrix_of(int batch, ivec4 strides) {
  int matrix = 0;
  [[unroll]] for (int axis = 3; axis >= 0; --axis) matrix += take(batch, batch_sizes[axis]) * strides[axis];
  return matrix;
}

Row locate_row(int batch, int row) { return matrix_of(batch, left_strides) * M * K + row * row_stride; }
Column locate_column(int batch, int column) {
  return matrix_of(batch, right_strides) * K * N + column * column_stride;
}
KIndex locate_k(int batch, int k) { return k; }
float left(Row row, KIndex k) { return WIDEN(load_x(row + k * left_k_stride)); }
float right(Column column, KIndex k) { return WIDEN(load_w(column + k * right_k_stride)); }
void put(float y, int batch, int row, int column) { finish(y, (batch * M + row) * N + column, column); }

