// A thread computes one channel of a strip of 4 pixels, which share each weight.
PARAMETERS {
  WINDOW;
  int count, ins, outs;
};

float element(int line, int z, int channel) {
  return uint(z) < uint(input_size.z) ? WIDEN(load_x((line + z) * ins + channel)) : 0.0;
}

void main() {
  int image = thread_index();
  if (image >= count) return;
  int channel = take(image, outs), source = channel / (outs / ins);
  ivec3 coord = take_coords(image, ivec3(output_size.xy, (output_size.z + 3) / 4)) * ivec3(1, 1, 4);
  ivec3 origin = coord * stride.xyz - pad.xyz;

  vec4 acc = vec4(0.0);
  for (int i = 0; i < kernel.x; ++i) {
    for (int j = 0; j < kernel.y; ++j) {
      ivec3 start = ivec3(origin.xy + ivec2(i, j) * dilation.xy, 0);
      if (!is_inside(start, input_size.xyz)) continue;
      int line = pixel_at(image, start, input_size.xyz), weights = pixel_at(channel, ivec3(i, j, 0), kernel.xyz);
      for (int k = 0; k < kernel.z; ++k) {
        ivec4 z = origin.z + k * dilation.z + ivec4(0, 1, 2, 3) * stride.z;
        half4 x = half4(element(line, z.x, source), element(line, z.y, source), element(line, z.z, source),
                        element(line, z.w, source));
        acc += vec4(x * half4(WIDEN(load_w(weights + k))));
      }
    }
  }

  int first = pixel_at(image, coord, output_size.xyz), end = first + min(4, output_size.z - coord.z);
  [[dont_unroll]] for (int pixel = first; pixel < end; ++pixel) {
    finish(acc.x, pixel * outs + channel, channel);
    acc = acc.yzwx;
  }
}
