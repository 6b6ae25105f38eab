// Tiled GEMM. A work group computes a 64 x 32 tile of C, and each thread a 4 x 4 one. K is staged through shared memory
// in steps of 8. The preceding file defines how the operands are addressed.

// Padded by one, to avoid bank conflicts.
shared half4 lefts[8][17];
shared half2 rights[8][17];

void main() {
  int batch = group_index();
  int first_column = take(batch, (N + 31) / 32) * 32, first_row = take(batch, (M + 63) / 64) * 64;
  if (batch >= batches) return;
  int across = local_index() % 8, down = local_index() / 8;

  // Past an edge, a thread reloads the last row or column, and stores nothing.
  Row tile_rows[4];
  Column tile_columns[2];
  [[unroll]] for (int i = 0; i < 4; ++i) tile_rows[i] = locate_row(batch, min(first_row + 4 * down + i, M - 1));
  [[unroll]] for (int i = 0; i < 2; ++i) {
    tile_columns[i] = locate_column(batch, min(first_column + 2 * down + i, N - 1));
  }

  // Blocked summation limits the rounding error for large K.
  mat4 acc = mat4(0.0), earlier = mat4(0.0);
  for (int done = 0; done < K; done += 8) {
    vec4 a = vec4(0.0);
    vec2 b = vec2(0.0);
    if (done + across < K) {
      KIndex k = locate_k(batch, done + across);
      a = vec4(left(tile_rows[0], k), left(tile_rows[1], k), left(tile_rows[2], k), left(tile_rows[3], k));
      b = vec2(right(tile_columns[0], k), right(tile_columns[1], k));
    }
    lefts[across][down] = half4(a);
    rights[across][down] = half2(b);
    barrier();
    for (int k = 0; k < 8; ++k) {
      half4 x = lefts[k][down], w = half4(rights[k][2 * across], rights[k][2 * across + 1]);
      acc += mat4(vec4(x.x * w), vec4(x.y * w), vec4(x.z * w), vec4(x.w * w));
    }
    barrier();
    if (done % 1024 == 1016) {
      earlier += acc;
      acc = mat4(0.0);
    }
  }
  acc += earlier;

  // Rotate the accumulators, so that the epilogue is emitted once and no register is indexed dynamically.
  int end_row = min(first_row + 4 * down + 4, M), end_column = min(first_column + 4 * across + 4, N);
  [[dont_unroll]] for (int row = first_row + 4 * down; row < end_row; ++row) {
    vec4 line = acc[0];
    acc = mat4(acc[1], acc[2], acc[3], line);
    [[dont_unroll]] for (int column = first_column + 4 * across; column < end_column; ++column) {
      put(line.x, batch, row, column);
      line = line.yzwx;
    }
  }
}
