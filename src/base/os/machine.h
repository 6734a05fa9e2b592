#pragma once

// What this process may use of the machine.

#include <cstdint>
#include <filesystem>
#include <set>

namespace norma::os {

/// The physical cores in the affinity mask, or fewer if a cgroup's quota is lower. /proc and /sys are read
/// under `root`.
int usable_cores(const std::filesystem::path& root = "/");

/// The most threads that can run at once. A core counts for each of its hardware threads.
int usable_processors(const std::filesystem::path& root = "/");

/// The NUMA nodes of the processors in the affinity mask.
std::set<int> usable_nodes(const std::filesystem::path& root = "/");

/// Bytes that can be reserved under `ulimit -v`, whether or not they are then used.
uint64_t usable_address_space(const std::filesystem::path& root = "/");

/// Bytes that can still be taken without swapping, or passing a cgroup's limit or that on address space.
uint64_t usable_memory(const std::filesystem::path& root = "/");

/// How many threads `ulimit -v` has room for. Under such a limit, they will share one arena of malloc's.
size_t make_room_for_threads();

/// Whether an Arm processor has the dot product of bytes. Only the system can tell.
bool has_arm_dot_product();
bool has_arm_matrix_product();

/// Whether an x86 processor has AMX's tiles of bytes, and the system lets this process use them.
bool enable_amx();

}  // namespace norma::os
