// Takes from a process its user, its capabilities and its files. Each step throws Error if it fails.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "common/confinement/syscall_filter.hpp"
#include "common/privileges/privileges.hpp"

namespace postern {

// Moves to a mount namespace that holds nothing but a read-only root. Children inherit it. The root is empty,
// but for `etc`, which has files by their names in /etc, and what `furnish` puts in its working directory.
void enter_empty_root(
    const std::map<std::string, std::string>& etc = {}, const std::function<void()>& furnish = [] {});

// Sets the limits, then gives up the user, the groups and every capability, for good.
void drop_privileges(std::uint32_t memory_mib, std::uint64_t file_bytes = 0);
// Drops privileges, and loads the filter.
void confine(std::uint32_t memory_mib, const SyscallFilter& filter);

}  // namespace postern
