// Three spatial axes, outermost first, in xyz. Channels come last.
#define WINDOW ivec4 input_size, output_size, kernel, stride, dilation, pad

// Takes three coordinates off `index`, and leaves the quotient in it.
ivec3 take_coords(inout int index, ivec3 size) {
  int z = take(index, size.z), y = take(index, size.y);
  return ivec3(take(index, size.x), y, z);
}
bool is_inside(ivec3 coord, ivec3 size) { return all(lessThan(uvec3(coord), uvec3(size))); }
int pixel_at(int image, ivec3 coord, ivec3 size) {
  return ((image * size.x + coord.x) * size.y + coord.y) * size.z + coord.z;
}

