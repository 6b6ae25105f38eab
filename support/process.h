#pragma once

#include <bitset>
#include <cstddef>
#include <memory>

/// What Pirogue asks of the operating system about its own process.
namespace pirogue {

using CpuSet = std::bitset<1024>;

CpuSet thread_affinity();
CpuSet main_thread_affinity();
/// The system is free to refuse.
void set_thread_affinity(const CpuSet& cpus);
bool is_main_thread();

size_t peak_resident_bytes();
/// Gives the heap's free pages back to the system.
void trim_heap();
/// As `allocate_bytes`, for a block that a larger one will replace. Nothing will fit the hole that it leaves in the
/// heap, so its pages go back to the system.
std::shared_ptr<std::byte> allocate_growing_bytes(size_t bytes);
/// Has every large block mapped on its own, so that blocks of ever new sizes cannot fragment the heap. It affects the
/// whole process, so a library must not call it.
void map_large_allocations();

/// Calls `action` if this process, and not a child of it, exits with status 0.
void at_successful_exit(void (*action)());

}  // namespace pirogue
