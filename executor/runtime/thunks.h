#pragma once

#include "executor/runtime/frame.h"

namespace pirogue::runtime {

/// Runs the thunks of one region, and names the thunk in any error.
void run_thunks(const std::vector<Thunk>& thunks, Frame& frame);

/// Does all but call a thunk's kernel: gives the outputs their shapes and memory, and fills in `lane`.
const Prepared& bind_kernel(const Thunk& thunk, Frame& frame, Lane& lane);
void launch_kernel(const Prepared& prepared, Lane& lane);
/// Gives a branch's results, or takes a loop's arguments to their last values. False, with nothing changed, if its
/// kernel declines the shapes at hand.
bool try_region_kernel(const Thunk& thunk, Frame& frame, int64_t trips_made = 0);

/// Runs the first of `thunks` and those right after it that may overlap and wait for none among them. Gives how many.
size_t run_wave(std::span<const Thunk> thunks, Frame& frame);

/// These two hand control flow to the device whole, which it can take if no shape depends on the path taken. The
/// regions are interpreted once, while the stream only records their work. On false nothing has changed, and the host
/// runs them.
bool try_device_branch(const Thunk& thunk, Frame& frame);
/// After a trip, the condition is known to hold.
bool try_device_loop(const Thunk& thunk, Frame& frame, int64_t trips_made);

/// Gives the output of a kernel that `gives_sizes`. False if its shape function fails.
bool try_sizes(const Thunk& thunk, Frame& frame);

void run_append(const Thunk& thunk, Frame& frame);
void run_compact(const Thunk& thunk, Frame& frame);
void run_list_thunk(const Thunk& thunk, Frame& frame);

/// Copies an output to where a `DeviceCall` wants it. Null if that is the host.
void* copy_to_caller(size_t output, const void* from, size_t bytes, Frame& frame);

}  // namespace pirogue::runtime
