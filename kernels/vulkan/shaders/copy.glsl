struct Axis {
  int size, from_stride, to_stride;
};
PARAMETERS {
  int count, rank, from_start, to_start;
  Axis axes[9];  // innermost first
};

void main() {
  int index = thread_index(), from = from_start, to = to_start;
  if (index >= count) return;
  for (int axis = 0; axis < rank; ++axis) {
    int coord = take(index, axes[axis].size);
    from += coord * axes[axis].from_stride;
    to += coord * axes[axis].to_stride;
  }
  store_to(to, load_from(from));
}
