// Convolution as an implicit GEMM per group: M is the output pixels, and K the filter taps times the input channels.
PARAMETERS {
  WINDOW;
  int ins;  // per group
  int batches, M, K, N;
};

struct Row {
  ivec3 origin;
  int image;
};
#define Column int
struct KIndex {
  ivec3 shift;
  int channel, weight;
};

int area() { return kernel.x * kernel.y * kernel.z; }

Row locate_row(int group, int row) {
  ivec3 coord = take_coords(row, output_size.xyz);
#ifdef TRANSPOSED
  return Row(coord + pad.xyz, row);
#else
  return Row(coord * stride.xyz - pad.xyz, row);
#endif
}

Column locate_column(int group, int column) {
#ifdef TRANSPOSED
  return (group * ins * N + column) * area();
#else
  return (group * N + column) * K;
#endif
}

KIndex locate_k(int group, int k) {
  int channel = take(k, ins);
#ifdef TRANSPOSED
  int weight = channel * N * area() + k;
#else
  int weight = channel * area() + k;
#endif
  return KIndex(take_coords(k, kernel.xyz) * dilation.xyz, group * ins + channel, weight);
}

float left(Row row, KIndex k) {
#ifdef TRANSPOSED
  ivec3 spread = row.origin - k.shift, coord = max(spread, 0) / stride.xyz;
  bool is_there = coord * stride.xyz == spread;
#else
  ivec3 coord = row.origin + k.shift;
  bool is_there = true;
#endif
  if (!is_there || !is_inside(coord, input_size.xyz)) return 0.0;
  return WIDEN(load_x(pixel_at(row.image, coord, input_size.xyz) * batches * ins + k.channel));
}

float right(Column column, KIndex k) { return WIDEN(load_w(column + k.weight)); }

void put(float y, int group, int row, int column) {
  finish(y, (row * batches + group) * N + column, group * N + column);
}

