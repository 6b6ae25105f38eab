// The first index of the extreme value along an axis. NaN wins.
PARAMETERS { int count, size, inner, wants_max; };

void main() {
  int outer = thread_index();
  if (outer >= count) return;
  int first = take(outer, inner), best_index = 0;
  first += outer * size * inner;
  float best = 0.0;
  for (int index = 0; index < size; ++index) {
    float x = WIDEN(load_x(first + index * inner));
    if (index == 0 || (wants_max != 0 ? x > best : x < best) || (isnan(x) && !isnan(best))) {
      best = x;
      best_index = index;
    }
  }
  store_result(thread_index(), best_index);
}
