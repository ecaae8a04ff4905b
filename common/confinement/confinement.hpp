// Takes from a process its user, its capabilities and its files. Each step throws Error if it fails.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>

#include "common/confinement/syscall_filter.hpp"

namespace postern {

// A confined process's user and group are this plus its process ID, so no two that live share them.
constexpr uid_t kWorkerUserBase = 0x70000000;

// Moves to a mount namespace that holds nothing but a read-only root. Children inherit it. The root is empty,
// but for `etc`: files by their names in /etc.
void enter_empty_root(const std::map<std::string, std::string>& etc = {});

// These two reach only the calling thread.
void drop_bounding_set();
void drop_capabilities();
// With no group or capability, and no way to gain any. 0 keeps the present user and groups.
void become_user(uid_t id);

// Sets the limits, then gives up the user, the groups and every capability, for good.
void drop_privileges(std::uint32_t memory_mib, std::uint64_t file_bytes = 0);
// Drops privileges, and loads the filter.
void confine(std::uint32_t memory_mib, const SyscallFilter& filter);

}  // namespace postern
