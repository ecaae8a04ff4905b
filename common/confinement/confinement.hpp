// Takes from a process everything that a worker does not need. Each step throws Error if it fails.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "common/confinement/syscall_filter.hpp"

namespace postern {

// A worker's user and group are this plus its process ID, so no two live workers share them.
constexpr uid_t kWorkerUserBase = 0x70000000;

// Moves to a mount namespace that holds nothing but an empty, read-only root. Children inherit it.
void enter_empty_root();

// Sets the limits, then gives up the user, the groups and every capability, for good.
void drop_privileges(std::uint32_t memory_mib, std::uint64_t file_bytes = 0);
// Drops privileges, and loads the filter.
void confine(std::uint32_t memory_mib, const SyscallFilter& filter);

}  // namespace postern
