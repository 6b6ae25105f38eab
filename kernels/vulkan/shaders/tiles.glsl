// A work group computes 64 x 32 results, and each of its threads 4 x 4. They bring 8 steps of the depth at a time into
// shared memory. The file before this one says where the operands lie.

// One more than is used, so that the steps lie in different banks.
shared half4 lefts[8][17];
shared half2 rights[8][17];

void main() {
  int batch = group_index();
  int first_column = take(batch, (columns + 31) / 32) * 32, first_row = take(batch, (rows + 63) / 64) * 64;
  if (batch >= batches) return;
  int across = local_index() % 8, down = local_index() / 8;

  // Past an edge, a thread loads the last row or column again, and stores nothing.
  Row own_rows[4];
  Column own_columns[2];
  [[unroll]] for (int i = 0; i < 4; ++i) own_rows[i] = locate_row(batch, min(first_row + 4 * down + i, rows - 1));
  [[unroll]] for (int i = 0; i < 2; ++i) {
    own_columns[i] = locate_column(batch, min(first_column + 2 * down + i, columns - 1));
  }

  // A long sum is taken in blocks, so that its rounding does not grow with the depth.
  mat4 sums = mat4(0.0), earlier = mat4(0.0);
  for (int done = 0; done < depth; done += 8) {
    vec4 a = vec4(0.0);
    vec2 b = vec2(0.0);
    if (done + across < depth) {
      Depth k = locate_depth(batch, done + across);
      a = vec4(left(own_rows[0], k), left(own_rows[1], k), left(own_rows[2], k), left(own_rows[3], k));
      b = vec2(right(own_columns[0], k), right(own_columns[1], k));
    }
    lefts[across][down] = half4(a);
    rights[across][down] = half2(b);
    barrier();
    for (int k = 0; k < 8; ++k) {
      half4 x = lefts[k][down], w = half4(rights[k][2 * across], rights[k][2 * across + 1]);
      sums += mat4(vec4(x.x * w), vec4(x.y * w), vec4(x.z * w), vec4(x.w * w));
    }
    barrier();
    if (done % 1024 == 1016) {
      earlier += sums;
      sums = mat4(0.0);
    }
  }
  sums += earlier;

  // The sums move to the front in turn: one copy of the epilogue serves them all, and no register is indexed.
  int end_row = min(first_row + 4 * down + 4, rows), end_column = min(first_column + 4 * across + 4, columns);
  [[dont_unroll]] for (int row = first_row + 4 * down; row < end_row; ++row) {
    vec4 line = sums[0];
    sums = mat4(sums[1], sums[2], sums[3], line);
    [[dont_unroll]] for (int column = first_column + 4 * across; column < end_column; ++column) {
      put(line.x, batch, row, column);
      line = line.yzwx;
    }
  }
}
