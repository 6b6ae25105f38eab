#pragma once

/// The interface between compiled kernels and the simulator. Kernels include it, so it has no includes.
namespace pirogue::simulator {

struct Index {
  unsigned x, y, z;
};

/// The position of the running thread.
struct Position {
  Index thread, block, block_size, grid_size;
};

/// A compiled source exports one of these for each kernel, as `entry_NAME`.
struct Entry {
  void (*run)(const void* argument);
  unsigned long argument_bytes;
  unsigned max_threads;
};

extern "C" {

extern Position simulated_position;

/// Returns whether any thread's predicate holds. `line` tells one barrier from another.
bool simulated_barrier(bool predicate, int line);
unsigned long simulated_shuffle(unsigned mask, unsigned long bits, int lane_mask, int width);
void simulated_set_condition(unsigned long long handle, unsigned value);
[[noreturn]] void simulated_misaligned_access();

}  // extern "C"
}  // namespace pirogue::simulator
