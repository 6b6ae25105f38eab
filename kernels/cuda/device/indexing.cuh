/// Returns `indices[number]`, wrapped. If it is out of range, reports a fault and returns -1.
template <class Index>
FUNCTION int64_t checked_index(const IndexArguments& a, int64_t number) {
  const int64_t index = static_cast<const Index*>(a.indices)[number];
  const int64_t coord = index < 0 && a.negative_wraps ? index + a.size : index;
  if (coord >= 0 && coord < a.size) return coord;
  if (a.fault) *a.fault = {index, a.size, 0};
  return -1;
}

/// For this thread's element of [outer, index_count, inner], calls `visit` with the index's position, its value, and
/// the offset that it addresses in [outer, size, inner].
template <class Index, class Visit>
FUNCTION void visit_index(const IndexArguments& a, Visit visit) {
  int64_t outer = thread_index();
  const int64_t inner = take_coord(outer, a.inner), position = take_coord(outer, a.index_count);
  if (outer >= a.outer) return;
  const int64_t coord = checked_index<Index>(a, position);
  if (coord >= 0) visit(position, coord, (outer * a.size + coord) * a.inner + inner);
}

template <class T, class Index>
FUNCTION void gather(const IndexArguments& a) {
  visit_index<Index>(a, [&](int64_t, int64_t, int64_t offset) {
    static_cast<T*>(a.to)[thread_index()] = static_cast<const T*>(a.from)[offset];
  });
}

template <class T, class Index>
FUNCTION void one_hot(const IndexArguments& a) {
  int64_t position = thread_index();
  const int64_t coord = take_coord(position, a.size);
  if (position < a.index_count)
    static_cast<T*>(a.to)[thread_index()] = checked_index<Index>(a, position) == coord ? T(a.one) : T(0);
}

template <class Index>
FUNCTION void find_last_writers(const IndexArguments& a) {
  const int64_t position = thread_index(), coord = position < a.index_count ? checked_index<Index>(a, position) : -1;
  if (coord >= 0) atomicMax(a.last_writers + coord, static_cast<unsigned long long>(position + 1));
}

/// Among duplicate indices, the last wins.
template <class T, class Index>
FUNCTION void scatter_set(const IndexArguments& a) {
  visit_index<Index>(a, [&](int64_t position, int64_t coord, int64_t offset) {
    if (int64_t(a.last_writers[coord]) == position + 1) {
      static_cast<T*>(a.to)[offset] = static_cast<const T*>(a.from)[thread_index()];
    }
  });
}

enum Combiner { kSum, kProd, kMin, kMax };

template <Combiner kHow, class T>
FUNCTION T combine(T a, T b) {
  return kHow == kSum    ? op::add(a, b)
         : kHow == kProd ? op::mul(a, b)
         : kHow == kMin  ? op::minimum(a, b)
                         : op::maximum(a, b);
}

/// Also links each index to its previous duplicate, stored as 1 + position after `last_writers`.
template <class Index>
FUNCTION void link_duplicates(const IndexArguments& a) {
  find_last_writers<Index>(a);
  const int64_t position = thread_index();
  if (position >= a.index_count) return;
  const int64_t coord = checked_index<Index>(a, position);
  int64_t earlier = position - 1;
  while (earlier >= 0 && checked_index<Index>(a, earlier) != coord) --earlier;
  a.last_writers[a.size + position] = earlier + 1;
}

/// The thread of the last duplicate combines all the updates, so their order is deterministic.
template <class T, class Index, Combiner kHow>
FUNCTION void scatter_in_order(const IndexArguments& a) {
  visit_index<Index>(a, [&](int64_t position, int64_t coord, int64_t offset) {
    if (int64_t(a.last_writers[coord]) != position + 1) return;
    Wide<T> total = widen(static_cast<T*>(a.to)[offset]);
    for (int64_t each = position; each >= 0; each = int64_t(a.last_writers[a.size + each]) - 1) {
      total = combine<kHow>(total, widen(static_cast<const T*>(a.from)[thread_index() + (each - position) * a.inner]));
    }
    static_cast<T*>(a.to)[offset] = total;
  });
}

/// `Bits` is the unsigned type of T's size.
template <Combiner kHow, class Bits, class T>
FUNCTION void combine_atomically(T* target, T update) {
  Bits* const bits = reinterpret_cast<Bits*>(target);
  for (Bits seen = *bits, expected = ~seen; seen != expected;) {
    expected = seen;
    const T next = combine<kHow>(widen(op::bit_cast<T>(expected)), widen(update));
    seen = atomicCAS(bits, expected, op::bit_cast<Bits>(next));
  }
}
template <>
FUNCTION void combine_atomically<kSum, unsigned>(float* target, float update) {
  atomicAdd(target, update);
}

template <class T, class Bits, class Index, Combiner kHow>
FUNCTION void scatter_combine(const IndexArguments& a) {
  visit_index<Index>(a, [&](int64_t, int64_t, int64_t offset) {
    combine_atomically<kHow, Bits>(static_cast<T*>(a.to) + offset, static_cast<const T*>(a.from)[thread_index()]);
  });
}

/// Reduces to the extreme value (NaN wins), then to its first index.
template <class T, bool kWantsMax>
FUNCTION void arg_reduce(const ArgReduceArguments& a) {
  const ThreadGroup group(a.thread_groups);
  const int64_t row = op::min(group.row(), a.rows - 1);
  const T* line = static_cast<const T*>(a.from) + row / a.inner * a.size * a.inner + row % a.inner;
  const auto better = [](Wide<T> x, Wide<T> y) { return kWantsMax ? op::maximum(x, y) : op::minimum(x, y); };
  Wide<T> best = widen(line[0]);
  for (int64_t i = group.lane(); i < a.size; i += group.lanes()) best = better(best, widen(line[i * a.inner]));
  group.all_reduce(best, best, better);
  int64_t first = group.lane();
  for (; first < a.size; first += group.lanes()) {
    if (const Wide<T> x = widen(line[first * a.inner]); x == best || x != x) break;
  }
  group.all_reduce(first, first, [](int64_t x, int64_t y) { return op::min(x, y); });
  if (group.rank() == 0) a.to[row] = first;
}
