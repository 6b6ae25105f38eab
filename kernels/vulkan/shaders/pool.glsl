PARAMETERS {
  WINDOW;
  int count, channels, is_max, counts_pads;
};

void main() {
  int image = thread_index();
  if (image >= count) return;
  int channel = take(image, channels), taps = 0;
  ivec3 corner = take_coords(image, output_size.xyz) * stride.xyz;

  // Blocked summation limits the rounding error of large windows.
  float earlier = 0.0;
  float total = is_max != 0 ? -3.40282347e38 : 0.0;
  for (int i = 0; i < kernel.x; ++i) {
    for (int j = 0; j < kernel.y; ++j) {
      for (int k = 0; k < kernel.z; ++k) {
        ivec3 coord = corner - pad.xyz + ivec3(i, j, k) * dilation.xyz;
        if (!is_inside(coord, input_size.xyz)) continue;
        float x = WIDEN(load_x(pixel_at(image, coord, input_size.xyz) * channels + channel));
        total = is_max == 0 ? total + x : taps == 0 || total < x || isnan(x) ? x : total;
        if (++taps % 1024 == 0 && is_max == 0) {
          earlier += total;
          total = 0.0;
        }
      }
    }
  }

  // The padding is taken to be symmetric.
  ivec3 padded = clamp(input_size.xyz + 2 * pad.xyz - corner, ivec3(0), kernel.xyz);
  if (is_max == 0) total = (earlier + total) / float(counts_pads != 0 ? padded.x * padded.y * padded.z : taps);
  finish(total, thread_index(), channel);
}
