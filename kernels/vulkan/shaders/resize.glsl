// Reads TAPS elements along each resized axis, `taps` in all.
struct Axis {
  int from, to;
  float step_size;  // negative if it is not resized
};
PARAMETERS {
  int count, rank, taps, is_shifted;
  Axis axes[8];  // innermost first
};

float weight_at(float gap) {
#if TAPS == 4
  const float a = -0.75;
  return gap <= 1.0 ? ((a + 2.0) * gap - (a + 3.0)) * gap * gap + 1.0 : ((a * gap - 5.0 * a) * gap + 8.0 * a) * gap - 4.0 * a;
#else
  return 1.0 - gap;
#endif
}

// The source coordinate of tap `digit` for the output coordinate `coord`.
int source_of(Axis axis, int coord, int digit, inout float weight, inout bool is_read) {
#if TAPS == 1
  // Round as `reference` does, so that ties go the same way.
  precise float point = min(axis.step_size * float(coord), float(axis.from));
  return int(point) + int(is_shifted != 0 && point - floor(point) >= 0.5);
#else
  float shift = 0.5 * float(is_shifted), exact = fma(axis.step_size, float(coord) + shift, -shift);
  float point = min(TAPS == 2 ? max(exact, 0.0) : exact, float(axis.from + 1));
  int source = int(floor(point)) + 1 - TAPS / 2 + digit;
  float own = weight_at(abs(point - float(source)));
  // Skip zero-weight neighbours: 0 * infinity is NaN.
  if (own == 0.0 && (axis.from == axis.to || (TAPS == 2 && source >= axis.from))) is_read = false;
  weight *= own;
  return source;
#endif
}

void main() {
  if (thread_index() >= count) return;
  float sum = 0.0;
  for (int tap = 0; tap < taps; ++tap) {
    int index = thread_index(), digits = tap, from = 0, from_stride = 1;
    float weight = 1.0;
    bool is_read = true;
    for (int i = 0; i < rank; ++i) {
      Axis axis = Axis(axes[i].from, axes[i].to, axes[i].step_size);
      int coord = take(index, axis.to);
      if (axis.step_size >= 0.0) {
        coord = clamp(source_of(axis, coord, take(digits, TAPS), weight, is_read), 0, axis.from - 1);
      }
      from += coord * from_stride;
      from_stride *= axis.from;
    }
    float x = WIDEN(load_x(from));
    if (is_read) sum = TAPS == 1 ? x : sum + weight * x;
  }
  finish(sum, thread_index(), 0);
}
